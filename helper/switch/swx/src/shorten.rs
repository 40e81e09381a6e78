//! Removes the copies that p4c makes between its temporaries.
//!
//! It gives each part of an expression a field of its own: `mov t a`, `shl t 4`, `mov x t`. Where
//! that is all there is to `t`, the work is done in `x`.

use crate::spec::{Instruction, Spec};
use std::collections::HashMap;

/// These read their second operand, change the first, and go on.
const ARITHMETIC: [&str; 8] = ["mov", "add", "sub", "and", "or", "xor", "shl", "shr"];

pub fn shorten(spec: &mut Spec) {
    let fields = spec.fields(&spec.metadata).unwrap_or_default();
    let widths: HashMap<_, _> = fields.iter().map(|f| (format!("m.{}", f.name), f.bits)).collect();
    let mut mentions: HashMap<String, usize> = HashMap::new();
    let bodies = spec.actions.iter().map(|action| &action.body).chain([&spec.apply]);
    let keys = spec.tables.iter().flat_map(|table| &table.keys).map(|key| &key.field);
    for word in bodies.flatten().flat_map(|instruction| &instruction.words).chain(keys) {
        *mentions.entry(word.clone()).or_default() += 1;
    }

    let mut kept: Vec<Instruction> = Vec::new();
    for instruction in spec.apply.drain(..) {
        if let (None, &["mov", to, from]) = (&instruction.label, &instruction.parts()[..])
            && to != from
            && widths.get(to).is_some_and(|bits| widths.get(from) == Some(bits))
            && let Some(start) = whole_life(&kept, from, mentions[from] - 1, to)
        {
            for word in kept[start..].iter_mut().flat_map(|earlier| &mut earlier.words) {
                if word == from {
                    *word = to.into();
                }
            }
            let moved = mentions[from] - 2;
            mentions.entry(to.into()).and_modify(|count| *count += moved);
        } else {
            kept.push(instruction);
        }
    }
    spec.apply = kept;
}

/// Where `temporary` is set, if from there to the end of `body` lies only straight arithmetic, with
/// all its `mentions` and none of `other`. The first instruction may read `other`.
fn whole_life(
    body: &[Instruction],
    temporary: &str,
    mut mentions: usize,
    other: &str,
) -> Option<usize> {
    for (at, instruction) in body.iter().enumerate().rev() {
        let [operation, to, from] = instruction.parts()[..] else { return None };
        mentions = mentions.checked_sub([to, from].iter().filter(|w| **w == temporary).count())?;
        if mentions == 0 {
            return (operation == "mov" && to == temporary && from != temporary).then_some(at);
        }
        let is_straight = instruction.label.is_none() && ARITHMETIC.contains(&operation);
        if !is_straight || to == other || from == other {
            return None;
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Commas part the instructions.
    fn shortened(apply: &str) -> String {
        let text = format!(
            "struct m_t {{,bit<32> t,bit<32> u,bit<32> x,bit<8> narrow,}},metadata instanceof m_t,\
             apply {{,{apply},}}"
        );
        let mut spec = Spec::parse(&text.replace(',', "\n")).unwrap();
        shorten(&mut spec);
        spec.apply.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
    }

    #[test]
    fn a_chain_of_temporaries_becomes_its_result() {
        assert_eq!(
            shortened("L : mov m.t h.a.b,shl m.t 4,mov m.u m.t,or m.u 1,mov m.x m.u"),
            "L : mov m.x h.a.b,shl m.x 4,or m.x 1"
        );
    }

    #[test]
    fn a_copy_that_matters_stays() {
        for apply in [
            "mov m.t 1,mov m.x m.t,tx m.t",
            "mov m.t 1,add m.t m.x,mov m.x m.t",
            "mov m.t 1,mov m.x 2,mov m.x m.t",
            "add m.t 1,mov m.x m.t",
            "mov m.t 1,L : add m.t 1,mov m.x m.t",
            "mov m.t 1,L : mov m.x m.t",
            "mov m.t 1,jmpv L h.a,mov m.x m.t",
            "mov m.t 1,table looks_at_x,mov m.x m.t",
            "mov m.t 256,shr m.t 1,mov m.narrow m.t",
            "mov m.t 1,mov h.a.b m.t",
            "mov m.x m.t",
        ] {
            assert_eq!(shortened(apply), apply);
        }
    }
}
