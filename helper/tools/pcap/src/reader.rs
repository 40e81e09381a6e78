//! Reads pcap and pcapng files a record at a time, and says what is wrong with a bad one.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use maelstrom_wire::PacketError;
use pcap_file::pcap::{PcapHeader, PcapTsResolution};
use pcap_file::pcapng::PcapNgParser;
use pcap_file::pcapng::blocks::{
    ENHANCED_PACKET_BLOCK, INTERFACE_DESCRIPTION_BLOCK, PACKET_BLOCK, SECTION_HEADER_BLOCK,
    SIMPLE_PACKET_BLOCK,
};
use pcap_file::{DataLink, Endianness};

use crate::capture::{Frame, Interface, Kind, Record, read_u32};
use crate::link::Link;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// With microseconds, and with nanoseconds.
const PCAP_MAGICS: [u32; 2] = [0xa1b2_c3d4, 0xa1b2_3c4d];
/// A longer record is taken for a damaged length field.
const MAX_RECORD: usize = 16 << 20;

pub struct Reader {
    path: PathBuf,
    source: Box<dyn BufRead>,
    format: Format,
    sections: u64,
    frames: u64,
    /// The last frame's, for those that have none.
    time: Duration,
}

enum Format {
    Unknown,
    Pcap(Interface, Link),
    PcapNg(PcapNgParser),
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

impl Reader {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Self> {
        if path.as_os_str() == "-" {
            return Self::new(Path::new("standard input"), io::stdin().lock());
        }
        let file = File::open(path).with_context(|| cannot_read(path))?;
        Self::new(path, BufReader::new(file))
    }

    /// `path` only names the file in errors.
    pub fn new(path: &Path, mut file: impl BufRead + 'static) -> Result<Self> {
        // A pipe may hand over one byte at a time.
        let mut start = Vec::new();
        let read = file.by_ref().take(2).read_to_end(&mut start);
        read.with_context(|| cannot_read(path))?;
        let is_gzip = start == GZIP_MAGIC;
        let file = Cursor::new(start).chain(file);
        let source: Box<dyn BufRead> = match is_gzip {
            true => Box::new(BufReader::new(MultiGzDecoder::new(file))),
            false => Box::new(file),
        };
        Ok(Self {
            path: path.into(),
            source,
            format: Format::Unknown,
            sections: 0,
            frames: 0,
            time: Duration::ZERO,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn next(&mut self) -> Result<Option<Record>> {
        let record = self.read_record();
        record.with_context(|| self.path.display().to_string())
    }

    fn read_record(&mut self) -> Result<Option<Record>> {
        let mut bytes = Vec::new();
        self.read_up_to(&mut bytes, 4)?;
        match self.format {
            Format::Unknown => self.read_start(bytes),
            _ if bytes.is_empty() => return Ok(None),
            Format::Pcap(interface, link) => self.read_pcap_frame(bytes, interface, link),
            Format::PcapNg(_) => self.read_block(bytes),
        }
        .map(Some)
    }

    fn read_start(&mut self, mut bytes: Vec<u8>) -> Result<Record> {
        ensure!(!bytes.is_empty(), "not a capture: the file is empty");
        let magic = bytes.first_chunk().copied().map_or(0, u32::from_be_bytes);
        if magic == SECTION_HEADER_BLOCK {
            return self.read_block(bytes);
        }
        ensure!(
            PCAP_MAGICS.contains(&magic) || PCAP_MAGICS.contains(&magic.swap_bytes()),
            "not a capture in pcap or pcapng format; `editcap -F pcapng` converts other formats"
        );
        self.read_exactly(&mut bytes, 24)?;
        let (_, header) = PcapHeader::from_slice(&bytes)?;
        let interface = Interface {
            section: None,
            id: 0,
            endianness: header.endianness,
            ticks_per_second: match header.ts_resolution {
                PcapTsResolution::MicroSecond => 1_000_000,
                PcapTsResolution::NanoSecond => 1_000_000_000,
            },
            offset_seconds: 0,
        };
        // The upper bits tell of a frame check sequence, which passes as padding.
        let link = known_link(DataLink::from(u32::from(header.datalink) & 0xffff))?;
        self.format = Format::Pcap(interface, link);
        let kind = Kind::Interface(header.endianness, 16);
        Ok(Record { bytes, kind })
    }

    fn read_pcap_frame(
        &mut self,
        mut bytes: Vec<u8>,
        interface: Interface,
        link: Link,
    ) -> Result<Record> {
        self.read_exactly(&mut bytes, 16)?;
        let [seconds, fraction, captured, original] =
            [0, 4, 8, 12].map(|at| read_u32(interface.endianness, &bytes, at));
        self.read_exactly(&mut bytes, 16 + captured as usize)?;
        let ticks = u64::from(seconds) * interface.ticks_per_second + u64::from(fraction);
        self.time = interface.time(ticks);
        self.frame(bytes, 16, (captured, original), interface, link)
    }

    fn read_block(&mut self, mut bytes: Vec<u8>) -> Result<Record> {
        self.read_exactly(&mut bytes, 12)?;
        let starts_section = bytes.starts_with(&SECTION_HEADER_BLOCK.to_be_bytes());
        let endianness = match (&self.format, &bytes[8..]) {
            (Format::PcapNg(parser), _) if !starts_section => parser.section().endianness,
            (_, [0x1a, 0x2b, 0x3c, 0x4d]) => Endianness::Big,
            (_, [0x4d, 0x3c, 0x2b, 0x1a]) => Endianness::Little,
            _ => bail!("{}: a section has no byte-order mark", self.damaged()),
        };
        let len = read_u32(endianness, &bytes, 4) as usize;
        self.read_exactly(&mut bytes, len)?;
        let parsed = match &mut self.format {
            Format::PcapNg(parser) => parser.next_raw_block(&bytes).map(drop),
            _ => PcapNgParser::new(&bytes).map(|(_, parser)| self.format = Format::PcapNg(parser)),
        };
        parsed.with_context(|| self.damaged())?;
        let kind = match read_u32(endianness, &bytes, 0) {
            SECTION_HEADER_BLOCK => {
                self.sections += 1;
                Kind::Section
            }
            INTERFACE_DESCRIPTION_BLOCK => Kind::Interface(endianness, 12),
            kind @ (ENHANCED_PACKET_BLOCK | PACKET_BLOCK | SIMPLE_PACKET_BLOCK) => {
                return self.packet_block(bytes, kind, endianness);
            }
            _ => Kind::Other,
        };
        Ok(Record { bytes, kind })
    }

    /// Reads the fixed fields alone. The options are copied whatever they hold.
    fn packet_block(&mut self, bytes: Vec<u8>, kind: u32, order: Endianness) -> Result<Record> {
        let start = if kind == SIMPLE_PACKET_BLOCK { 12 } else { 28 };
        let too_short = || anyhow!("{}: a packet block is too short", self.damaged());
        let room = bytes.len().checked_sub(start + 4).ok_or_else(too_short)? as u32;
        let word = |at| read_u32(order, &bytes, at);
        let id = match (kind, order) {
            (SIMPLE_PACKET_BLOCK, _) => 0,
            (PACKET_BLOCK, Endianness::Big) => word(8) >> 16,
            (PACKET_BLOCK, Endianness::Little) => word(8) & 0xffff,
            _ => word(8),
        };
        let (interface, link, snap_length) = self.interface(id)?;
        let lengths = match kind {
            SIMPLE_PACKET_BLOCK if snap_length == 0 => (word(8), word(8)),
            SIMPLE_PACKET_BLOCK => (word(8).min(snap_length), word(8)),
            _ => (word(20), word(24)),
        };
        if lengths.0 > room {
            return Err(too_short());
        }
        if kind != SIMPLE_PACKET_BLOCK {
            self.time = interface.time(u64::from(word(12)) << 32 | u64::from(word(16)));
        }
        self.frame(bytes, start, lengths, interface, link)
    }

    fn interface(&self, id: u32) -> Result<(Interface, Link, u32)> {
        let Format::PcapNg(parser) = &self.format else {
            unreachable!("only pcapng has packet blocks");
        };
        let Some(described) = parser.interfaces().get(id as usize) else {
            bail!("{}: interface {id} is not described", self.damaged());
        };
        let resolution = described.ts_resolution();
        let base: u64 = if resolution.is_bin() { 2 } else { 10 };
        let interface = Interface {
            section: Some(self.sections),
            id,
            endianness: parser.section().endianness,
            ticks_per_second: base.saturating_pow(resolution.resolution().into()),
            offset_seconds: described.ts_offset(),
        };
        let link = known_link(described.linktype)?;
        Ok((interface, link, described.snaplen))
    }

    fn frame(
        &mut self,
        bytes: Vec<u8>,
        start: usize,
        (captured, original): (u32, u32),
        interface: Interface,
        link: Link,
    ) -> Result<Record> {
        self.frames += 1;
        let data = start..start + captured as usize;
        // A cut that took only padding, or fell on a frame that is not IP, does no harm.
        if captured < original
            && link.open(&bytes[data.clone()]).err() == Some(PacketError::Malformed)
        {
            bail!(
                "frame {} was truncated to {captured} of its {original} bytes by a snap length; \
                 capture whole packets (tcpdump -s 0)",
                self.frames
            );
        }
        let kind =
            Kind::Frame(Frame { number: self.frames, interface, link, time: self.time, data });
        Ok(Record { bytes, kind })
    }

    fn read_up_to(&mut self, bytes: &mut Vec<u8>, len: usize) -> Result<()> {
        let more = len.saturating_sub(bytes.len());
        bytes.reserve_exact(more);
        match self.source.by_ref().take(more as u64).read_to_end(bytes) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(self.cut_off()),
            result => result.map(drop).context("cannot read it"),
        }
    }

    fn read_exactly(&mut self, bytes: &mut Vec<u8>, len: usize) -> Result<()> {
        if len > MAX_RECORD {
            bail!("{}: a record claims {len} bytes", self.damaged());
        }
        self.read_up_to(bytes, len)?;
        match bytes.len() < len {
            true => Err(self.cut_off()),
            false => Ok(()),
        }
    }

    fn cut_off(&self) -> anyhow::Error {
        match self.frames {
            0 => anyhow!("the file is cut off (truncated) before its first whole frame"),
            frames => anyhow!(
                "the file is cut off (truncated) after frame {frames}; \
                 `editcap IN FIXED` keeps the whole frames"
            ),
        }
    }

    fn damaged(&self) -> String {
        format!("cannot read the record after {} frames", self.frames)
    }
}

fn known_link(link: DataLink) -> Result<Link> {
    let number = u32::from(link);
    Link::from_number(number).with_context(|| {
        let name = match link {
            DataLink::Unknown(_) => "unknown".into(),
            named => format!("{named:?}"),
        };
        let known = Link::KNOWN;
        format!("link type {number} ({name}) is not supported; {known} are")
    })
}
