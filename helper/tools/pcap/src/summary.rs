//! What the commands report.

use std::collections::BTreeMap;

use maelstrom_fec::{Code, Received, Sent};
use maelstrom_wire::PacketError;
use serde_json::{Value, json};

pub struct Summary {
    pub text: String,
    pub json: Value,
}

/// Frames that are copied without being coded.
#[derive(Default)]
pub struct Unprotected {
    not_ip: u64,
    malformed: u64,
    too_long: u64,
    pub off: u64,
}

impl Unprotected {
    pub fn count(&mut self, why: PacketError) {
        *match why {
            PacketError::NotIp => &mut self.not_ip,
            PacketError::Malformed => &mut self.malformed,
            PacketError::TooLong => &mut self.too_long,
        } += 1;
    }

    fn by_reason(&self) -> Reasons {
        Reasons::from([
            ("not_ip", self.not_ip),
            ("malformed", self.malformed),
            ("too_long", self.too_long),
            ("off", self.off),
        ])
    }
}

pub type Reasons = BTreeMap<&'static str, u64>;

/// A line such as "\nCopied unprotected: 2 not_ip.", or nothing if all counts are zero.
fn line(title: &str, reasons: &Reasons) -> String {
    let counted = reasons.iter().filter(|&(_, &count)| count > 0);
    let parts: Vec<_> = counted.map(|(why, n)| format!("{n} {why}")).collect();
    match parts.is_empty() {
        true => String::new(),
        false => format!("\n{title}: {}.", parts.join(", ")),
    }
}

impl Summary {
    pub fn of_protect(code: Code, sent: Sent, unprotected: &Unprotected) -> Self {
        let overhead = sent.repair_bytes as f64 / sent.bytes.max(1) as f64;
        let unprotected = unprotected.by_reason();
        let text = format!(
            "Protected {} packets with {code}: {} repairs ({} flushed) in {} segments, \
             {:.1}% more bytes.{}",
            sent.packets,
            sent.repairs,
            sent.flushes,
            sent.repair_segments,
            100.0 * overhead,
            line("Copied unprotected", &unprotected),
        );
        let json = json!({
            "code": code.to_string(),
            "packets": sent.packets,
            "bytes": sent.bytes,
            "repairs": sent.repairs,
            "flushes": sent.flushes,
            "repair_segments": sent.repair_segments,
            "repair_bytes": sent.repair_bytes,
            "overhead": overhead,
            "unprotected": unprotected,
        });
        Self { text, json }
    }

    pub fn of_recover(received: Received, unprotected: &Unprotected, dropped: &Reasons) -> Self {
        let unprotected = unprotected.by_reason();
        let mut text = format!(
            "Read {} packets and {} repair segments: {} known lost, {} rebuilt, {} unrecovered.{}{}",
            received.packets,
            received.repair_segments,
            received.lost,
            received.recovered,
            received.unrecovered,
            line("Copied unprotected", &unprotected),
            line("Dropped", dropped),
        );
        if received.repair_segments == 0 && received.packets > 0 {
            text += "\nThe file holds no repairs from `maelstrom pcap protect`.";
        }
        let json = json!({
            "packets": received.packets,
            "repair_segments": received.repair_segments,
            "members": received.members,
            "lost": received.lost,
            "recovered": received.recovered,
            "unrecovered": received.unrecovered,
            "late_originals": received.late_originals,
            "bursts": received.bursts,
            "longest_burst": received.longest_burst,
            "mean_lateness": received.lateness as f64 / received.recovered.max(1) as f64,
            "unprotected": unprotected,
            "dropped": dropped,
        });
        Self { text, json }
    }
}
