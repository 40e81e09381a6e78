//! Turns word-by-word work on a header and a row of registers into vector operations.
//!
//! DPDK's registers and arithmetic are 64 bits wide, so P4 can keep a long header only in a register
//! for each of its words. If a program treats those registers alike at every use, they move to
//! [`Rows`](crate::rows::Rows), and each use becomes a few calls. Otherwise it runs as written.

use crate::spec::{Field, Instruction, Spec};

/// The calls are hashes, since only a hash is given the address of a field. The first takes the
/// index, the second the words to leave out for a shorter header, and the others a header.
pub const SELECT: &str = "row_select";
pub const SKIP: &str = "row_skip";
pub const LOAD: &str = "row_load";
pub const STORE: &str = "row_store";
pub const XOR: &str = "row_xor";
const RESULT: &str = "m.row_result";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    pub rows: usize,
    pub bytes: usize,
}

/// What is done to one word of a header.
struct Step<'a> {
    call: &'static str,
    register: &'a str,
    index: &'a str,
    field: &'a str,
    temporary: Option<&'a str>,
    instructions: usize,
}

/// The same step for each word of a header, in order and with no way in but the first.
struct Run<'a>(Vec<Step<'a>>);

/// Returns the shape of the rows that the spec now needs, which is empty if it was left alone.
pub fn fuse(spec: &mut Spec) -> Shape {
    let Some((fused, shape)) = fused(spec) else {
        return Shape::default();
    };
    *spec = fused;
    shape
}

fn fused(spec: &Spec) -> Option<(Spec, Shape)> {
    let runs = (0..spec.apply.len()).filter_map(|at| Run::at(&spec.apply[at..], spec));
    let row: Vec<_> = runs.max_by_key(|run| run.0.len())?.registers().collect();
    let (moved, kept): (Vec<_>, Vec<_>) =
        spec.registers.iter().cloned().partition(|register| row.contains(&&*register.name));
    let size = moved.first()?.size;
    if moved.len() != row.len() || moved.iter().any(|r| (r.size, r.initial) != (size, 0)) {
        return None;
    }

    let (mut apply, mut rest, mut gone) = (Vec::new(), &spec.apply[..], row.clone());
    while let Some(first) = rest.first() {
        let run = Run::at(rest, spec).and_then(|run| Some((run.place_in(&row)?, run)));
        let Some((place, Run(steps))) = run else {
            apply.push(first.clone());
            rest = &rest[1..];
            continue;
        };
        let (head, tail) = (&steps[0], &steps[steps.len() - 1]);
        if head.index.starts_with("m.") {
            apply.push(call(first.label.clone(), SELECT, head.index, head.index));
        } else {
            apply.push(instruction(first.label.clone(), &["mov", RESULT, head.index]));
            apply.push(call(None, SELECT, RESULT, RESULT));
        }
        if place > 0 {
            apply.push(instruction(None, &["mov", RESULT, &place.to_string()]));
            apply.push(call(None, SKIP, RESULT, RESULT));
        }
        apply.push(call(None, head.call, head.field, tail.field));
        gone.extend(steps.iter().filter_map(|step| step.temporary));
        rest = &rest[steps.len() * head.instructions..];
    }

    // Nothing may look for the registers, or for what an XOR left in its temporary.
    gone.sort_unstable();
    let bodies = spec.actions.iter().map(|action| &action.body).chain([&apply]);
    let operands = bodies.flatten().flat_map(|instruction| &instruction.words[1..]);
    let keys = spec.tables.iter().flat_map(|table| &table.keys).map(|key| &key.field);
    if operands.chain(keys).any(|name| gone.binary_search(&&**name).is_ok()) {
        return None;
    }

    let mut fused = Spec { registers: kept, apply, ..spec.clone() };
    let metadata = fused.structs.iter_mut().find(|known| known.name == spec.metadata)?;
    metadata.fields.push(Field { name: RESULT.strip_prefix("m.")?.into(), bits: 64 });
    Some((fused, Shape { rows: size as usize, bytes: 8 * row.len() }))
}

fn call(label: Option<String>, function: &str, first: &str, last: &str) -> Instruction {
    instruction(label, &["hash", function, RESULT, first, last])
}

fn instruction(label: Option<String>, words: &[&str]) -> Instruction {
    Instruction { label, words: words.iter().map(|word| (*word).into()).collect() }
}

impl<'a> Step<'a> {
    fn at(body: &'a [Instruction]) -> Option<Self> {
        let line = |n: usize| body.get(n).map_or(Vec::new(), Instruction::parts);
        let (call, register, index, field, temporary) = match line(0)[..] {
            ["regwr", register, index, field] => (STORE, register, index, field, None),
            ["regrd", field, register, index] if field.starts_with("h.") => {
                (LOAD, register, index, field, None)
            }
            ["regrd", word, register, index] => match line(1)[..] {
                ["xor", to, field] if to == word && line(2) == ["regwr", register, index, word] => {
                    (XOR, register, index, field, Some(word))
                }
                _ => return None,
            },
            _ => return None,
        };
        let instructions = if call == XOR { 3 } else { 1 };
        Some(Self { call, register, index, field, temporary, instructions })
    }
}

impl<'a> Run<'a> {
    fn at(body: &'a [Instruction], spec: &Spec) -> Option<Self> {
        let first = Step::at(body)?;
        let (header, _) = first.field.strip_prefix("h.")?.split_once('.')?;
        let (_, of) = spec.headers.iter().find(|(name, _)| name == header)?;
        let (fields, metadata) = (spec.fields(of).ok()?, spec.fields(&spec.metadata).ok()?);
        let is_word = |name: &str| {
            metadata.iter().any(|f| f.bits == 64 && name.strip_prefix("m.") == Some(&f.name))
        };
        let body = body.get(..fields.len() * first.instructions)?;
        let steps = body.chunks(first.instructions).zip(fields).map(|(lines, field)| {
            Step::at(lines).filter(|step| {
                (step.call, step.index, field.bits) == (first.call, first.index, 64)
                    && step.field == format!("h.{header}.{}", field.name)
                    && step.temporary.is_none_or(is_word)
            })
        });
        let steps: Vec<_> = steps.collect::<Option<_>>()?;
        let is_straight = body.iter().skip(1).all(|instruction| instruction.label.is_none());
        let is_index_fixed = !first.index.starts_with(&format!("h.{header}."))
            && steps.iter().all(|step| step.temporary != Some(first.index));
        (is_straight && is_index_fixed).then_some(Self(steps))
    }

    fn registers(&self) -> impl Iterator<Item = &'a str> {
        self.0.iter().map(|step| step.register)
    }

    fn place_in(&self, row: &[&str]) -> Option<usize> {
        row.windows(self.0.len()).position(|part| self.registers().eq(part.iter().copied()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROGRAM: &str = "
        struct pair_t {\n bit<64> a\n bit<64> b\n }
        struct m_t {\n bit<32> i\n bit<32> j\n bit<64> t\n }
        struct one_t {\n bit<64> a\n }
        header x instanceof pair_t
        header y instanceof one_t
        metadata instanceof m_t
        regarray r0 size 4 initval 0
        regarray r1 size 4 initval 0
        apply {
            L : regwr r0 m.i h.x.a
            regwr r1 m.i h.x.b
            regrd m.t r0 m.i\n xor m.t h.x.a\n regwr r0 m.i m.t
            regrd m.t r1 m.i\n xor m.t h.x.b\n regwr r1 m.i m.t
            regrd h.x.a r0 m.j
            regrd h.x.b r1 m.j
            tx 0
        }";

    #[test]
    fn each_use_becomes_two_calls() {
        let mut spec = Spec::parse(PROGRAM).unwrap();
        assert_eq!(fuse(&mut spec), Shape { rows: 4, bytes: 16 });
        assert_eq!((spec.registers.len(), spec.apply[0].label.as_deref()), (0, Some("L")));
        let lines: Vec<_> = spec.apply.iter().map(|i| i.words.join(" ")).collect();
        let expected = [("i", STORE), ("i", XOR), ("j", LOAD)].map(|(index, call)| {
            [
                format!("hash {SELECT} {RESULT} m.{index} m.{index}"),
                format!("hash {call} {RESULT} h.x.a h.x.b"),
            ]
        });
        assert_eq!(lines[..6], *expected.as_flattened());
        assert_eq!(lines[6..], ["tx 0"]);
    }

    #[test]
    fn a_shorter_header_skips_to_its_part_of_the_row() {
        let mut spec = Spec::parse(&PROGRAM.replace("tx 0", "regrd h.y.a r1 h.x.b")).unwrap();
        fuse(&mut spec);
        let [index, _, count, skip, load] = &spec.apply[6..] else { panic!("{:?}", spec.apply) };
        assert_eq!(index.parts(), ["mov", RESULT, "h.x.b"]);
        assert_eq!(count.parts(), ["mov", RESULT, "1"]);
        assert_eq!(skip.parts(), ["hash", SKIP, RESULT, RESULT, RESULT]);
        assert_eq!(load.parts(), ["hash", LOAD, RESULT, "h.y.a", "h.y.a"]);
    }

    #[test]
    fn a_program_that_could_tell_the_difference_is_left_alone() {
        for (old, new) in [
            ("tx 0", "regadd r1 m.i 1"),
            ("tx 0", "mov m.j m.t"),
            ("regwr r1 m.i h.x.b", "M : regwr r1 m.i h.x.b"),
            ("regwr r1 m.i h.x.b", "regwr r1 m.j h.x.b"),
            ("regwr r1 m.i h.x.b", "regwr r1 m.i h.x.a"),
            ("regrd h.x.b r1", "regrd h.x.b r0"),
            ("xor m.t h.x.b", "or m.t h.x.b"),
            ("r1 m.", "r0 m."),
            ("m.j", "h.x.a"),
            ("m.i", "m.t"),
            ("bit<64> t", "bit<32> t"),
            ("bit<64> b", "bit<32> b"),
            ("r1 size 4", "r1 size 5"),
            ("initval 0", "initval 1"),
        ] {
            let before = Spec::parse(&PROGRAM.replace(old, new)).unwrap();
            let mut after = before.clone();
            assert_eq!((fuse(&mut after), after), (Shape::default(), before), "{new}");
        }
    }

    /// It would still run if a change to the P4 or to p4c broke the pattern, only slowly.
    #[test]
    fn the_committed_pipeline_is_fused() {
        let text = include_str!("../../../../targets/dpdk/maelstrom.spec");
        let mut spec = Spec::parse(text).unwrap();
        crate::shorten::shorten(&mut spec);
        assert_eq!(fuse(&mut spec).bytes, 128);
    }
}
