// Puts the repair header, the cookie, UDP, IP and Ethernet in front of a segment, and a note for the
// ingress behind the return port.

control Envelope(inout outward_headers_t hdr, in time_t now, inout reason_t fate) {
    bit<16> bytes;
    bit<16> four_a_member;
    bit<16> eight_a_member;
    time_t age;
    bit<16> source_ports = 0;

    // `tag` is 0 for an untagged link, and `headers` is their length up to the UDP header's end.
    // `shard` is as the repair header has it, in the upper byte.
    action common(bit<48> source_mac, bit<48> destination_mac, bit<16> tag, bit<16> ether_type,
                  bit<32> headers, bit<16> shard, bit<16> first_port, bit<16> port,
                  bit<16> port_mask, time_t max_wait, bit<32> cookie_number, bit<64> cookie) {
        hdr.repair.channel = hdr.repair.channel | shard;
        source_ports = first_port;
        hdr.ethernet = { destination_mac, source_mac, ether_type };
        hdr.vlan = { tag, ether_type };
        hdr.ports.source = hdr.ports.source & port_mask;
        hdr.ports.destination = port;
        hdr.cookie = { COOKIE_VERSION, 0, cookie_number, cookie };
        hdr.udp = { bytes + 8, 0 };
        hdr.returned.bytes = headers;
        hdr.returned.max_wait = max_wait;
    }

    action via_ipv4(bit<48> source_mac, bit<48> destination_mac, bit<16> tag, bit<8> tos,
                    bit<32> source, bit<32> destination, bit<32> headers,
                    bit<16> shard, bit<16> first_port, bit<16> port, bit<16> port_mask,
                    time_t max_wait, bit<32> cookie_number, bit<64> cookie) {
        common(source_mac, destination_mac, tag, ETHER_IPV4, headers, shard, first_port, port,
               port_mask, max_wait, cookie_number, cookie);
        hdr.ipv4 = { 0x45, tos, bytes + 28, 0, 0x4000, 255, PROTOCOL_UDP, 0, source, destination };
    }

    action via_ipv6(bit<48> source_mac, bit<48> destination_mac, bit<16> tag,
                    bit<16> version_class, bit<64> source_high, bit<64> source_low,
                    bit<64> destination_high, bit<64> destination_low, bit<32> headers,
                    bit<16> shard, bit<16> first_port, bit<16> port, bit<16> port_mask,
                    time_t max_wait, bit<32> cookie_number, bit<64> cookie) {
        common(source_mac, destination_mac, tag, ETHER_IPV6, headers, shard, first_port, port,
               port_mask, max_wait, cookie_number, cookie);
        hdr.ipv6 = { version_class, 0, bytes + 8, PROTOCOL_UDP, 255, source_high, source_low,
                     destination_high, destination_low };
    }

    action no_route() {
        fate = DROPPED_MUTED;
    }

    table routes {
        key = { hdr.head.channel : exact @name("channel"); }
        actions = { via_ipv4; via_ipv6; @defaultonly no_route; }
        const default_action = no_route();
        size = CHANNEL_ENTRIES;
    }

    // Tofino 2 refuses a hash in an action that also has constants.
    action spread() {
        hdr.ports.setValid();
        @in_hash { hdr.ports.source = hdr.head.sequence[23:8]; }
    }

    // A stage does one addition to a field, and the compiler would merge these.
    action begin() {
        hdr.repair = { WIRE_VERSION, TYPE_REPAIR, 0, hdr.head.epoch,
                       hdr.head.layer, hdr.step.flags, hdr.head.sequence, hdr.step.r,
                       hdr.step.count, hdr.step.interleave, 0xFFFF, hdr.step.offset };
        hdr.shim = { 0, 0, ETHER_SHIM, SHIM_RETURN, SIDE_WAN };
        hdr.returned = { hdr.head.channel, hdr.step.flags, 0, 0 };
        age = now - hdr.head.time;
        bytes = hdr.step.units << 5;
        four_a_member = hdr.step.entries << 2;
        eight_a_member = hdr.step.entries << 3;
    }

    action add_parts() {
        hdr.repair.channel[7:0] = hdr.head.channel;
        bytes = bytes + (COOKIE_BYTES + 20);
        four_a_member = four_a_member + eight_a_member;
    }

    action add_recipe() {
        bytes = bytes + four_a_member;
    }

    apply {
        spread();
        begin();
        add_parts();
        add_recipe();
        // Sixteen units of the clock are near enough to a millisecond.
        if (age[31:20] == 0) {
            @in_hash { hdr.repair.age = age[19:4]; }
        }
        routes.apply();
        hdr.ports.source = hdr.ports.source | source_ports;
        hdr.returned.bytes[15:0] = hdr.returned.bytes[15:0] + bytes;
        if (hdr.vlan.tag == 0) {
            hdr.vlan.setInvalid();
        } else {
            hdr.ethernet.ether_type = ETHER_VLAN;
        }
    }
}
