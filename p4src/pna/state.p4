// Registers and counters. Several controls use each, so they are global.

#define REGISTER(type, size) Register<type, bit<32>>(size)

// By channel.
REGISTER(bit<16>, CHANNELS + 1) channel_epoch;
REGISTER(bit<32>, CHANNELS + 1) channel_sequence;
// DPDK compares only unsigned numbers, so a credit is kept as its distance from NO_CREDIT.
const bit<32> NO_CREDIT = 0x100000;
Register<bit<32>, bit<32>>(CHANNELS + 1, NO_CREDIT) channel_credit;

// By layer: where its next member goes.
REGISTER(bit<16>, CHANNELS * LAYERS) layer_bin;
REGISTER(bit<8>, CHANNELS * LAYERS) layer_round;
REGISTER(bit<8>, CHANNELS * LAYERS) layer_phase;

// By bin. What an earlier epoch left is ignored. No channel has epoch 0.
REGISTER(bit<16>, CHANNELS * LAYERS * MAX_INTERLEAVE) bin_epoch;
REGISTER(bit<16>, CHANNELS * LAYERS * MAX_INTERLEAVE) bin_bank;

// By cell.
REGISTER(generation_t, CELLS) cell_generation;
REGISTER(time_t, CELLS) cell_opened;
REGISTER(bit<32>, CELLS) cell_newest;
REGISTER(bit<8>, CELLS) cell_members;
// Members whose clones have not come round yet, plus OPEN until the bin closes.
REGISTER(bit<8>, CELLS) cell_awaited;
REGISTER(bit<8>, CELLS) cell_flags;
REGISTER(bit<16>, CELLS) cell_length;

const bit<8> OPEN = 0x80;
// In `cell_flags`, beside the wire format's: the cell has a repair that nothing has claimed yet.
const bit<8> FLAG_UNFIRED = 0x80;

// By block. With a register for each word, one index serves the whole block.
#define XOR_REGISTER(n) REGISTER(bit<64>, CELLS << CELL_BLOCKS_SHIFT) cell_xor##n;
EACH_WORD(XOR_REGISTER)

// By recipe entry.
REGISTER(bit<64>, CELLS << CELL_ENTRIES_SHIFT) entry_identifier;
REGISTER(bit<32>, CELLS << CELL_ENTRIES_SHIFT) entry_restore;

REGISTER(time_t, PORTS) lease_end;

#define COUNTER(size) Counter<bit<64>, bit<32>>(size, PNA_CounterType_t.PACKETS_AND_BYTES)
COUNTER(REASONS) unprotected;
COUNTER(REASONS) dropped;
COUNTER(CHANNELS + 1) members;
COUNTER(CHANNELS + 1) held;
COUNTER(CHANNELS + 1) repairs;
COUNTER(CHANNELS + 1) flushes;

#define COUNT(counter, index) counter.count((bit<32>) (index), (bit<32>) hdr.intrinsic.length)
