//! Frames, capture files, and a folder to run the program in.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::Value;

pub const ETHERNET: u32 = 1;

#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    /// Counted through all sections.
    pub interface: u32,
    pub ticks: u64,
    pub data: Vec<u8>,
}

impl Frame {
    pub fn is_repair(&self) -> bool {
        let v4 = [192, 0, 2, 235, 198, 51, 100, 235];
        let v6 = [0x20, 0x01, 0x0d, 0xb8, 0x62, 0x35, 0, 1];
        let mut head = self.data.windows(8).take(50);
        head.any(|bytes| bytes == v4 || bytes == v6)
    }
}

/// A UDP packet of `len` bytes from host `host`, different for each `number`.
pub fn ip(v6: bool, host: u8, number: usize, len: usize) -> Vec<u8> {
    let mut packet = vec![0; len];
    fastrand::Rng::with_seed(number as u64).fill(&mut packet);
    if v6 {
        packet[..40].fill(0);
        packet[4..6].copy_from_slice(&(len as u16 - 40).to_be_bytes());
        (packet[0], packet[6], packet[7]) = (0x60, 17, 64);
        (packet[8], packet[23], packet[24], packet[39]) = (0xfd, host, 0xfd, 200);
    } else {
        let [high, low] = (len as u16).to_be_bytes();
        packet[..12].copy_from_slice(&[0x45, 0x28, high, low, 0, 0, 0x40, 0, 64, 17, 0, 0]);
        packet[12..20].copy_from_slice(&[10, 0, 0, host, 10, 0, 0, 200]);
        let words = packet[..20].chunks(2);
        let sum: u32 = words.map(|w| u32::from(w[0]) << 8 | u32::from(w[1])).sum();
        packet[10..12].copy_from_slice(&(!(sum % 0xffff) as u16).to_be_bytes());
    }
    packet
}

/// Gives each host its own MAC address, and on Ethernet its own number of VLAN tags.
pub fn framed(link: u32, host: u8, packet: &[u8]) -> Vec<u8> {
    let v6 = packet[0] >> 4 == 6;
    let ether_type: &[u8] = if v6 { &[0x86, 0xdd] } else { &[8, 0] };
    let mac = &[2, 0, 0, 0, 0, host];
    let tags = [0x81, 0, 0, host].repeat(usize::from(host % 3));
    let family: u32 = if v6 { 30 } else { 2 };
    match link {
        ETHERNET => [&[2, 0, 0, 0, 0, 200], mac, &tags[..], ether_type, packet].concat(),
        113 => [&[0, 0, 0, 1, 0, 6][..], mac, &[0, 0], ether_type, packet].concat(),
        276 => {
            let middle = &[0, 0, 0, 0, 0, 2, 0, 1, 0, 6];
            [ether_type, middle, mac, &[0, 0], packet].concat()
        }
        0 => [&family.to_le_bytes(), packet].concat(),
        108 => [&family.to_be_bytes(), packet].concat(),
        _ => packet.to_vec(),
    }
}

/// Packets of mixed sizes and families from five hosts, 100 ticks apart.
pub fn traffic(link: u32, count: usize) -> Vec<Frame> {
    let frame = |number: usize| {
        let host = (number % 5) as u8;
        let v6 = link == 229 || (link != 228 && host == 1);
        let len = [1500, 61, 576, 1499][number % 4];
        Frame {
            interface: 0,
            ticks: 1_700_000_000_000_000 + 100 * number as u64,
            data: framed(link, host, &ip(v6, host, number, len)),
        }
    };
    (0..count).map(frame).collect()
}

#[derive(Clone, Copy, Debug)]
pub struct Order {
    pub big: bool,
}

pub const LITTLE: Order = Order { big: false };
pub const BIG: Order = Order { big: true };

impl Order {
    pub fn words(self, words: &[u32]) -> Vec<u8> {
        let word = |word: &u32| if self.big { *word } else { word.swap_bytes() };
        words.iter().map(word).flat_map(u32::to_be_bytes).collect()
    }

    /// The word that holds two 16-bit fields.
    fn pair(self, first: u32, second: u32) -> u32 {
        match self.big {
            true => first << 16 | second,
            false => second << 16 | first,
        }
    }

    fn word(self, bytes: &[u8], at: usize) -> u32 {
        let word = u32::from_be_bytes(bytes[at..at + 4].try_into().unwrap());
        if self.big { word } else { word.swap_bytes() }
    }

    pub fn pcap(self, nanos: bool, link: u32, frames: &[Frame]) -> Vec<u8> {
        let (magic, second) = match nanos {
            true => (0xa1b2_3c4d, 1_000_000_000),
            false => (0xa1b2_c3d4, 1_000_000),
        };
        let mut file = self.words(&[magic, self.pair(2, 4), 0, 0, 262_144, link]);
        for Frame { ticks, data, .. } in frames {
            let len = data.len() as u32;
            file.extend(self.words(&[(ticks / second) as u32, (ticks % second) as u32, len, len]));
            file.extend(data);
        }
        file
    }

    pub fn block(self, kind: u32, words: &[u32], bytes: &[u8]) -> Vec<u8> {
        let mut body = [&self.words(words), bytes].concat();
        body.resize(body.len().next_multiple_of(4), 0);
        let len = body.len() as u32 + 12;
        [self.words(&[kind, len]), body, self.words(&[len])].concat()
    }

    /// A pcapng section. Its interfaces are given by link type and `if_tsresol`.
    pub fn section(self, interfaces: &[(u32, u8)], frames: &[Frame]) -> Vec<u8> {
        let mut file = self.block(0x0a0d_0d0a, &[0x1a2b_3c4d, self.pair(1, 0), !0, !0], &[]);
        for &(link, resolution) in interfaces {
            let words = [self.pair(link, 0), 0, self.pair(9, 1)];
            file.extend(self.block(1, &words, &[resolution, 0, 0, 0, 0, 0, 0, 0]));
        }
        for frame in frames {
            let (ticks, len) = (frame.ticks, frame.data.len() as u32);
            let words = [frame.interface, (ticks >> 32) as u32, ticks as u32, len, len];
            file.extend(self.block(6, &words, &frame.data));
        }
        file
    }
}

pub fn pcap(frames: &[Frame]) -> Vec<u8> {
    LITTLE.pcap(false, ETHERNET, frames)
}

/// Cuts a file into its records, with the frame that each holds.
fn records(mut file: &[u8]) -> Vec<(&[u8], Option<Frame>)> {
    let mut records = Vec::new();
    let mut order = Order { big: file[0] == 0xa1 };
    let next_generation = file[0] == 0x0a;
    let second = match order.word(file, 0) {
        0xa1b2_3c4d => 1_000_000_000,
        _ => 1_000_000,
    };
    let (mut interfaces, mut first_interface) = (0, 0);
    while !file.is_empty() {
        if next_generation && file.starts_with(&[0x0a, 0x0d]) {
            (order.big, first_interface) = (file[8] == 0x1a, interfaces);
        }
        let word = |at| order.word(file, at);
        let frame = |interface, ticks, start: usize, len: u32| Frame {
            interface,
            ticks,
            data: file[start..start + len as usize].to_vec(),
        };
        let (len, frame) = match (next_generation, word(0)) {
            (false, _) if records.is_empty() => (24, None),
            (false, seconds) => {
                let ticks = u64::from(seconds) * second + u64::from(word(4));
                (16 + word(8), Some(frame(0, ticks, 16, word(8))))
            }
            (true, 6) => {
                let interface = first_interface + word(8);
                assert!(interface < interfaces, "the interface is not described");
                let ticks = u64::from(word(12)) << 32 | u64::from(word(16));
                (word(4), Some(frame(interface, ticks, 28, word(20))))
            }
            (true, 3) => (word(4), Some(frame(first_interface, 0, 12, word(8)))),
            (true, kind) => {
                interfaces += u32::from(kind == 1);
                (word(4), None)
            }
        };
        records.push((file.split_off(..len as usize).unwrap(), frame));
    }
    records
}

pub fn frames(file: &[u8]) -> Vec<Frame> {
    let records = records(file).into_iter();
    records.filter_map(|(_, frame)| frame).collect()
}

pub fn retain(file: &[u8], mut keep: impl FnMut(&Frame) -> bool) -> Vec<u8> {
    let mut records = records(file);
    records.retain(|(_, frame)| frame.as_ref().is_none_or(&mut keep));
    let kept: Vec<_> = records.into_iter().map(|(bytes, _)| bytes).collect();
    kept.concat()
}

pub struct Folder(pub PathBuf);

impl Folder {
    pub fn with(input: &[u8]) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        let name = format!("pcap-{}-{count}", std::process::id());
        let folder = Self(PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name));
        fs::create_dir_all(&folder.0).unwrap();
        fs::write(folder.0.join("in"), input).unwrap();
        folder
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_maelstrom-pcap"));
        command.args(arguments).current_dir(&self.0);
        command.output().unwrap()
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.join(name)).unwrap()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).unwrap();
    }
}

/// Runs a command that must succeed, and returns OUT and the counts.
pub fn run(command: &str, input: &[u8], options: &[&str]) -> (Vec<u8>, Value) {
    let folder = Folder::with(input);
    let result = folder.run(&[&[command, "in", "out", "--json"], options].concat());
    assert!(result.status.success(), "{result:?}");
    let counts = serde_json::from_slice(&result.stdout).unwrap();
    (folder.read("out"), counts)
}
