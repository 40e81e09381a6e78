// What the coder pipe's egress parses and emits. A packet comes this way twice at most: as a fresh
// clone, and when it fires a bin. All other passes skip egress.

// The start of an IP header, as far as routers change it.
header ipv4_start_t {
    bit<8> version_ihl;
    bit<8> tos;
    bit<48> unchanged;
    bit<8> ttl;
    bit<8> protocol;
    bit<16> checksum;
}

header ipv6_start_t {
    bit<4> version;
    bit<8> traffic_class;
    bit<4> flow;
    bit<40> unchanged;
    bit<8> hop_limit;
}

header zeros1_t { bit<8> bits; }
header zeros2_t { bit<16> bits; }
header zeros4_t { bit<32> bits; }
header zeros8_t { bit<64> bits; }
header zeros16_t { bit<128> bits; }
header zeros32_t { bit<256> bits; }
header zeros64_t { bit<512> bits; }
header zeros128_t { bit<1024> bits; }

struct inward_headers_t {
    head_t head;
    ticket_t ticket;
    step_t step;
    zeros128_t pad128;
    zeros64_t pad64;
    zeros32_t pad32;
    zeros16_t pad16;
    zeros8_t pad8;
    zeros4_t pad4;
    zeros2_t pad2;
    zeros1_t pad1;
    ipv4_start_t ipv4;
    ipv6_start_t ipv6;
}

// `copy` is the layer, for a clone.
parser InwardParser(packet_in packet, inout inward_headers_t hdr, in bit<16> copy) {
    state start {
        packet.extract(hdr.head);
        transition select(hdr.head.op, copy[7:0]) {
            (OP_FIRE, _): fire;
            (_, 0): ticket0;
            (_, 1): ticket1;
            (_, 2): ticket2;
            default: ticket3;
        }
    }

    state fire {
        packet.extract(hdr.step);
        transition accept;
    }

    #define TICKET_STATE(n)                                  \
        state ticket##n {                                    \
            packet.advance(n * TICKET_BITS);                 \
            packet.extract(hdr.ticket);                      \
            packet.advance((LAYERS - 1 - n) * TICKET_BITS);  \
            transition link;                                 \
        }
    TICKET_STATE(0)
    TICKET_STATE(1)
    TICKET_STATE(2)
    TICKET_STATE(3)

    state link {
        transition select(hdr.head.layer) {
            14: untagged;
            18: tagged;
            default: accept;
        }
    }

    state untagged { packet.advance(14 * 8); transition network; }
    state tagged { packet.advance(18 * 8); transition network; }

    state network {
        transition select(packet.lookahead<bit<8>>()) {
            0x40 &&& 0xF0: ipv4;
            default: ipv6;
        }
    }

    state ipv4 { packet.extract(hdr.ipv4); transition accept; }
    state ipv6 { packet.extract(hdr.ipv6); transition accept; }
}

#define EMIT_INWARD(packet, hdr) \
    packet.emit(hdr.head);       \
    packet.emit(hdr.step);       \
    packet.emit(hdr.pad128);     \
    packet.emit(hdr.pad64);      \
    packet.emit(hdr.pad32);      \
    packet.emit(hdr.pad16);      \
    packet.emit(hdr.pad8);       \
    packet.emit(hdr.pad4);       \
    packet.emit(hdr.pad2);       \
    packet.emit(hdr.pad1);       \
    packet.emit(hdr.ipv4);       \
    packet.emit(hdr.ipv6)
