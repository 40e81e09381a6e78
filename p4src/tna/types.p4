// What the two pipes say to each other, and what a packet carries from pass to pass.

typedef PortId_t port_t;
typedef MirrorId_t session_t;
typedef bit<16> index_t;

// The clock's upper 32 bits: units of 65.536 microseconds.
typedef bit<32> time_t;
const time_t LEASE_TIME = 15259;

struct pair16_t { bit<16> low; bit<16> high; }
struct pair32_t { bit<32> low; bit<32> high; }

// The chassis config serves queue 1 first.
const QueueId_t QUEUE_HIGH = 1;
const QueueId_t QUEUE_LOW = 0;

// A cell holds one generation of one bin: six rows, and a ledger of who has joined. With more
// cells, four registers no longer fit a stage's memory.
#define CELLS 3072
#define LEDGER (ROWS * CELLS)
// A cell has 2^4 recipe entries. A bin with a larger r uses those of the cells after its own.
#define ENTRY_SHIFT 4
#define ENTRIES (CELLS << ENTRY_SHIFT)
#define SCHEDULE_ENTRIES 65536
#define LAYER_ENTRIES 1024
#define LOOPBACK_ENTRIES 32

// Finished repairs come back to the front pipe through a loopback port of its own.
const side_t SIDE_RETURN = 4;
const bit<8> SHIM_RETURN = 5;

// What a packet is, or its next step. The first byte of everything that crosses a queue.
typedef bit<8> op_t;
const op_t OP_ABSORB = 0;
const op_t OP_RECORD = 1;
const op_t OP_CLOSE = 2;
const op_t OP_RECIPE = 3;
const op_t OP_PEEK = 4;
const op_t OP_READ_BACK = 5;
const op_t OP_READ_FRONT = 6;
const op_t OP_EAT1 = 8;
const op_t OP_EAT2 = 9;
const op_t OP_EAT4 = 10;
const op_t OP_EAT8 = 11;
const op_t OP_EAT16 = 12;
const op_t OP_EAT32 = 13;
#define PASS_OPS 16
// For the coder pipe's egress.
const op_t OP_MEMBER = 16;
const op_t OP_TICK = 17;
const op_t OP_FIRE = 18;
// For the front pipe's egress, which also sees the originals of OP_MEMBER.
const op_t OP_PLAIN = 19;
const op_t OP_UNPROTECTED = 20;
const op_t OP_MIRROR = 21;
const op_t OP_SEGMENT = 22;
const op_t OP_REPAIR = 23;

const reason_t KEPT = 0xFF;
const MirrorType_t MIRROR_TO_HELPER = 1;

header head_t {
    op_t op;
    // Rows, entries or units still to do. In the front pipe, why a frame is unprotected.
    bit<8> left;
    bit<8> channel;
    // As in the repair header. In the front pipe, the bytes before the IP header.
    bit<8> layer;
    bit<16> epoch;
    // The member's; from the ledger on, the longest member's.
    bit<16> length;
    bit<32> sequence;
    // When the member passed, or the bin opened. For OP_REPAIR, when it is too late.
    time_t time;
}

// What a member or a tick does to one layer's bin.
typedef bit<8> event_t;
const event_t EVENT_NONE = 0;
const event_t EVENT_JOIN = 1;
const event_t EVENT_JOIN_AND_CLOSE = 2;
// Delayed XORs: close the bin, and be the first of its next generation.
const event_t EVENT_CLOSE_AND_JOIN = 3;
const event_t EVENT_FLUSH = 4;

header ticket_t {
    event_t event;
    // Whether the bin was open. For a flush, whether it was due as well.
    bit<8> open;
    // The bin's first cell.
    index_t bin;
    // The bin's members before this one.
    bit<16> members;
    bit<32> generation;
}
#define TICKET_BITS 80

// The ledger is a sum. Each member adds 1. Whoever closes the bin adds COMPLETE less the number of
// members, and in the high byte that number, so the order does not matter.
const bit<16> LEDGER_COMPLETE = 0x0080;
const bit<16> LEDGER_FLUSHED = 0x8000;

// With head_t this is 60 bytes, so that no port pads a packet whose rows are used up.
header step_t {
    // Names the generation. Each row and ledger keeps the tag of the last one that wrote it.
    bit<32> tag;
    // The row or ledger for this pass.
    index_t index;
    index_t cell;
    index_t entry;
    // What this pass adds to the ledger; after it, the sum.
    bit<16> ledger;

    // The bin that this member closes after its own walk, if `then_ledger` is not 0. During
    // read-out, `then_cell` is the first row to read.
    bit<32> then_tag;
    index_t then_cell;
    bit<16> then_ledger;

    bit<32> crc32;
    bit<32> restore;
    bit<16> crc16;
    // Link-layer padding behind the rows. It has to be eaten before a repair can grow.
    bit<16> trailer;
    // Whether this is the bin's oldest member.
    bit<8> oldest;
    bit<8> flags;
    // What this segment holds: XOR bytes in units of 32, and recipe entries.
    bit<16> units;
    bit<16> entries;

    // For the repair header.
    bit<16> interleave;
    bit<16> offset;
    bit<8> r;
    bit<8> count;
}

#define CLOSE_PREVIOUS(hdr)                        \
    hdr.head.op = OP_CLOSE;                        \
    hdr.head.length = 0;                           \
    hdr.step.tag = hdr.step.then_tag;              \
    hdr.step.index = hdr.step.then_cell + LEDGER;  \
    hdr.step.cell = hdr.step.then_cell;            \
    hdr.step.ledger = hdr.step.then_ledger;        \
    hdr.step.then_ledger = 0

header mirror_t {
    op_t op;
    side_t side;
}

header return_t {
    bit<8> channel;
    bit<8> flags;
    bit<32> bytes;
    time_t max_wait;
}

struct nothing_t {}
