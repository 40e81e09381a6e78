// DPDK extracts past the end of a frame without complaint, so the parser counts bytes itself. It
// stops in front of a header that is cut short, and the frame passes unchanged.

#define IF_THERE_ARE(bytes, next) \
    transition select(meta.unparsed < bytes) { true: accept; default: next; }

#define TAKE(header, bytes)       \
    packet.extract(header);       \
    meta.unparsed = meta.unparsed - bytes

#define TAKE_WALK                 \
    packet.extract(hdr.walk);     \
    packet.extract(hdr.ticket0);  \
    packet.extract(hdr.ticket1);  \
    packet.extract(hdr.ticket2);  \
    packet.extract(hdr.ticket3)

parser EdgeParser(packet_in packet, out headers_t hdr, inout metadata_t meta,
                  in pna_main_parser_input_metadata_t istd) {
    state start {
        packet.extract(hdr.intrinsic);
        transition select(hdr.intrinsic.step) {
            STEP_ARRIVED: arrived;
            STEP_ABSORB: block0;
            default: segment;
        }
    }

    state arrived {
        meta.unparsed = hdr.intrinsic.length;
        transition select(hdr.intrinsic.port) {
            RECIRCULATION_PORT: clone;
            default: frame;
        }
    }

    state clone {
        TAKE_WALK;
        meta.unparsed = meta.unparsed - (bit<16>) WALK_BYTES;
        transition select(hdr.walk.due) {
            0: frame;
            default: accept;
        }
    }

    state frame {
        meta.frame.ether_type = 0;
        meta.frame.protocol = 0;
        meta.frame.source_port = 0;
        meta.frame.destination_port = 0;
        IF_THERE_ARE(14, ethernet)
    }

    state ethernet {
        TAKE(hdr.ethernet, 14);
        meta.frame.ether_type = hdr.ethernet.ether_type;
        transition select(hdr.ethernet.ether_type) {
            ETHER_IPV4: before_ipv4;
            ETHER_IPV6: before_ipv6;
            ETHER_VLAN: before_vlan;
            ETHER_SHIM: before_shim;
            default: accept;
        }
    }

    state before_vlan { IF_THERE_ARE(4, vlan) }

    state vlan {
        TAKE(hdr.vlan, 4);
        meta.frame.ether_type = hdr.vlan.ether_type;
        transition select(hdr.vlan.ether_type) {
            ETHER_IPV4: before_ipv4;
            ETHER_IPV6: before_ipv6;
            default: accept;
        }
    }

    state before_ipv4 { IF_THERE_ARE(20, ipv4) }

    state ipv4 {
        TAKE(hdr.ipv4, 20);
        meta.frame.protocol = hdr.ipv4.protocol;
        transition select(hdr.ipv4.version_ihl, hdr.ipv4.fragment & 0x1FFF) {
            (0x45, 0): transport;
            default: accept;
        }
    }

    state before_ipv6 { IF_THERE_ARE(40, ipv6) }

    state ipv6 {
        TAKE(hdr.ipv6, 40);
        meta.frame.protocol = hdr.ipv6.next_header;
        transition select(hdr.ipv6.next_header) {
            PROTOCOL_ICMPV6: before_ports;
            default: transport;
        }
    }

    state transport {
        transition select(meta.frame.protocol) {
            PROTOCOL_TCP: before_ports;
            PROTOCOL_UDP: before_ports;
            PROTOCOL_SCTP: before_ports;
            default: accept;
        }
    }

    state before_ports { IF_THERE_ARE(4, ports) }

    state ports {
        packet.extract(hdr.ports);
        meta.frame.source_port = hdr.ports.source;
        meta.frame.destination_port = hdr.ports.destination;
        transition accept;
    }

    state before_shim { IF_THERE_ARE(2, shim) }

    state shim {
        TAKE(hdr.shim_rest, 2);
        transition select(hdr.shim_rest.kind) {
            SHIM_TICK: before_tick;
            default: accept;
        }
    }

    state before_tick { IF_THERE_ARE(TICK_BYTES, tick) }

    state tick {
        packet.extract(hdr.tick);
        transition accept;
    }

    state block0 {
        TAKE_WALK;
        packet.extract(hdr.block0);
        transition select(hdr.walk.block) { 1: accept; default: block1; }
    }

    state block1 {
        packet.extract(hdr.block1);
        transition select(hdr.walk.block) { 2: accept; default: block2; }
    }

    state block2 {
        packet.extract(hdr.block2);
        transition select(hdr.walk.block) { 3: accept; default: block3; }
    }

    state block3 {
        packet.extract(hdr.block3);
        transition accept;
    }

    state segment {
        TAKE_WALK;
        transition accept;
    }
}

control EdgePreControl(in headers_t hdr, inout metadata_t meta, in pna_pre_input_metadata_t istd,
                       inout pna_pre_output_metadata_t ostd) {
    apply {}
}

// An invalid header costs an instruction too, so those of other steps are skipped together.
control EdgeDeparser(packet_out packet, in headers_t hdr, in metadata_t meta,
                     in pna_main_output_metadata_t ostd) {
    apply {
        packet.emit(hdr.intrinsic);
        packet.emit(hdr.walk);
        packet.emit(hdr.ticket0);
        packet.emit(hdr.ticket1);
        packet.emit(hdr.ticket2);
        packet.emit(hdr.ticket3);
        packet.emit(hdr.shim);
        packet.emit(hdr.ethernet);
        packet.emit(hdr.shim_rest);
        packet.emit(hdr.tick);
        packet.emit(hdr.vlan);
        if (hdr.intrinsic.step == STEP_ABSORB) {
            packet.emit(hdr.pad64a);
            packet.emit(hdr.pad64b);
            packet.emit(hdr.pad32);
            packet.emit(hdr.pad16);
            packet.emit(hdr.pad8);
            packet.emit(hdr.pad4);
            packet.emit(hdr.pad2);
            packet.emit(hdr.pad1);
        }
        packet.emit(hdr.ipv4);
        packet.emit(hdr.ipv6);
        packet.emit(hdr.ports);
        if (hdr.intrinsic.step == STEP_READ_OUT) {
            packet.emit(hdr.udp);
            packet.emit(hdr.cookie);
            packet.emit(hdr.repair);
            packet.emit(hdr.quarter1);
            packet.emit(hdr.quarter2);
            packet.emit(hdr.quarter3);
            packet.emit(hdr.block0);
            packet.emit(hdr.block1);
            packet.emit(hdr.block2);
            packet.emit(hdr.block3);
            packet.emit(hdr.entry0);
            packet.emit(hdr.entry1);
            packet.emit(hdr.entry2);
            packet.emit(hdr.entry3);
            packet.emit(hdr.entry4);
            packet.emit(hdr.entry5);
            packet.emit(hdr.entry6);
            packet.emit(hdr.entry7);
        }
    }
}
