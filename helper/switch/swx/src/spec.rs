//! Reads the `.spec` text that p4c-dpdk writes. Debian's DPDK has no public loader for it.

use anyhow::{Context, Result, bail, ensure};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    pub bits: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Struct {
    pub name: String,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Register {
    pub name: String,
    pub size: u32,
    pub initial: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub label: Option<String>,
    /// The operation, then its operands.
    pub words: Vec<String>,
}

impl Instruction {
    pub(crate) fn parts(&self) -> Vec<&str> {
        self.words.iter().map(String::as_str).collect()
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if let Some(label) = &self.label {
            write!(formatter, "{label} : ")?;
        }
        formatter.write_str(&self.words.join(" "))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Action {
    pub name: String,
    /// The name of a struct.
    pub arguments: Option<String>,
    pub body: Vec<Instruction>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    pub field: String,
    pub exact: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table {
    pub name: String,
    pub keys: Vec<Key>,
    pub actions: Vec<String>,
    pub default_action: String,
    /// Names and values in turn.
    pub default_arguments: String,
    pub size: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spec {
    pub structs: Vec<Struct>,
    /// Each header's name, and that of its struct.
    pub headers: Vec<(String, String)>,
    /// The name of a struct.
    pub metadata: String,
    pub registers: Vec<Register>,
    pub actions: Vec<Action>,
    pub tables: Vec<Table>,
    pub apply: Vec<Instruction>,
}

impl Spec {
    pub fn parse(text: &str) -> Result<Self> {
        let mut reader = Reader { lines: text.lines(), number: 0 };
        let spec = reader.spec().with_context(|| format!("line {} of the spec", reader.number))?;
        ensure!(!spec.apply.is_empty(), "the spec has no `apply` block");
        Ok(spec)
    }

    pub fn fields(&self, name: &str) -> Result<&[Field]> {
        match self.structs.iter().find(|known| known.name == name) {
            Some(found) => Ok(&found.fields),
            None => bail!("the spec has no struct `{name}`"),
        }
    }
}

struct Reader<'a> {
    lines: std::str::Lines<'a>,
    number: usize,
}

impl<'a> Reader<'a> {
    /// The words of the next line that has any.
    fn line(&mut self) -> Option<Vec<&'a str>> {
        self.lines.find_map(|line| {
            self.number += 1;
            let code = line.split(';').next().unwrap_or_default();
            Some(code.split_whitespace().collect::<Vec<_>>()).filter(|words| !words.is_empty())
        })
    }

    /// Reads each line up to the closing brace.
    fn block<T>(
        &mut self,
        mut read: impl FnMut(&mut Self, &[&str]) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            match &self.line().context("a `}` is missing")?[..] {
                ["}"] => return Ok(items),
                words => items.push(read(self, words)?),
            }
        }
    }

    fn spec(&mut self) -> Result<Spec> {
        let mut spec = Spec::default();
        while let Some(words) = self.line() {
            match words[..] {
                ["struct", name, "{"] => spec.structs.push(Struct {
                    name: name.into(),
                    fields: self.block(|_, words| field(words))?,
                }),
                ["header", name, "instanceof", of] => spec.headers.push((name.into(), of.into())),
                ["metadata", "instanceof", of] => spec.metadata = of.into(),
                ["regarray", name, "size", size, "initval", initial] => {
                    spec.registers.push(Register {
                        name: name.into(),
                        size: number(size)?.try_into()?,
                        initial: number(initial)?,
                    });
                }
                ["action", name, "args", "none", "{"] => {
                    spec.actions.push(self.action(name, None)?);
                }
                ["action", name, "args", "instanceof", of, "{"] => {
                    spec.actions.push(self.action(name, Some(of))?);
                }
                ["table", name, "{"] => spec.tables.push(self.table(name)?),
                ["apply", "{"] => spec.apply = self.block(|_, words| instruction(words))?,
                _ => return unsupported(&words),
            }
        }
        Ok(spec)
    }

    fn action(&mut self, name: &str, arguments: Option<&str>) -> Result<Action> {
        Ok(Action {
            name: name.into(),
            arguments: arguments.map(Into::into),
            body: self.block(|_, words| instruction(words))?,
        })
    }

    fn table(&mut self, name: &str) -> Result<Table> {
        let mut table = Table { name: name.into(), ..Table::default() };
        self.block(|reader, words| {
            match words {
                ["key", "{"] => table.keys = reader.block(|_, words| key(words))?,
                // P4Info repeats the annotations behind an action, and `const` below.
                ["actions", "{"] => table.actions = reader.block(|_, words| Ok(words[0].into()))?,
                ["default_action", action, "args", arguments @ ..] => {
                    table.default_action = (*action).into();
                    let arguments = arguments.strip_suffix(&["const"]).unwrap_or(arguments);
                    if arguments != ["none"] {
                        table.default_arguments = arguments.join(" ");
                    }
                }
                ["size", size] => table.size = number(size)?.try_into()?,
                _ => return unsupported(words),
            }
            Ok(())
        })?;
        ensure!(
            table.actions.contains(&table.default_action),
            "the default action of `{name}` is not among its actions"
        );
        Ok(table)
    }
}

fn unsupported<T>(words: &[&str]) -> Result<T> {
    bail!("this switch does not support `{}`", words.join(" "))
}

pub(crate) fn number(text: &str) -> Result<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    }
    .with_context(|| format!("`{text}` is not a number"))
}

fn field(words: &[&str]) -> Result<Field> {
    let width = words[0].strip_prefix("bit<").and_then(|rest| rest.strip_suffix('>')?.parse().ok());
    match (width, words) {
        (Some(bits @ 8..=64), [_, name]) if bits % 8 == 0 => {
            Ok(Field { name: (*name).into(), bits })
        }
        _ => unsupported(words),
    }
}

fn key(words: &[&str]) -> Result<Key> {
    match words {
        [field, kind @ ("exact" | "wildcard")] => {
            Ok(Key { field: (*field).into(), exact: *kind == "exact" })
        }
        _ => unsupported(words),
    }
}

fn instruction(words: &[&str]) -> Result<Instruction> {
    let (label, rest) = match words {
        [label, ":", rest @ ..] => (Some((*label).into()), rest),
        _ => (None, words),
    };
    // The intrinsic header asks for copies, so that they pass the switch's queues.
    if matches!(rest, [] | ["mirror", ..]) {
        return unsupported(words);
    }
    Ok(Instruction { label, words: rest.iter().map(|word| (*word).into()).collect() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_tables_and_labels() {
        let spec = Spec::parse(
            "; a comment\n\
             table t {\n key {\n m.a exact\n h.b.c wildcard\n }\n\
             actions {\n set\n NoAction @defaultonly\n }\n\
             default_action set args site 0x0 const\n size 0x40\n}\n\
             apply {\n rx m.port\n END :\ttx 0\n}\n",
        )
        .unwrap();
        let table = &spec.tables[0];
        assert!(table.keys[0].exact && !table.keys[1].exact);
        assert_eq!(table.actions, ["set", "NoAction"]);
        assert_eq!((&*table.default_arguments, table.size), ("site 0x0", 64));
        assert_eq!(spec.apply[1].label.as_deref(), Some("END"));
        assert_eq!(spec.apply[1].words, ["tx", "0"]);
    }

    #[test]
    fn an_error_names_the_line_and_the_cause() {
        for (text, expected) in [
            ("\nstruct s {\n bit<128> a\n}", "line 3 of the spec: this"),
            ("learner l {", "does not support `learner l {`"),
            ("apply {\n mirror m.a m.b\n}", "does not support `mirror"),
            ("apply {\n rx m.port", "a `}` is missing"),
            ("regarray r size many initval 0", "`many` is not a number"),
            ("table t {\n}", "default action of `t`"),
            ("", "no `apply` block"),
        ] {
            let error = format!("{:#}", Spec::parse(text).unwrap_err());
            assert!(error.contains(expected), "{error}");
        }
    }
}
