// A frame that ends early stops the parser. What was extracted is emitted again, so the frame
// still passes unchanged.

parser EdgeParser(packet_in packet, out headers_t hdr, inout metadata_t meta,
                  inout standard_metadata_t standard) {
    state start {
        // BMv2 parses a clone with another packet's metadata, but for the port. Only recirculated
        // packets come from port 0.
        transition select(standard.ingress_port, meta.stage) {
            (0, STAGE_MEMBER): member;
            (0, STAGE_REPAIR): accept;
            default: frame;
        }
    }

    state frame {
        transition select(packet.lookahead<bit<112>>()[15:0]) {
            ETHER_SHIM: shim;
            default: ethernet;
        }
    }

    state ethernet {
        packet.extract(hdr.ethernet);
        meta.frame.ether_type = hdr.ethernet.ether_type;
        transition select(hdr.ethernet.ether_type) {
            ETHER_VLAN: vlan;
            ETHER_IPV4: ipv4;
            ETHER_IPV6: ipv6;
            default: accept;
        }
    }

    state vlan {
        packet.extract(hdr.vlan);
        meta.frame.ether_type = hdr.vlan.ether_type;
        transition select(hdr.vlan.ether_type) {
            ETHER_IPV4: ipv4;
            ETHER_IPV6: ipv6;
            default: accept;
        }
    }

    state ipv4 {
        packet.extract(hdr.ipv4);
        meta.frame.protocol = hdr.ipv4.protocol;
        transition select(hdr.ipv4.version_ihl, hdr.ipv4.fragment, hdr.ipv4.protocol) {
            (0x45, 0 &&& 0x1FFF, PROTOCOL_TCP): ports;
            (0x45, 0 &&& 0x1FFF, PROTOCOL_UDP): ports;
            (0x45, 0 &&& 0x1FFF, PROTOCOL_SCTP): ports;
            default: accept;
        }
    }

    state ipv6 {
        packet.extract(hdr.ipv6);
        meta.frame.protocol = hdr.ipv6.next_header;
        transition select(hdr.ipv6.next_header) {
            PROTOCOL_TCP: ports;
            PROTOCOL_UDP: ports;
            PROTOCOL_SCTP: ports;
            PROTOCOL_ICMPV6: ports;
            default: accept;
        }
    }

    state ports {
        packet.extract(hdr.ports);
        meta.frame.source_port = hdr.ports.source;
        meta.frame.destination_port = hdr.ports.destination;
        transition accept;
    }

    state shim {
        packet.extract(hdr.shim);
        transition select(hdr.shim.kind) {
            SHIM_TICK: tick;
            SHIM_CARRIER: carrier;
            default: accept;
        }
    }

    state tick {
        packet.extract(hdr.tick);
        packet.extract(hdr.filler, (standard.packet_length - SHIM_BYTES - TICK_BYTES) << 3);
        transition accept;
    }

    state carrier {
        packet.extract(hdr.carrier);
        packet.extract(hdr.filler, (standard.packet_length - SHIM_BYTES - CARRIER_BYTES) << 3);
        transition accept;
    }

    state member {
        transition select(meta.rows) {
            1: row0;
            2: row1;
            3: row2;
            4: row3;
            5: row4;
            default: row5;
        }
    }

    state row5 { packet.extract(hdr.row5); transition row4; }
    state row4 { packet.extract(hdr.row4); transition row3; }
    state row3 { packet.extract(hdr.row3); transition row2; }
    state row2 { packet.extract(hdr.row2); transition row1; }
    state row1 { packet.extract(hdr.row1); transition row0; }

    state row0 {
        packet.extract(hdr.row0);
        // What is left is the link layer's padding.
        packet.advance((standard.packet_length - ((bit<32>) meta.rows << 8)) << 3);
        transition accept;
    }
}

control VerifyChecksums(inout headers_t hdr, inout metadata_t meta) {
    apply {}
}

// Only a repair's own header is summed. An original keeps its checksum, right or wrong.
control ComputeChecksums(inout headers_t hdr, inout metadata_t meta) {
    apply {
        update_checksum(hdr.repair.isValid() && hdr.ipv4.isValid(), { IPV4_SUMMED(hdr.ipv4) },
                        hdr.ipv4.checksum, HashAlgorithm.csum16);
    }
}

control EdgeDeparser(packet_out packet, in headers_t hdr) {
    apply {
        packet.emit(hdr);
    }
}
