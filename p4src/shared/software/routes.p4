// Puts Ethernet, IP, UDP and the cookie in front of a segment. Without a route, none is valid.
// The IPv4 checksum is left to the architecture.

control Routes(inout headers_t hdr, inout metadata_t meta) {
    // `tag` is 0 for an untagged link.
    action link(bit<48> source_mac, bit<48> destination_mac, bit<16> tag, bit<16> ether_type) {
        hdr.ethernet = { destination_mac, source_mac, ether_type };
        hdr.vlan = { tag, ether_type };
    }

    // `shard` is as the repair header has it, in the upper byte.
    action udp(bit<16> shard, bit<16> first_port, bit<16> port, bit<16> port_mask,
               bit<32> max_wait, bit<32> cookie_number, bit<64> cookie) {
        hdr.repair.channel = hdr.repair.channel | shard;
        hdr.ports = { first_port | (bit<16>) (hdr.repair.sequence >> 8) & port_mask, port };
        hdr.cookie = { COOKIE_VERSION, 0, cookie_number, cookie };
        hdr.udp = { 8 + PAYLOAD, 0 };
        MAX_WAIT = max_wait;
    }

    action via_ipv4(bit<48> source_mac, bit<48> destination_mac, bit<16> tag, bit<8> tos,
                    bit<32> source, bit<32> destination,
                    bit<16> shard, bit<16> first_port, bit<16> port, bit<16> port_mask,
                    bit<32> max_wait, bit<32> cookie_number, bit<64> cookie) {
        link(source_mac, destination_mac, tag, ETHER_IPV4);
        hdr.ipv4 = { 0x45, tos, 28 + PAYLOAD, 0, 0x4000, 255, PROTOCOL_UDP, 0,
                     source, destination };
        udp(shard, first_port, port, port_mask, max_wait, cookie_number, cookie);
    }

    action via_ipv6(bit<48> source_mac, bit<48> destination_mac, bit<16> tag,
                    bit<16> version_class, bit<64> source_high, bit<64> source_low,
                    bit<64> destination_high, bit<64> destination_low,
                    bit<16> shard, bit<16> first_port, bit<16> port, bit<16> port_mask,
                    bit<32> max_wait, bit<32> cookie_number, bit<64> cookie) {
        link(source_mac, destination_mac, tag, ETHER_IPV6);
        hdr.ipv6 = { version_class, 0, 8 + PAYLOAD, PROTOCOL_UDP, 255, source_high, source_low,
                     destination_high, destination_low };
        udp(shard, first_port, port, port_mask, max_wait, cookie_number, cookie);
    }

    table routes {
        key = { ROUTE : exact @name("channel"); }
        actions = { via_ipv4; via_ipv6; @defaultonly NoAction; }
        const default_action = NoAction();
        size = CHANNEL_ENTRIES;
    }

    apply {
        if (routes.apply().hit) {
            if (hdr.vlan.tag == 0) {
                hdr.vlan.setInvalid();
            } else {
                hdr.ethernet.ether_type = ETHER_VLAN;
            }
        }
    }
}
