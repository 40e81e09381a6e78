// Registers and counters. Several controls use each, so they are global. An architecture says how
// to declare a REGISTER and a COUNTER, and how to READ the first.

// By channel.
REGISTER(bit<16>, CHANNELS + 1) channel_epoch;
REGISTER(bit<32>, CHANNELS + 1) channel_sequence;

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

REGISTER(time_t, PORTS) lease_end;

COUNTER(REASONS) unprotected;
COUNTER(REASONS) dropped;
COUNTER(CHANNELS + 1) members;
COUNTER(CHANNELS + 1) held;
COUNTER(CHANNELS + 1) repairs;
COUNTER(CHANNELS + 1) flushes;
