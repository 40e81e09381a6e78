"""The desired state in etcd. Each controller keeps a copy in the files of a single edge."""

import json
from collections.abc import Mapping
from dataclasses import replace

from maelstrom.config.configuration import Configuration
from maelstrom.model.assignment import Assignment
from maelstrom.model.errors import Conflict, Deposed, MaelstromError
from maelstrom.model.state import State
from maelstrom.service import store
from maelstrom.service.rack.election import Election
from maelstrom.service.rack.etcd import EtcdError, Record

STATE, ASSIGNMENT = "state", "assignment"


def _records(state: State) -> dict[str, str]:
    assert state.assignment
    shared = {
        key: value for key, value in store.encode(state).items() if key not in ("file", "own")
    }
    return {STATE: json.dumps(shared), ASSIGNMENT: state.assignment.encode()}


class RackStore:
    def __init__(self, state: State, election: Election) -> None:
        self._election = election
        # Nothing is written before etcd has been seen, for the copy may be all that there is.
        self._copy = store.FileStore(replace(state, assignment=Assignment()), is_copy=True)
        self._adopted: Mapping[str, str] = {}

    def read(self) -> State:
        return self._copy.read()

    def catch_up(self) -> list[str]:
        return self._copy.catch_up()

    async def _put(self, values: Mapping[str, str]) -> None:
        try:
            await self._election.write(values)
        except (EtcdError, Deposed) as error:
            raise Conflict(f"nothing was changed, since {error}") from None

    async def admit(self, state: State) -> None:
        if state.version != self.read().version:
            await self._put({})

    async def write(self, state: State) -> None:
        """`auto` goes on without etcd, and `publish` catches up."""
        old = self.read()
        if (state.version, state.assignment) != (old.version, old.assignment):
            await self._put(_records(state))
        await self._copy.write(state)

    async def publish(self, view: Mapping[str, Record]) -> None:
        """For the leader. This also undoes a write that was given up, and then went through."""
        records = _records(self.read())
        if any(key not in view or view[key].value != value for key, value in records.items()):
            await self._put(records)
        await self._copy.write(self.read())

    async def adopt(self, view: Mapping[str, Record]) -> None:
        """Take on what etcd has, if it has anything."""
        found = {key: view[key].value for key in (STATE, ASSIGNMENT) if key in view}
        if len(found) < 2 or found == self._adopted:
            return
        own = Configuration.of(self.read())
        try:
            shared = json.loads(found[STATE])
            if shared["format"] != store.FORMAT:
                raise MaelstromError(f"it has format {shared['format']}, not {store.FORMAT}")
            saved = store.decode(shared | {"file": own.file, "own": own.own})
            state = replace(saved.state(), assignment=Assignment.decode(found[ASSIGNMENT]))
        except (ValueError, LookupError, TypeError, AttributeError, MaelstromError) as error:
            raise MaelstromError(f"cannot use the rack's state in etcd: {error}") from None
        await self._copy.write(state)
        self._adopted = found

    def forget(self) -> None:
        """What this controller did as the leader may not be what etcd has."""
        self._adopted = {}
