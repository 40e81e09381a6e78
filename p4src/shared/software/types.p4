// What the two software switches, BMv2 and DPDK, have in common. Each names `port_t`, `session_t`
// and `time_t`, in microseconds, before this.

// It has no interface: what is sent there comes back to the parser.
const port_t RECIRCULATION_PORT = 508;
const session_t RECIRCULATION_SESSION = 1;
#define PORTS 512

const time_t LEASE_MICROSECONDS = 1000000;

// A cell holds one generation of one bin. Every layer of every channel has 256 of its own, so each
// bin has at least two: one fills while the other is read out.
typedef bit<32> cell_t;
typedef bit<16> generation_t;
#define LAYER_CELLS (2 * MAX_INTERLEAVE)
#define CELLS (CHANNELS * LAYERS * LAYER_CELLS)
const cell_t NO_CELL = CELLS;
// DPDK cannot multiply, but the compiler turns these powers of two into shifts.
#define LAYER_INDEX(code, layer) (((bit<32>) code.channel - 1) * LAYERS + layer)

header bytes1_t { bit<8> bits; }
header bytes2_t { bit<16> bits; }
header bytes4_t { bit<32> bits; }
header bytes8_t { bit<64> bits; }
