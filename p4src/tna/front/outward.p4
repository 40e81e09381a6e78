// What the front pipe's egress parses and emits.

struct outward_headers_t {
    head_t head;
    step_t step;
    mirror_t mirror;
    shim_t shim;
    return_t returned;
    ethernet_t ethernet;
    vlan_t vlan;
    ipv4_t ipv4;
    ipv6_t ipv6;
    ports_t ports;
    udp_rest_t udp;
    cookie_t cookie;
    repair_t repair;
}

parser OutwardParser(packet_in packet, inout outward_headers_t hdr) {
    state start {
        transition select(packet.lookahead<op_t>()) {
            OP_MIRROR: mirror;
            OP_MEMBER: member;
            OP_SEGMENT: segment;
            default: other;
        }
    }

    state mirror { packet.extract(hdr.mirror); transition accept; }
    state member { packet.extract(hdr.head); packet.advance(LAYERS * TICKET_BITS); transition accept; }
    state segment { packet.extract(hdr.head); packet.extract(hdr.step); transition accept; }
    state other { packet.extract(hdr.head); transition accept; }
}

#define EMIT_OUTWARD(packet, hdr) \
    packet.emit(hdr.shim);        \
    packet.emit(hdr.returned);    \
    packet.emit(hdr.ethernet);    \
    packet.emit(hdr.vlan);        \
    packet.emit(hdr.ipv4);        \
    packet.emit(hdr.ipv6);        \
    packet.emit(hdr.ports);       \
    packet.emit(hdr.udp);         \
    packet.emit(hdr.cookie);      \
    packet.emit(hdr.repair)
