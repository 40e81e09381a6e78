// The registers and counters of the BMv2 pipeline.
//
// Most of BMv2's time goes into clearing variables, for every packet and every copy, and the
// compiler makes a new one for each expression that is passed to a register. So controls are
// instantiated once and applied to each layer, indices are worked out in actions, which the compiler
// leaves alone, and values are changed in place before they are written.

#define REGISTER(type, size) register<type>(size)
#define READ(register, value, index) register.read(value, index)
#define COUNTER(size) counter(size, CounterType.packets_and_bytes)
#include "../shared/software/state.p4"

// Bytes, in two's complement.
register<bit<32>>(CHANNELS + 1) channel_credit;

register<row_t>(CELLS * ROWS) cell_xor;
register<recipe_word_t>(CELLS * RECIPE_WORDS) cell_recipe;
