// The registers and counters of the DPDK pipeline.

#define REGISTER(type, size) Register<type, bit<32>>(size)
#define READ(register, value, index) value = register.read(index)
#define COUNTER(size) Counter<bit<64>, bit<32>>(size, PNA_CounterType_t.PACKETS_AND_BYTES)
#include "../shared/software/state.p4"

// DPDK compares only unsigned numbers, so a credit is kept as its distance from NO_CREDIT.
const bit<32> NO_CREDIT = 0x100000;
Register<bit<32>, bit<32>>(CHANNELS + 1, NO_CREDIT) channel_credit;

// By block. With a register for each word, one index serves the whole block.
#define XOR_REGISTER(n) REGISTER(bit<64>, CELLS << CELL_BLOCKS_SHIFT) cell_xor##n;
EACH_WORD(XOR_REGISTER)

// By recipe entry.
REGISTER(bit<64>, CELLS << CELL_ENTRIES_SHIFT) entry_identifier;
REGISTER(bit<32>, CELLS << CELL_ENTRIES_SHIFT) entry_restore;

#define COUNT(counter, index) counter.count((bit<32>) (index), (bit<32>) hdr.intrinsic.length)
