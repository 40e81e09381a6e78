// Headers and metadata of the DPDK pipeline. No field is wider than 64 bits, no header longer than
// 255 bytes, and there are at most 64 headers.

typedef bit<16> port_t;
typedef bit<16> session_t;
typedef bit<64> time_t;

#include "../shared/software/types.p4"

// The switch's other ports, as targets/dpdk/README.md lists them.
const port_t EXPIRED_PORT = 509;
// Unlike `drop_packet`, this still makes the copy.
const port_t DISCARD_PORT = 511;

const bit<8> PRIORITY_HIGH = 1;
const bit<8> PRIORITY_LOW = 0;

// DPDK has no clock, no packet length and no queues, and PNA's `send_to_port` and `mirror_packet`
// take no computed argument. So the switch puts this in front of every frame, and reads it back.
header intrinsic_t {
    time_t now;
    // Where the frame came from, and then where it goes.
    port_t port;
    // Of what follows. On the way out, the frame behind the note is cut to it.
    bit<16> length;
    // The rest arrives as zero.
    // Microseconds in the queue, after which the frame comes back on EXPIRED_PORT. 0 is for ever.
    bit<32> max_wait;
    // The clone session that gets a copy, unless it is 0.
    session_t session;
    bit<8> priority;
    // So many bytes behind this header are a note, which only the copy keeps.
    bit<8> note;
    // What a recirculated packet is to do next. The switch ignores it.
    bit<32> step;
}

const bit<32> STEP_ARRIVED = 0;
const bit<32> STEP_ABSORB = 1;
const bit<32> STEP_READ_OUT = 2;

// A narrow layer uses only so many cells. That outlasts the clones of the switch's longest burst,
// and keeps a channel's cells in the CPU's cache.
#define BUSY_CELLS 64

// Members and XORs are walked in blocks, numbered from their end. Twelve hold 1500 bytes.
#define BLOCK_BYTES 128
#define BLOCK_SHIFT 7
// A cell has room for 16 blocks and 64 recipe entries.
#define CELL_BLOCKS_SHIFT 4
#define CELL_ENTRIES_SHIFT 6

// Repeats a statement or a declaration for each word of a block.
#define EACH_WORD(DO)                                 \
    DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7)   \
    DO(8) DO(9) DO(10) DO(11) DO(12) DO(13) DO(14) DO(15)

#define WORD_FIELD(n) bit<64> word##n;
header block_t { EACH_WORD(WORD_FIELD) }

header bytes16_t { bit<64> word0; bit<64> word1; }
header bytes32_t { bit<64> word0; bit<64> word1; bit<64> word2; bit<64> word3; }

header entry_t {
    bit<64> identifier;
    bit<32> restore;
}

// What follows the shim's Ethernet header.
header shim_rest_t {
    bit<8> kind;
    side_t side;
}

// Metadata does not survive a mirror or a recirculation, so a clone carries its state in these.
header walk_t {
    // From the channel's entry.
    bit<16> channel;
    bit<16> epoch;
    bit<8> r;
    bit<8> layers;
    bit<8> flags;
    // The segments that are still to be built: two bits a layer. 0 in a member's clone.
    bit<8> due;
    // The longest XOR that fits one segment, and the first segment's share of a longer one.
    bit<16> whole;
    bit<16> cut;
    port_t wan_port;

    // The member's recipe entry, as far as it is known.
    bit<16> length;
    bit<32> sequence;
    bit<32> restore;
    // Its CRCs, in the form that is XORed into the first word of the next block.
    bit<64> start16;
    bit<64> start32;

    // The blocks that are left to absorb, or the index of the next one to read out.
    bit<32> block;

    // The segment that is being read out, and what is left of it.
    bit<32> next_entry;
    bit<16> bytes;
    bit<8> entries;
    bit<8> layer;
    bit<16> interleave;
    bit<16> offset;
    bit<16> payload;
    cell_t cell;
}

// One layer's part in a walk.
header ticket_t {
    cell_t cell;
    // The cell that this walk may find complete. It is `cell`, unless the member closed the
    // generation before its own (delayed XORs).
    cell_t closed;
    generation_t generation;
    generation_t closed_generation;
    bit<16> interleave;
    bit<8> slot;
    // Indices of the cell's blocks: the one that was absorbed last, and the first that the cell
    // lacked before this member.
    bit<32> block;
    bit<32> empty;
}

const bit<8> WALK_BYTES = walk_t.minSizeInBytes() + LAYERS * ticket_t.minSizeInBytes();

struct headers_t {
    intrinsic_t intrinsic;
    walk_t walk;
    ticket_t ticket0;
    ticket_t ticket1;
    ticket_t ticket2;
    ticket_t ticket3;
    shim_t shim;

    ethernet_t ethernet;
    shim_rest_t shim_rest;
    tick_t tick;
    vlan_t vlan;

    // Zeros that bring a member to a whole number of blocks.
    bytes32_t pad64a;
    bytes32_t pad64b;
    bytes32_t pad32;
    bytes16_t pad16;
    bytes8_t pad8;
    bytes4_t pad4;
    bytes2_t pad2;
    bytes1_t pad1;

    ipv4_t ipv4;
    ipv6_t ipv6;
    ports_t ports;
    udp_rest_t udp;
    cookie_t cookie;
    repair_t repair;

    // An XOR starts with up to three quarters of a block.
    bytes32_t quarter1;
    bytes32_t quarter2;
    bytes32_t quarter3;
    // What one pass takes off the front of a member, or adds to the front of a segment.
    block_t block0;
    block_t block1;
    block_t block2;
    block_t block3;
    entry_t entry0;
    entry_t entry1;
    entry_t entry2;
    entry_t entry3;
    entry_t entry4;
    entry_t entry5;
    entry_t entry6;
    entry_t entry7;
}

// DPDK does not clear this between packets.
struct metadata_t {
    frame_t frame;
    // The bytes of the frame that the parser has not taken.
    bit<16> unparsed;
    port_t lan_port;
    port_t wan_port;
    port_t helper_port;
    port_t egress_port;

    reason_t reason;
    bit<16> channel;
    bit<16> length;
    bit<16> max_length;
    bit<32> credit_cap;
    // By layer: how far the phase moves before each bin, modulo r,
    bit<8> stride0;
    bit<8> stride1;
    bit<8> stride2;
    bit<8> stride3;
    // and the age in microseconds at which a bin is flushed.
    bit<32> due0;
    bit<32> due1;
    bit<32> due2;
    bit<32> due3;
}

// For shared/software: a frame's channel, and a segment's channel, length and longest wait.
#define CHANNEL meta.channel
#define ROUTE hdr.walk.channel
#define PAYLOAD hdr.walk.payload
#define MAX_WAIT hdr.intrinsic.max_wait
