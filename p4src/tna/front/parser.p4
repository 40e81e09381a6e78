// The front pipe's ingress: frames from the LAN, the WAN, the helper and the return port.

struct headers_t {
    head_t head;
    ticket_t ticket0;
    ticket_t ticket1;
    ticket_t ticket2;
    ticket_t ticket3;
    shim_t new_shim;
    shim_t shim;
    tick_t tick;
    return_t returned;
    ethernet_t ethernet;
    vlan_t vlan;
    ipv4_t ipv4;
    ipv6_t ipv6;
}

struct layer_t {
    bit<16> position;
    bit<16> last_position;
    // The age at which a bin is due. Then, for a member, now; for a tick, now less that age.
    time_t moment;
}

// The channel's entry.
struct code_t {
    reason_t reason;
    // Zero if the packet is too long.
    bit<16> room;
    bit<32> owner;
    bit<32> width;
    bit<16> first_group;
    bit<32> credit_cap;
    bit<32> half_cap;
}

struct front_t {
    frame_t frame;
    op_t mirror_op;
    session_t session;
    port_t lan_port;
    port_t wan_port;
    port_t helper_port;
    bit<16> last_lane;
    code_t code;
    layer_t layer0;
    layer_t layer1;
    layer_t layer2;
    layer_t layer3;
    // What a tick earns or a segment costs.
    bit<32> bytes;
}

parser FrontParser(packet_in packet, inout headers_t hdr, inout front_t meta) {
    state start {
        shim_t ahead = packet.lookahead<shim_t>();
        transition select(ahead.ether_type, ahead.kind) {
            (ETHER_SHIM, SHIM_TICK): tick;
            (ETHER_SHIM, SHIM_RETURN): returned;
            (ETHER_SHIM, _): shim;
            default: ethernet;
        }
    }

    state ethernet {
        packet.extract(hdr.ethernet);
        transition select(hdr.ethernet.ether_type) {
            ETHER_VLAN: vlan;
            ETHER_IPV4: ipv4;
            ETHER_IPV6: ipv6;
            default: accept;
        }
    }

    state vlan {
        packet.extract(hdr.vlan);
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
        ports_t found = packet.lookahead<ports_t>();
        meta.frame.source_port = found.source;
        meta.frame.destination_port = found.destination;
        transition accept;
    }

    // On the LAN or the WAN these mean nothing, and are emitted again.
    state shim {
        packet.extract(hdr.shim);
        transition accept;
    }

    state tick {
        packet.extract(hdr.shim);
        packet.extract(hdr.tick);
        transition accept;
    }

    state returned {
        packet.extract(hdr.shim);
        packet.extract(hdr.returned);
        transition accept;
    }
}
