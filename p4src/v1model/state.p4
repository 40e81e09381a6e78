// Registers and counters. Ingress and egress both use them, so they are global.
//
// Most of BMv2's time goes into clearing variables, for every packet and every copy, and the
// compiler makes a new one for each expression that is passed to a register. So controls are
// instantiated once and applied to each layer, indices are worked out in actions, which the compiler
// leaves alone, and values are changed in place before they are written.

// By channel.
register<bit<16>>(CHANNELS + 1) channel_epoch;
register<bit<32>>(CHANNELS + 1) channel_sequence;
// Bytes, in two's complement.
register<bit<32>>(CHANNELS + 1) channel_credit;

// By layer: where its next member goes.
register<bit<16>>(CHANNELS * LAYERS) layer_bin;
register<bit<8>>(CHANNELS * LAYERS) layer_round;
register<bit<8>>(CHANNELS * LAYERS) layer_phase;

// By bin. What an earlier epoch left is ignored. No channel has epoch 0.
register<bit<16>>(CHANNELS * LAYERS * MAX_INTERLEAVE) bin_epoch;
register<bit<16>>(CHANNELS * LAYERS * MAX_INTERLEAVE) bin_bank;

// By cell.
register<generation_t>(CELLS) cell_generation;
register<time_t>(CELLS) cell_opened;
register<bit<32>>(CELLS) cell_newest;
register<bit<8>>(CELLS) cell_members;
// Members whose clones have not come round yet, plus OPEN until the bin closes.
register<bit<8>>(CELLS) cell_awaited;
register<bit<8>>(CELLS) cell_flags;
register<bit<16>>(CELLS) cell_length;
register<row_t>(CELLS * ROWS) cell_xor;
register<recipe_word_t>(CELLS * RECIPE_WORDS) cell_recipe;

const bit<8> OPEN = 0x80;
// In `cell_flags`, beside the wire format's: the cell has a repair that nothing has claimed yet.
const bit<8> FLAG_UNFIRED = 0x80;

register<time_t>(512) lease_end;

counter(REASONS, CounterType.packets_and_bytes) unprotected;
counter(REASONS, CounterType.packets_and_bytes) dropped;
counter(CHANNELS + 1, CounterType.packets_and_bytes) members;
counter(CHANNELS + 1, CounterType.packets_and_bytes) held;
counter(CHANNELS + 1, CounterType.packets_and_bytes) repairs;
counter(CHANNELS + 1, CounterType.packets_and_bytes) flushes;
