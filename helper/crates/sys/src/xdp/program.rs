//! Translates a worker's packet filter into an XDP program that serves all workers.
//!
//! Where the filter compares a worker's number with its own, the program hands the frame to that
//! worker's socket, with the time in place of its first bytes. All else goes on to the kernel.

use super::bpf::Instruction;
use crate::filter::{Filter, Op};
use libc::{
    BPF_ADD, BPF_ALU, BPF_AND, BPF_B, BPF_H, BPF_IMM, BPF_JA, BPF_JEQ, BPF_JMP, BPF_LD, BPF_LDX,
    BPF_MEM, BPF_MUL, BPF_RSH, BPF_STX, BPF_W, BPF_X, BPF_XOR,
};

/// In the map, a queue's sockets start at this multiple of its number.
pub const MAX_WORKERS: u32 = 64;
/// The bytes of the time, which are in the machine's order.
pub const STAMP: usize = 8;

// From linux/bpf.h.
const JMP32: u32 = 0x06;
const ALU64: u32 = 0x07;
const DW: u32 = 0x18;
const JNE: u32 = 0x50;
const CALL: u32 = 0x80;
const EXIT: u32 = 0x90;
const MOV: u32 = 0xb0;
const TO_BIG_ENDIAN: u32 = 0xd8;
const PSEUDO_MAP_FD: u8 = 1;
const KTIME_GET_NS: u32 = 5;
const REDIRECT_MAP: u32 = 51;
const XDP_LOAD_BYTES: u32 = 189;
const XDP_STORE_BYTES: u32 = 190;
const XDP_PASS: u32 = 2;
const XDP_REDIRECT: u32 = 4;
const RX_QUEUE_INDEX: i16 = 16;

/// Registers. Calls take their arguments from 1 on, answer in 0, and leave these alone.
const CONTEXT: u8 = 6;
const A: u8 = 7;
const X: u8 = 8;
const STACK: u8 = 10;
/// On the stack, above the filter's cells.
const SCRATCH: i16 = -8;

#[derive(Clone, Copy)]
enum Target {
    Op(usize),
    Deliver,
    Pass,
}

#[derive(Default)]
struct Code {
    instructions: Vec<Instruction>,
    jumps: Vec<(usize, Target)>,
}

/// A program that leaves every frame to the kernel.
pub fn passing() -> Vec<Instruction> {
    let mut code = Code::default();
    code.answer(XDP_PASS);
    code.instructions
}

/// It takes only frames of `ether_type`. `None` if the filter is too long.
pub fn steering(filter: &Filter, ether_type: u16, map: u32) -> Option<Vec<Instruction>> {
    let mut code = Code::default();
    code.copy(CONTEXT, 1);
    code.emit(BPF_ALU | MOV, [X, 0], 0, 0);
    // Without CAP_PERFMON, a call may not write where nothing has been written.
    code.emit(BPF_STX | BPF_MEM | DW, [STACK, X], SCRATCH, 0);
    code.load(2, 12, false);
    code.jump(JMP32 | JNE, A, ether_type.into(), Target::Pass);

    // The kernel refuses a program with instructions that nothing leads to.
    let (mut starts, mut is_reached) = (Vec::new(), vec![false; filter.ops.len() + 1]);
    is_reached[0] = true;
    for (number, &op) in filter.ops.iter().enumerate() {
        starts.push(code.instructions.len());
        if is_reached[number] {
            if let Op::Go(to) | Op::IfEqual(_, to) | Op::UnlessEqual(_, to) = op {
                is_reached[filter.position(to)] = true;
            }
            is_reached[number + 1] |= !matches!(op, Op::Go(_) | Op::IfWorker(..) | Op::Accept(_));
            code.translate(op, filter);
        }
    }
    if !code.jumps.iter().any(|(_, target)| matches!(target, Target::Deliver)) {
        return Some(passing());
    }
    let deliver = code.instructions.len();
    code.deliver(map);
    let pass = code.instructions.len();
    code.answer(XDP_PASS);

    for (from, target) in code.jumps {
        let to = match target {
            Target::Op(number) => starts[number],
            Target::Deliver => deliver,
            Target::Pass => pass,
        };
        code.instructions[from].offset = (to - from - 1).try_into().ok()?;
    }
    Some(code.instructions)
}

impl Code {
    fn translate(&mut self, op: Op, filter: &Filter) {
        let cell = |number: u32| SCRATCH - 4 * (number as i16 + 1);
        let at = |label| Target::Op(filter.position(label));
        match op {
            Op::Load(bytes, offset) => self.load(bytes, offset, false),
            Op::LoadAtX(bytes, offset) => self.load(bytes, offset, true),
            Op::Set(value) => self.emit(BPF_ALU | MOV, [A, 0], 0, value),
            Op::SetX(value) => self.emit(BPF_ALU | MOV, [X, 0], 0, value),
            Op::Store(number) => self.emit(BPF_STX | BPF_MEM | BPF_W, [STACK, A], cell(number), 0),
            Op::Recall(number) => self.emit(BPF_LDX | BPF_MEM | BPF_W, [A, STACK], cell(number), 0),
            Op::RecallX(number) => {
                self.emit(BPF_LDX | BPF_MEM | BPF_W, [X, STACK], cell(number), 0)
            }
            Op::CopyToX => self.copy(X, A),
            Op::CopyFromX => self.copy(A, X),
            Op::Add(value) => self.emit(BPF_ALU | BPF_ADD, [A, 0], 0, value),
            Op::And(value) => self.emit(BPF_ALU | BPF_AND, [A, 0], 0, value),
            Op::Shift(bits) => self.emit(BPF_ALU | BPF_RSH, [A, 0], 0, bits),
            Op::ShiftByX => self.emit(BPF_ALU | BPF_RSH | BPF_X, [A, X], 0, 0),
            Op::XorX => self.emit(BPF_ALU | BPF_XOR | BPF_X, [A, X], 0, 0),
            Op::Go(label) => self.jump(BPF_JMP | BPF_JA, 0, 0, at(label)),
            Op::IfEqual(value, label) => self.jump(JMP32 | BPF_JEQ, A, value, at(label)),
            Op::UnlessEqual(value, label) => self.jump(JMP32 | JNE, A, value, at(label)),
            Op::IfWorker(..) => self.jump(BPF_JMP | BPF_JA, 0, 0, Target::Deliver),
            Op::Accept(_) => self.answer(XDP_PASS),
        }
    }

    /// By a call, as some kernels let only a process with CAP_PERFMON compare pointers into a frame.
    fn load(&mut self, bytes: u8, offset: u32, from_x: bool) {
        self.emit(BPF_ALU | MOV, [2, 0], 0, offset);
        if from_x {
            self.emit(BPF_ALU | BPF_ADD | BPF_X, [2, X], 0, 0);
        }
        self.exchange(XDP_LOAD_BYTES, bytes.into());
        let width = [BPF_B, BPF_H, BPF_W][usize::from(bytes) / 2];
        self.emit(BPF_LDX | BPF_MEM | width, [A, STACK], SCRATCH, 0);
        if bytes > 1 {
            self.emit(BPF_ALU | TO_BIG_ENDIAN, [A, 0], 0, 8 * u32::from(bytes));
        }
    }

    /// To the socket of worker A on the frame's queue, if there is one.
    fn deliver(&mut self, map: u32) {
        self.emit(BPF_LD | BPF_IMM | DW, [1, PSEUDO_MAP_FD], 0, map);
        self.emit(0, [0, 0], 0, 0);
        self.emit(BPF_LDX | BPF_MEM | BPF_W, [2, CONTEXT], RX_QUEUE_INDEX, 0);
        self.emit(BPF_ALU | BPF_MUL, [2, 0], 0, MAX_WORKERS);
        self.emit(BPF_ALU | BPF_ADD | BPF_X, [2, A], 0, 0);
        self.emit(BPF_ALU | MOV, [3, 0], 0, XDP_PASS);
        self.emit(BPF_JMP | CALL, [0, 0], 0, REDIRECT_MAP);
        self.jump(JMP32 | JNE, 0, XDP_REDIRECT, Target::Pass);

        // Not every driver has room for metadata in front of a frame.
        self.emit(BPF_JMP | CALL, [0, 0], 0, KTIME_GET_NS);
        self.emit(BPF_STX | BPF_MEM | DW, [STACK, 0], SCRATCH, 0);
        self.emit(BPF_ALU | MOV, [2, 0], 0, 0);
        self.exchange(XDP_STORE_BYTES, STAMP as u32);
        self.answer(XDP_REDIRECT);
    }

    /// Has `function` copy between the scratch and the frame, at the offset in register 2.
    fn exchange(&mut self, function: u32, bytes: u32) {
        self.copy(1, CONTEXT);
        self.copy(3, STACK);
        self.emit(ALU64 | BPF_ADD, [3, 0], 0, SCRATCH as u32);
        self.emit(BPF_ALU | MOV, [4, 0], 0, bytes);
        self.emit(BPF_JMP | CALL, [0, 0], 0, function);
        self.jump(JMP32 | JNE, 0, 0, Target::Pass);
    }

    fn answer(&mut self, verdict: u32) {
        self.emit(BPF_ALU | MOV, [0, 0], 0, verdict);
        self.emit(BPF_JMP | EXIT, [0, 0], 0, 0);
    }

    fn copy(&mut self, to: u8, from: u8) {
        self.emit(ALU64 | MOV | BPF_X, [to, from], 0, 0);
    }

    fn jump(&mut self, code: u32, register: u8, value: u32, target: Target) {
        self.jumps.push((self.instructions.len(), target));
        self.emit(code, [register, 0], 0, value);
    }

    fn emit(&mut self, code: u32, [to, from]: [u8; 2], offset: i16, value: u32) {
        let registers =
            if cfg!(target_endian = "little") { from << 4 | to } else { to << 4 | from };
        self.instructions.push(Instruction { code: code as u8, registers, offset, value });
    }
}
