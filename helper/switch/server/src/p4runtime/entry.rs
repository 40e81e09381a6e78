//! Checks the parts of a table entry against the schema, and writes them in canonical form.

use super::bytestring;
use super::common::proto::field_match::{Exact, FieldMatchType, Ternary};
use super::common::proto::{self, table_action::Type};
use super::common::{Result, refuse};
use super::schema::Table;
use maelstrom_swx::MAX_PRIORITY;

/// A value and a mask for each of the table's fields.
pub type Key = Vec<(u64, u64)>;

#[derive(Clone)]
pub struct Call {
    pub action_id: u32,
    /// In the action's order.
    pub arguments: Vec<u64>,
}

pub fn key(table: &Table, matches: &[proto::FieldMatch]) -> Result<Key> {
    let (mut key, mut used) = (Key::new(), 0);
    for field in &table.keys {
        let name = &field.name;
        let number = |bytes| bytestring::decode(bytes, field.bits, name);
        let given = matches.iter().find(|given| given.field_id == field.id);
        used += usize::from(given.is_some());
        key.push(match (given.map(|g| &g.field_match_type), field.ternary) {
            (None, true) => (0, 0),
            (None, false) => refuse!(InvalidArgument, "the exact field `{name}` is missing"),
            (Some(Some(FieldMatchType::Exact(exact))), false) => (number(&exact.value)?, u64::MAX),
            (Some(Some(FieldMatchType::Ternary(ternary))), true) => {
                match (number(&ternary.value)?, number(&ternary.mask)?) {
                    (_, 0) => refuse!(InvalidArgument, "leave `{name}` out to match anything"),
                    (value, mask) if value & mask == value => (value, mask),
                    _ => refuse!(InvalidArgument, "`{name}` has bits outside its mask"),
                }
            }
            _ => refuse!(InvalidArgument, "`{name}` takes another kind of match"),
        });
    }
    if used != matches.len() {
        refuse!(InvalidArgument, "a match field is unknown or repeated");
    }
    Ok(key)
}

pub fn priority(table: &Table, priority: i32) -> Result<u32> {
    let (name, ranked) = (&table.name, table.keys.iter().any(|field| field.ternary));
    match u32::try_from(priority) {
        Ok(0) if !ranked => Ok(0),
        _ if !ranked => refuse!(InvalidArgument, "entries of {name} take no priority"),
        Ok(0) | Err(_) => refuse!(InvalidArgument, "entries of {name} need a priority above 0"),
        Ok(priority @ ..=MAX_PRIORITY) => Ok(priority),
        Ok(_) => refuse!(OutOfRange, "priorities go up to {MAX_PRIORITY}"),
    }
}

pub fn call(table: &Table, action: &proto::TableAction) -> Result<Call> {
    let Some(Type::Action(proto::Action { action_id, params })) = &action.r#type else {
        refuse!(InvalidArgument, "{} takes a direct action", table.name);
    };
    let Some(known) = table.actions.get(action_id) else {
        refuse!(InvalidArgument, "{} has no action {action_id}", table.name);
    };
    if known.default_only {
        refuse!(PermissionDenied, "that action can only be the default");
    }
    let arguments = known.params.iter().map(|param| {
        match params.iter().find(|given| given.param_id == param.id) {
            Some(given) => bytestring::decode(&given.value, param.bits, &param.name),
            None => refuse!(InvalidArgument, "the parameter `{}` is missing", param.name),
        }
    });
    let arguments: Vec<_> = arguments.collect::<Result<_>>()?;
    if arguments.len() != params.len() {
        refuse!(InvalidArgument, "a parameter is unknown or repeated");
    }
    Ok(Call { action_id: *action_id, arguments })
}

pub fn encode_key(table: &Table, key: &Key) -> Vec<proto::FieldMatch> {
    let matched = table.keys.iter().zip(key).filter(|(_, (_, m))| *m != 0);
    let encoded = matched.map(|(field, &(value, mask))| {
        let (value, mask) = (bytestring::encode(value), bytestring::encode(mask));
        proto::FieldMatch {
            field_id: field.id,
            field_match_type: Some(match field.ternary {
                true => FieldMatchType::Ternary(Ternary { value, mask }),
                false => FieldMatchType::Exact(Exact { value }),
            }),
        }
    });
    encoded.collect()
}

pub fn encode_call(table: &Table, call: &Call) -> proto::TableAction {
    let params = table.actions[&call.action_id].params.iter();
    let params = params.zip(&call.arguments).map(|(param, value)| proto::action::Param {
        param_id: param.id,
        value: bytestring::encode(*value),
    });
    direct(proto::Action { action_id: call.action_id, params: params.collect() })
}

pub fn direct(action: proto::Action) -> proto::TableAction {
    proto::TableAction { r#type: Some(Type::Action(action)) }
}
