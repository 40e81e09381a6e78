// The coder pipe's ingress: a packet that has come round a loopback port, and the bytes that its
// next step needs. What is not parsed stays behind the headers, untouched.

// The unit that repairs are padded to. A row is eight.
header unit_t {
    bit<32> w0;
    bit<32> w1;
    bit<32> w2;
    bit<32> w3;
    bit<32> w4;
    bit<32> w5;
    bit<32> w6;
    bit<32> w7;
}

header entry_t {
    bit<32> length_crc16;
    bit<32> sealed_crc32;
    bit<32> restore;
}

#ifdef RESUBMITS
// All that a pass changes when it absorbs a row.
#define RESUMED_FIELDS op_t op; bit<8> left; index_t index; bit<32> crc32; bit<16> crc16;
header resumed_t { RESUMED_FIELDS }
// The same, for the deparser. The compiler pads the type that is resubmitted.
header resubmitted_t { RESUMED_FIELDS }
#define RESUMED_BITS 80
#define RESUMED(hdr) \
    hdr.head.op THEN hdr.head.left THEN hdr.step.index THEN hdr.step.crc32 THEN hdr.step.crc16
const ResubmitType_t RESUBMIT_TO_RESUME = 1;
#endif

struct walk_headers_t {
#ifdef RESUBMITS
    resumed_t resumed;
#endif
    head_t head;
    step_t step;
    // The front half of a row. A read-out puts either half here, as the hash is done with it first.
    unit_t front0;
    unit_t front1;
    unit_t front2;
    unit_t front3;
    // The back half, which is never emitted.
    unit_t back0;
    unit_t back1;
    unit_t back2;
    unit_t back3;
    entry_t entry;
}

#ifdef RESUBMITS
parser WalkParser(packet_in packet, inout walk_headers_t hdr, in bit<1> resubmitted) {
    state start {
        packet.extract(hdr.head);
        packet.extract(hdr.step);
        transition select(resubmitted, hdr.head.left) {
            (1, 1): after_the_last_row;
            (1, _): after_a_row;
            default: looped;
        }
    }

    state after_the_last_row { packet.advance(256 * 8); transition accept; }
    state after_a_row { packet.advance(256 * 8); transition row; }

    state looped {
#else
parser WalkParser(packet_in packet, inout walk_headers_t hdr) {
    state start {
        packet.extract(hdr.head);
        packet.extract(hdr.step);
#endif
        transition select(hdr.head.op) {
            OP_ABSORB: row;
            OP_EAT1: eat1;
            OP_EAT2: eat2;
            OP_EAT4: eat4;
            OP_EAT8: eat8;
            OP_EAT16: eat16;
            OP_EAT32: eat32;
            default: accept;
        }
    }

    state row {
        packet.extract(hdr.front0);
        packet.extract(hdr.front1);
        packet.extract(hdr.front2);
        packet.extract(hdr.front3);
        packet.extract(hdr.back0);
        packet.extract(hdr.back1);
        packet.extract(hdr.back2);
        packet.extract(hdr.back3);
        transition accept;
    }

    #define EAT_STATE(n) state eat##n { packet.advance(8 * n); transition accept; }
    EAT_STATE(1)
    EAT_STATE(2)
    EAT_STATE(4)
    EAT_STATE(8)
    EAT_STATE(16)
    EAT_STATE(32)
}

#define EMIT_WALK(packet, hdr) \
    packet.emit(hdr.head);     \
    packet.emit(hdr.step);     \
    packet.emit(hdr.front0);   \
    packet.emit(hdr.front1);   \
    packet.emit(hdr.front2);   \
    packet.emit(hdr.front3);   \
    packet.emit(hdr.entry)
