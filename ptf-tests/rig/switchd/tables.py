"""A table that takes only what its JSON allows. It shares no code with the controller's."""

from grpc import StatusCode as Code


class Refusal(Exception):
    def __init__(self, cause, code=Code.INVALID_ARGUMENT):
        super().__init__(cause)
        self.code = code


def need(condition, cause, code=Code.INVALID_ARGUMENT):
    if not condition:
        raise Refusal(cause, code)


def bits(field):
    kind = field["type"]["type"]
    return field["type"].get("width") or int(kind.removeprefix("u").removeprefix("int"))


def _number(field, raw):
    need(len(raw) == (bits(field) + 7) // 8, f"{field['name']} cannot have {len(raw)} bytes")
    need(int.from_bytes(raw) >> bits(field) == 0, f"the value is too wide for {field['name']}")
    return int.from_bytes(raw)


def _raw(field, value):
    return value.encode() if isinstance(value, str) else value.to_bytes((bits(field) + 7) // 8)


def _choice(field, text):
    need(text in field["type"].get("choices", [text]), f"{field['name']} cannot be {text}")
    return text


def _carrier(field):
    """The member of DataField that it travels in."""
    kind = field["type"]["type"]
    if field.get("repeated"):
        return "bool_arr_val" if kind == "bool" else "int_arr_val"
    return {"bool": "bool_val", "string": "str_val", "float": "float_val"}.get(kind, "stream")


class Table:
    def __init__(self, described):
        self.described, self.name, self.id = described, described["name"], described["id"]
        self.keys = {field["id"]: field for field in described["key"]}
        self.actions = {action["id"]: action for action in described.get("action_specs", ())}
        # By the tuple of its key's values: its action's id, and its data by name.
        self.rows = {}

    def fields(self, action):
        need(action in self.actions or not action, f"{self.name} has no action {action}")
        own = self.actions[action]["data"] if action else []
        found = ({**each, **each.get("singleton", {})} for each in [*self.described["data"], *own])
        return {field["id"]: field for field in found if "type" in field}

    def key(self, entry):
        given = {field.field_id: field for field in entry.key.fields}
        need(given.keys() <= self.keys.keys(), f"{self.name} has no such key field")
        values = []
        for number, field in self.keys.items():
            kind = field["match_type"].lower()
            if number not in given:
                need(not field["mandatory"], f"the key lacks {field['name']}")
                values.append((0, 0) if kind == "ternary" else 0)
                continue
            need(given[number].WhichOneof("match_type") == kind, f"{field['name']} is {kind}")
            match = getattr(given[number], kind)
            if field["type"]["type"] == "string":
                values.append(_choice(field, match.value.decode()))
            elif kind == "ternary":
                values.append((_number(field, match.value), _number(field, match.mask)))
            else:
                values.append(_number(field, match.value))
        return tuple(values)

    def named(self, key):
        return {field["name"]: value for field, value in zip(self.keys.values(), key, strict=True)}

    def data(self, entry, whole):
        action = entry.data.action_id
        need(action or not self.actions, f"{self.name} needs an action")
        fields, values = self.fields(action), {}
        scope = self.actions.get(action, {}).get("action_scope")
        need(scope != "DefaultOnly", "that action is only for the default entry")
        for given in entry.data.fields:
            need(given.field_id in fields, f"{self.name} has no field {given.field_id}")
            field = fields[given.field_id]
            name, kind = field["name"], _carrier(field)
            need(not field["read_only"], f"{name} is read-only")
            need(given.WhichOneof("value") == kind, f"{name} travels as {kind}")
            value = getattr(given, kind)
            if field.get("repeated"):
                value = list(value.val)
                need(kind != "int_arr_val" or max(value, default=0) >> bits(field) == 0, name)
            elif kind == "stream":
                value = _number(field, value)
            values[name] = _choice(field, value)
        missing = [f["name"] for f in fields.values() if f["mandatory"] and f["name"] not in values]
        need(not (whole and missing), f"{self.name} lacks {missing}")
        return action, values

    def entry(self, key, action, values, wanted=()):
        """As a read returns it, with the `wanted` fields or else all."""
        fields = self.fields(action)
        need(set(wanted) <= fields.keys(), f"{self.name} has no such field")
        keys, data = [], []
        for (number, field), value in zip(self.keys.items(), key, strict=False):
            if isinstance(value, tuple):
                match = {"ternary": {"value": _raw(field, value[0]), "mask": _raw(field, value[1])}}
            else:
                match = {"exact": {"value": _raw(field, value)}}
            keys.append({"field_id": number, **match})
        for number in wanted or fields:
            field, kind = fields[number], _carrier(fields[number])
            value = values.get(field["name"])
            if field.get("repeated"):
                value = {"val": value or []}
            elif kind == "stream":
                value = _raw(field, value or 0)
            elif kind == "str_val":
                value = value or field["type"].get("choices", [""])[0]
            else:
                value = value or False
            data.append({"field_id": number, kind: value})
        place = {"key": {"fields": keys}} if keys else {"is_default_entry": True}
        return {"table_id": self.id, **place, "data": {"action_id": action, "fields": data}}
