//! Pairs what P4Info describes with what the spec calls it, and checks that the two agree.

use super::common::info::{self, counter_spec::Unit, match_field::Match, match_field::MatchType};
use super::common::proto;
use anyhow::{Context, Result, bail, ensure};
use maelstrom_swx::spec::{self, Spec};
use std::collections::BTreeMap;

/// A match field or a parameter.
pub struct Field {
    pub id: u32,
    pub name: String,
    pub bits: u32,
    pub ternary: bool,
}

pub struct Action {
    pub spec_name: String,
    pub params: Vec<Field>,
    pub default_only: bool,
}

pub struct Table {
    pub id: u32,
    pub name: String,
    pub spec_name: String,
    pub keys: Vec<Field>,
    pub actions: BTreeMap<u32, Action>,
    pub default_action: Option<proto::Action>,
    pub default_is_const: bool,
    pub size: usize,
}

/// The names of its registers.
#[derive(Clone)]
pub struct Counter {
    pub packets: Option<String>,
    pub bytes: Option<String>,
    pub size: u32,
}

pub struct Schema {
    pub tables: BTreeMap<u32, Table>,
    pub counters: BTreeMap<u32, Counter>,
}

impl Schema {
    pub fn bind(p4info: &info::P4Info, spec: &Spec) -> Result<Self> {
        ensure!(
            p4info.controller_packet_metadata.is_empty(),
            "this switch does not support controller headers"
        );
        let mut schema = Self { tables: BTreeMap::new(), counters: BTreeMap::new() };
        for described in &p4info.tables {
            let (id, name) = identity(&described.preamble)?;
            let table = table(described, p4info, spec).with_context(|| format!("table {name}"))?;
            schema.tables.insert(id, table);
        }
        for described in &p4info.counters {
            let (id, name) = identity(&described.preamble)?;
            let counter = counter(described, spec).with_context(|| format!("counter {name}"))?;
            schema.counters.insert(id, counter);
        }
        Ok(schema)
    }
}

fn identity(preamble: &Option<info::Preamble>) -> Result<(u32, &str)> {
    let preamble = preamble.as_ref().context("P4Info lacks a preamble")?;
    Ok((preamble.id, &preamble.name))
}

/// p4c leaves out the top control, and joins the others with underscores.
fn flattened(name: &str) -> String {
    let inner = name.split_once('.').map_or(name, |(_, inner)| inner);
    inner.replace('.', "_")
}

fn table(described: &info::Table, p4info: &info::P4Info, spec: &Spec) -> Result<Table> {
    let (id, name) = identity(&described.preamble)?;
    let spec_name = flattened(name);
    let compiled = spec.tables.iter().find(|table| table.name == spec_name);
    let compiled = compiled.context("the spec does not have it")?;
    ensure!(
        !described.is_const_table && !described.has_initial_entries,
        "this switch does not support entries in the program"
    );
    ensure!(compiled.keys.len() == described.match_fields.len(), "its key differs in the spec");

    let mut keys = Vec::new();
    for (field, key) in described.match_fields.iter().zip(&compiled.keys) {
        let kind = [MatchType::Ternary, MatchType::Exact][usize::from(key.exact)];
        ensure!(
            field.r#match == Some(Match::MatchType(kind.into()))
                && (1..=64).contains(&field.bitwidth),
            "`{}` is not an exact or ternary field of up to 64 bits, as in the spec",
            field.name
        );
        keys.push(Field {
            id: field.id,
            name: field.name.clone(),
            bits: field.bitwidth as u32,
            ternary: !key.exact,
        });
    }
    let actions = (described.action_refs.iter())
        .map(|reference| Ok((reference.id, action(reference, compiled, p4info, spec)?)));
    Ok(Table {
        id,
        name: name.into(),
        spec_name,
        keys,
        actions: actions.collect::<Result<_>>()?,
        default_action: described.initial_default_action.as_ref().map(call),
        default_is_const: described.const_default_action_id != 0,
        size: compiled.size as usize,
    })
}

fn call(call: &info::TableActionCall) -> proto::Action {
    let params = call.arguments.iter().map(|argument| proto::action::Param {
        param_id: argument.param_id,
        value: argument.value.clone(),
    });
    proto::Action { action_id: call.action_id, params: params.collect() }
}

fn action(
    reference: &info::ActionRef,
    table: &spec::Table,
    p4info: &info::P4Info,
    spec: &Spec,
) -> Result<Action> {
    let described = (p4info.actions.iter())
        .find(|action| identity(&action.preamble).is_ok_and(|(id, _)| id == reference.id))
        .with_context(|| format!("P4Info has no action {}", reference.id))?;
    let name = flattened(identity(&described.preamble)?.1);
    // Each table has its own copy of an action, with a number behind the name.
    let is_copy = |copy: &str| match copy.strip_prefix(&name) {
        Some(rest) => rest.is_empty() || rest.strip_prefix('_').is_some_and(is_number),
        None => false,
    };
    let compiled = (spec.actions.iter())
        .find(|action| is_copy(&action.name) && table.actions.contains(&action.name))
        .with_context(|| format!("the spec does not give it the action {name}"))?;
    let arguments = compiled.arguments.as_deref().map(|of| spec.fields(of));
    let arguments = arguments.transpose()?.unwrap_or_default();

    let params: Vec<_> = (described.params.iter())
        .map(|param| Field {
            id: param.id,
            name: param.name.clone(),
            bits: param.bitwidth as u32,
            ternary: false,
        })
        .collect();
    let agree = |(a, b): (&Field, &spec::Field)| a.name == b.name && a.bits <= b.bits;
    ensure!(
        params.len() == arguments.len() && params.iter().zip(arguments).all(agree),
        "the parameters of {name} differ in the spec"
    );
    Ok(Action {
        spec_name: compiled.name.clone(),
        params,
        default_only: reference.scope() == info::action_ref::Scope::DefaultOnly,
    })
}

fn is_number(text: &str) -> bool {
    text.parse::<u32>().is_ok()
}

fn counter(described: &info::Counter, spec: &Spec) -> Result<Counter> {
    let name = flattened(identity(&described.preamble)?.1);
    let size = described.size.try_into()?;
    let register = |suffix: &str| {
        let name = format!("{name}{suffix}");
        let found = (spec.registers.iter()).any(|r| r.name == name && r.size == size);
        ensure!(found, "the spec has no register {name} of its size");
        Ok(Some(name))
    };
    let (packets, bytes) = match described.spec.unwrap_or_default().unit() {
        Unit::Both => (register("_packets")?, register("_bytes")?),
        Unit::Packets => (register("")?, None),
        Unit::Bytes => (None, register("")?),
        Unit::Unspecified => bail!("it has no unit"),
    };
    Ok(Counter { packets, bytes, size })
}
