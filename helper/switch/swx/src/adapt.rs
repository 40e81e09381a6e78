//! Rewrites p4c's output where DPDK would accept it and then compute something else.

use crate::spec::{Field, Instruction, Spec, Struct, number};
use anyhow::{Context, Result, ensure};
use std::collections::{HashMap, HashSet};

/// An instruction holds a field's offset in eight bits,
const STRUCT_BYTES: u32 = 256;
/// a header's length likewise, and the offset of a hash's result in five.
const HEADER_BYTES: u32 = 255;
const HASH_RESULT_BYTES: u32 = 32;
/// Their validity is one word.
const HEADERS: usize = 64;

/// As `glue_ports` numbers it.
const DROP_PORT: &str = "1";
const INDEX: &str = "constant_index";
pub const CRC16: &str = "custom_crc16";
pub const CRC32: &str = "custom_crc32";

/// Returns the names of the structs that now hold metadata beside the spec's own. Each must become
/// the mailbox of an extern function of the same name.
pub fn adapt(spec: &mut Spec) -> Result<Vec<String>> {
    check_headers(spec)?;
    let mut fields = spec.fields(&spec.metadata)?.to_vec();
    fields.push(Field { name: INDEX.into(), bits: 32 });
    for body in bodies(spec) {
        *body = body.drain(..).flat_map(load_constant_index).collect();
        for instruction in body {
            choose_crc(&mut instruction.words, &fields)?;
            // DPDK's own drop port would free the packet as an mbuf, and not say that it is done.
            if instruction.words == ["drop"] {
                instruction.words = vec!["tx".into(), DROP_PORT.into()];
            }
        }
    }
    spread_metadata(spec, fields)
}

fn bodies(spec: &mut Spec) -> impl Iterator<Item = &mut Vec<Instruction>> {
    let actions = spec.actions.iter_mut().map(|action| &mut action.body);
    actions.chain([&mut spec.apply])
}

fn bytes(fields: &[Field]) -> u32 {
    fields.iter().map(|field| field.bits / 8).sum()
}

fn check_headers(spec: &Spec) -> Result<()> {
    ensure!(spec.headers.len() <= HEADERS, "DPDK takes at most {HEADERS} headers");
    for (name, of) in &spec.headers {
        ensure!(
            bytes(spec.fields(of)?) <= HEADER_BYTES,
            "header `{name}` is longer than DPDK's {HEADER_BYTES} bytes"
        );
    }
    Ok(())
}

/// DPDK 22.11 writes to its first register, whichever is named, if index and value are constants.
fn load_constant_index(mut instruction: Instruction) -> Vec<Instruction> {
    match &mut instruction.words[..] {
        [operation, _, index, value]
            if matches!(&**operation, "regadd" | "regwr")
                && number(index).is_ok()
                && number(value).is_ok() =>
        {
            let constant = std::mem::replace(index, format!("m.{INDEX}"));
            let load = Instruction {
                words: vec!["mov".into(), index.clone(), constant],
                label: instruction.label.take(),
            };
            vec![load, instruction]
        }
        _ => vec![instruction],
    }
}

/// p4c calls every CRC `crc32`, which to DPDK is CRC-32C. The result's width tells them apart.
fn choose_crc(words: &mut [String], metadata: &[Field]) -> Result<()> {
    if let [operation, function, result, ..] = words
        && (&**operation, &**function) == ("hash", "crc32")
    {
        let field = metadata
            .iter()
            .find(|field| result.strip_prefix("m.") == Some(&field.name))
            .with_context(|| format!("a hash's result `{result}` is not in the metadata"))?;
        *function = if field.bits == 16 { CRC16 } else { CRC32 }.into();
    }
    Ok(())
}

/// p4c makes a metadata field of every temporary, hundreds in all. Only keys and the operands of a
/// few instructions must stay there. The others move to mailboxes, which instructions reach just
/// as fast, and get a word each: DPDK writes whole words, and overlapping stores stall the CPU.
fn spread_metadata(spec: &mut Spec, fields: Vec<Field>) -> Result<Vec<String>> {
    let keys = spec.tables.iter().flat_map(|table| &table.keys);
    let mut pinned: HashSet<String> = keys.map(|key| key.field.clone()).collect();
    let mut results = HashSet::new();
    for Instruction { words, .. } in bodies(spec).flat_map(|body| body.iter()) {
        match &*words[0] {
            "rx" | "tx" | "recircid" | "extract" => pinned.extend(words.iter().cloned()),
            "hash" => {
                results.extend(words.get(2).cloned());
                ensure!(
                    words.get(3) == words.get(4)
                        || words.iter().skip(3).all(|input| input.starts_with("h.")),
                    "this switch hashes only one field, or the fields of one header"
                );
            }
            _ => {}
        }
    }

    let among = |set: &HashSet<String>, field: &Field| set.contains(&format!("m.{}", field.name));
    let (mut kept, rest): (Vec<_>, Vec<_>) = fields.into_iter().partition(|f| among(&results, f));
    ensure!(
        bytes(&kept) <= HASH_RESULT_BYTES,
        "the results of hashes take more than DPDK's {HASH_RESULT_BYTES} bytes"
    );
    let (pinned, moved): (Vec<_>, Vec<_>) = rest.into_iter().partition(|f| among(&pinned, f));
    kept.extend(pinned);
    ensure!(
        bytes(&kept) <= STRUCT_BYTES,
        "the keys of tables take more than DPDK's {STRUCT_BYTES} bytes of metadata"
    );
    // DPDK reads a whole word at the last field, too.
    kept.push(padding(0, 64));
    spec.structs.retain(|known| known.name != spec.metadata);
    spec.structs.push(Struct { name: spec.metadata.clone(), fields: kept });

    let (mut pages, mut places) = (Vec::new(), HashMap::new());
    for page in moved.chunks(STRUCT_BYTES as usize / 8) {
        let name = format!("metadata_page{}", pages.len());
        let mut fields = Vec::new();
        for (slot, Field { name: old, bits }) in page.iter().enumerate() {
            places.insert(format!("m.{old}"), format!("f.{name}.slot{slot}"));
            fields.push(Field { name: format!("slot{slot}"), bits: *bits });
            fields.extend((*bits < 64).then(|| padding(slot, 64 - bits)));
        }
        pages.push(name.clone());
        spec.structs.push(Struct { name, fields });
    }
    // An instruction also holds the number of a struct in eight bits.
    ensure!(pages.len() + HEADERS + 2 <= 256, "the metadata has too many fields");
    for word in bodies(spec).flatten().flat_map(|line| &mut line.words) {
        if let Some(place) = places.get(word) {
            word.clone_from(place);
        }
    }
    Ok(pages)
}

fn padding(number: usize, bits: u32) -> Field {
    Field { name: format!("padding{number}"), bits }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapted(fields: &str, apply: &str) -> Result<(Spec, Vec<String>)> {
        let text =
            format!("struct m_t {{\n{fields}\n}}\nmetadata instanceof m_t\napply {{\n{apply}\n}}");
        let mut spec = Spec::parse(&text)?;
        let pages = adapt(&mut spec)?;
        Ok((spec, pages))
    }

    #[test]
    fn no_field_lies_beyond_an_instructions_reach() {
        let many: String = (0..100).map(|n| format!("bit<32> t{n}\n")).collect();
        let (spec, pages) = adapted(
            &format!("{many}bit<32> port\nbit<16> sum"),
            "rx m.port\nmov m.t99 m.t0\nhash crc32 m.sum h.a.b h.a.c",
        )
        .unwrap();
        assert_eq!(pages.len(), 4);
        assert!(spec.structs.iter().all(|s| bytes(&s.fields) <= 256));
        assert_eq!(spec.fields("m_t").unwrap()[0].name, "sum");
        let lines: Vec<_> = spec.apply.iter().map(|i| i.words.join(" ")).collect();
        assert_eq!(
            lines,
            [
                "rx m.port",
                "mov f.metadata_page3.slot3 f.metadata_page0.slot0",
                "hash custom_crc16 m.sum h.a.b h.a.c"
            ]
        );
    }

    #[test]
    fn a_constant_index_is_loaded_under_the_same_label() {
        let (spec, _) = adapted("bit<8> a", "L : regadd r 0x4 1").unwrap();
        let [load, add] = &spec.apply[..] else { panic!("{:?}", spec.apply) };
        assert_eq!((load.label.as_deref(), &add.label), (Some("L"), &None));
        assert_eq!((&*load.words[2], &load.words[1]), ("0x4", &add.words[2]));
    }

    #[test]
    fn too_many_hash_results_are_refused() {
        let fields: String = (0..9).map(|n| format!("bit<32> t{n}\n")).collect();
        let hashes: String = (0..9).map(|n| format!("hash crc32 m.t{n} h.a.b h.a.b\n")).collect();
        let error = adapted(&fields, &hashes).unwrap_err();
        assert!(error.to_string().contains("results of hashes"));
    }
}
