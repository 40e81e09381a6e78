//! Assembles a classic BPF program, by which the kernel picks the frames for a receiver.

use libc::{
    BPF_ABS, BPF_ADD, BPF_ALU, BPF_AND, BPF_B, BPF_H, BPF_IMM, BPF_IND, BPF_JA, BPF_JEQ, BPF_JMP,
    BPF_K, BPF_LD, BPF_LDX, BPF_MEM, BPF_MISC, BPF_RET, BPF_RSH, BPF_ST, BPF_TAX, BPF_TXA, BPF_W,
    BPF_X, BPF_XOR,
};

/// Offsets that stand for the start of the link's header and of IP's, and for facts about the frame.
pub const LINK: u32 = libc::SKF_LL_OFF as u32;
pub const NETWORK: u32 = libc::SKF_NET_OFF as u32;
pub const ETHER_TYPE: u32 = (libc::SKF_AD_OFF + libc::SKF_AD_PROTOCOL) as u32;
pub const IS_TAGGED: u32 = (libc::SKF_AD_OFF + libc::SKF_AD_VLAN_TAG_PRESENT) as u32;
pub const DIRECTION: u32 = (libc::SKF_AD_OFF + libc::SKF_AD_PKTTYPE) as u32;
/// Values of the last.
pub const TO_THIS_HOST: u32 = libc::PACKET_HOST as u32;
pub const OUTGOING: u32 = libc::PACKET_OUTGOING as u32;

/// A place in the program. Jumps only go forwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(usize);

/// The machine has an accumulator A, an index X, and sixteen cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// A = so many bytes at this offset. Beyond the frame's end, the frame is refused.
    Load(u8, u32),
    /// The same, counted from X.
    LoadAtX(u8, u32),
    Set(u32),
    SetX(u32),
    Store(u32),
    Recall(u32),
    RecallX(u32),
    CopyToX,
    CopyFromX,
    Add(u32),
    And(u32),
    Shift(u32),
    ShiftByX,
    XorX,
    Go(Label),
    /// These may jump over at most 255 others.
    IfEqual(u32, Label),
    UnlessEqual(u32, Label),
    /// The same as `IfEqual`, where A is the one worker that is to get the frame.
    IfWorker(u32, Label),
    Accept(bool),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    pub(crate) ops: Vec<Op>,
    places: Vec<usize>,
}

impl Filter {
    pub fn labels<const N: usize>(&mut self) -> [Label; N] {
        std::array::from_fn(|_| {
            self.places.push(0);
            Label(self.places.len() - 1)
        })
    }

    pub fn place(&mut self, label: Label) -> &mut Self {
        self.places[label.0] = self.ops.len();
        self
    }

    /// The number of the operation that it stands before.
    pub(crate) fn position(&self, label: Label) -> usize {
        self.places[label.0]
    }

    pub fn then(&mut self, ops: &[Op]) -> &mut Self {
        self.ops.extend(ops);
        self
    }

    pub fn assemble(&self) -> Vec<socket2::SockFilter> {
        let instruction = |(at, op): (usize, &Op)| {
            let far = |label: Label| (self.position(label) - at - 1) as u32;
            let near = |label| u8::try_from(far(label)).expect("a branch is short");
            let width = |bytes| [BPF_B, BPF_H, BPF_W][usize::from(bytes) / 2];
            let (code, k) = match *op {
                Op::Load(bytes, offset) => (BPF_LD | BPF_ABS | width(bytes), offset),
                Op::LoadAtX(bytes, offset) => (BPF_LD | BPF_IND | width(bytes), offset),
                Op::Set(value) => (BPF_LD | BPF_IMM, value),
                Op::SetX(value) => (BPF_LDX | BPF_IMM, value),
                Op::Store(cell) => (BPF_ST, cell),
                Op::Recall(cell) => (BPF_LD | BPF_MEM, cell),
                Op::RecallX(cell) => (BPF_LDX | BPF_MEM, cell),
                Op::CopyToX => (BPF_MISC | BPF_TAX, 0),
                Op::CopyFromX => (BPF_MISC | BPF_TXA, 0),
                Op::Add(value) => (BPF_ALU | BPF_ADD | BPF_K, value),
                Op::XorX => (BPF_ALU | BPF_XOR | BPF_X, 0),
                Op::ShiftByX => (BPF_ALU | BPF_RSH | BPF_X, 0),
                Op::And(value) => (BPF_ALU | BPF_AND | BPF_K, value),
                Op::Shift(bits) => (BPF_ALU | BPF_RSH | BPF_K, bits),
                Op::Go(label) => (BPF_JMP | BPF_JA, far(label)),
                Op::IfEqual(value, _) | Op::IfWorker(value, _) | Op::UnlessEqual(value, _) => {
                    (BPF_JMP | BPF_JEQ, value)
                }
                Op::Accept(whole) => (BPF_RET | BPF_K, u32::from(whole) * u32::MAX),
            };
            let (jt, jf) = match *op {
                Op::IfEqual(_, label) | Op::IfWorker(_, label) => (near(label), 0),
                Op::UnlessEqual(_, label) => (0, near(label)),
                _ => (0, 0),
            };
            socket2::SockFilter::new(code as u16, jt, jf, k)
        };
        self.ops.iter().enumerate().map(instruction).collect()
    }
}
