// Headers and metadata of the BMv2 pipeline.

typedef bit<9> port_t;
typedef bit<32> session_t;
typedef bit<48> time_t;

#include "../shared/software/types.p4"

const bit<32> INSTANCE_CLONE = 1;

// BMv2 serves the highest number first.
const bit<3> PRIORITY_HIGH = 1;
const bit<3> PRIORITY_LOW = 0;

// BMv2 allocates this much more than a frame brought, and nothing made from it can be longer.
const bit<16> MAX_GROWTH = 512;
// Ethernet, VLAN, IPv6, UDP and repair headers.
const bit<16> MAX_HEADERS = 100;

// What a clone or a recirculated packet is.
typedef bit<8> stage_t;
const stage_t STAGE_FRAME = 0;
const stage_t STAGE_MIRROR = 1;
const stage_t STAGE_MEMBER = 2;
const stage_t STAGE_JOB = 3;
const stage_t STAGE_REPAIR = 4;

// Field lists: the metadata that survives a clone or a recirculation.
const bit<8> KEEP_MIRROR = 1;
const bit<8> KEEP_MEMBER = 2;
const bit<8> KEEP_REPAIR = 3;

// A recipe is stored in four words of sixteen entries, slot 0 lowest.
#define RECIPE_WORDS 4
typedef bit<2048> row_t;
typedef bit<1536> recipe_word_t;

header bytes16_t { bit<128> bits; }
header bytes32_t { bit<256> bits; }
header bytes64_t { bit<512> bits; }
header bytes128_t { bit<1024> bits; }
header bytes256_t { row_t bits; }

header entries1_t { bit<96> bits; }
header entries2_t { bit<192> bits; }
header entries4_t { bit<384> bits; }
header entries8_t { bit<768> bits; }
header entries16_t { recipe_word_t bits; }

// The zeros behind a tick or a carrier. They are parsed so that a repair can take their place.
header filler_t { varbit<20480> bits; }

// What a repair's header and geometry need of the channel's entry.
struct code_t {
    bit<16> channel;
    bit<16> epoch;
    bit<8> r;
    bit<8> layers;
    bit<8> flags;
    // The longest XOR that fits one segment, and the first segment's share of a longer one.
    bit<16> whole;
    bit<16> cut;
}

// One layer's part in a pass.
struct ticket_t {
    bit<16> interleave;
    cell_t cell;
    generation_t generation;
    bit<8> slot;
    // The cell that this pass may find complete. It is `cell`, unless the member closed the
    // generation before its own (delayed XORs).
    cell_t closed;
    generation_t closed_generation;
}

// The recipe entry, until the identifier completes it.
struct member_t {
    bit<16> length;
    bit<8> ttl;
    bit<8> tos;
    bit<32> sequence;
}

// A job waits for a carrier in this form.
header carrier_t {
    bit<16> length;
    bit<16> group;
    code_t code;
    ticket_t ticket0;
    ticket_t ticket1;
    ticket_t ticket2;
    ticket_t ticket3;
}

#define CARRIER_BYTES 75

struct headers_t {
    shim_t shim;
    tick_t tick;
    carrier_t carrier;
    filler_t filler;
    ethernet_t ethernet;
    vlan_t vlan;

    // Zeros that bring a member to a whole number of rows.
    bytes128_t pad128;
    bytes64_t pad64;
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

    // An XOR starts with part of a row.
    bytes128_t part128;
    bytes64_t part64;
    bytes32_t part32;
    bytes256_t row5;
    bytes256_t row4;
    bytes256_t row3;
    bytes256_t row2;
    bytes256_t row1;
    bytes256_t row0;

    // So does a recipe with part of a word.
    entries8_t entries8;
    entries4_t entries4;
    entries2_t entries2;
    entries1_t entries1;
    entries16_t word3;
    entries16_t word2;
    entries16_t word1;
    entries16_t word0;
}

// What a layer needs of the channel's entry before the clone.
struct layer_t {
    // How far the phase moves before each bin, modulo r. A round starts from its own number.
    bit<8> stride;
    // The age in microseconds at which a bin is flushed.
    bit<32> due;
}

struct metadata_t {
    @field_list(KEEP_MIRROR, KEEP_MEMBER, KEEP_REPAIR) stage_t stage;
    @field_list(KEEP_MIRROR) side_t mirrored_side;

    @field_list(KEEP_MEMBER, KEEP_REPAIR) port_t wan_port;
    @field_list(KEEP_MEMBER) port_t helper_port;
    @field_list(KEEP_MEMBER, KEEP_REPAIR) code_t code;
    @field_list(KEEP_MEMBER) member_t member;
    @field_list(KEEP_MEMBER) ticket_t ticket0;
    @field_list(KEEP_MEMBER) ticket_t ticket1;
    @field_list(KEEP_MEMBER) ticket_t ticket2;
    @field_list(KEEP_MEMBER) ticket_t ticket3;
    // How long a frame this packet can become.
    @field_list(KEEP_MEMBER) bit<16> room;
    @field_list(KEEP_MEMBER) bit<8> rows;
    // How many microseconds a repair may wait in its queue.
    @field_list(KEEP_REPAIR) bit<32> max_wait;

    frame_t frame;
    port_t lan_port;
    reason_t reason;
    bit<16> max_length;
    bit<32> credit_cap;
    layer_t layer0;
    layer_t layer1;
    layer_t layer2;
    layer_t layer3;

    // The multicast group that makes one copy per segment: two bits a layer.
    bit<16> group;
    // The room that the longest of those segments needs.
    bit<16> needed;
    // What follows the UDP header of a segment.
    bit<16> bytes;

    // Scratch.
    row_t row;
    recipe_word_t word;
}

// For shared/software: a frame's channel, and a segment's channel, length and longest wait.
#define CHANNEL meta.code.channel
#define ROUTE meta.code.channel
#define PAYLOAD meta.bytes
#define MAX_WAIT meta.max_wait
