// Finds the channel, and decides what the packet is to it.
//
// The entries of `schedule` and `layers` are keyed by epoch, and go in before the entry here. So a
// change of code still takes effect with one write, between two packets.

control Channels(inout headers_t hdr, inout front_t meta) {
    // `owner` is the channel and epoch in one word.
    action protect(bit<16> epoch, bit<32> owner, bit<16> too_long, bit<32> width,
                   bit<16> first_group, bit<32> credit_cap, bit<32> half_cap,
                   bit<16> last_position0, time_t due0, bit<16> last_position1, time_t due1,
                   bit<16> last_position2, time_t due2, bit<16> last_position3, time_t due3) {
        hdr.head.epoch = epoch;
        meta.code = { PROTECTED, too_long |-| hdr.head.length, owner, width, first_group,
                      credit_cap, half_cap };
        meta.layer0.last_position = last_position0;
        meta.layer1.last_position = last_position1;
        meta.layer2.last_position = last_position2;
        meta.layer3.last_position = last_position3;
        meta.layer0.moment = due0;
        meta.layer1.moment = due1;
        meta.layer2.moment = due2;
        meta.layer3.moment = due3;
    }

    // The peer is silent, or there is no way to it yet.
    action hold() {
        meta.code.reason = UNPROTECTED_HELD;
    }

    action no_channel() {
        meta.code.reason = UNPROTECTED_NO_CHANNEL;
    }

    table channels {
        key = { hdr.head.channel : exact @name("channel"); }
        actions = { protect; hold; no_channel; }
        const default_action = no_channel();
        size = CHANNEL_ENTRIES;
    }

    action add_tickets() {
        hdr.ticket0 = { EVENT_NONE, 0, 0, 0, 0 };
        hdr.ticket1 = { EVENT_NONE, 0, 0, 0, 0 };
        hdr.ticket2 = { EVENT_NONE, 0, 0, 0, 0 };
        hdr.ticket3 = { EVENT_NONE, 0, 0, 0, 0 };
    }

    action member() {
        hdr.head.op = OP_MEMBER;
        add_tickets();
        meta.layer0.moment = hdr.head.time;
        meta.layer1.moment = hdr.head.time;
        meta.layer2.moment = hdr.head.time;
        meta.layer3.moment = hdr.head.time;
    }

    action tick() {
        hdr.head.op = OP_TICK;
        hdr.head.layer = SHIM_BYTES + TICK_BYTES;
        add_tickets();
        meta.bytes = hdr.tick.credit;
        meta.layer0.position = hdr.tick.bin0;
        meta.layer1.position = hdr.tick.bin1;
        meta.layer2.position = hdr.tick.bin2;
        meta.layer3.position = hdr.tick.bin3;
        meta.layer0.moment = hdr.head.time - meta.layer0.moment;
        meta.layer1.moment = hdr.head.time - meta.layer1.moment;
        meta.layer2.moment = hdr.head.time - meta.layer2.moment;
        meta.layer3.moment = hdr.head.time - meta.layer3.moment;
        hdr.tick.setInvalid();
    }

    action repair() {
        hdr.head.op = OP_REPAIR;
        hdr.head.time = hdr.head.time + hdr.returned.max_wait;
        meta.bytes = hdr.returned.bytes;
    }

    action pass_over(reason_t reason) {
        hdr.head.op = OP_UNPROTECTED;
        hdr.head.left = reason;
    }

    action plain() {
        hdr.head.op = OP_PLAIN;
    }

    #define LAN_IS(reason) pass_over(UNPROTECTED_##reason)
    #define ENCAPSULATED_BY(kind) \
        (SIDE_LAN, _, _, _, _, _, _, kind) : LAN_IS(ENCAPSULATED);
    table roles {
        key = {
            meta.frame.side : ternary;
            hdr.head.left : ternary;
            meta.frame.source : ternary;
            meta.frame.verdict : ternary;
            meta.code.reason : ternary;
            meta.frame.excluded : ternary;
            meta.code.room : ternary;
            meta.frame.ether_type : ternary;
        }
        actions = { member; tick; repair; pass_over; plain; }
        const entries = {
            (SIDE_RETURN, _, _, _, _, _, _, _) : repair();
            (SIDE_HELPER, _, _, _, PROTECTED, _, _, _) : tick();
            ENCAPSULATED_BY(ETHER_VLAN)
            ENCAPSULATED_BY(ETHER_SERVICE_VLAN)
            ENCAPSULATED_BY(ETHER_OLD_QINQ)
            ENCAPSULATED_BY(ETHER_MPLS)
            ENCAPSULATED_BY(ETHER_PPPOE)
            (SIDE_LAN, UNPROTECTED_NOT_IP, _, _, _, _, _, _) : LAN_IS(NOT_IP);
            (SIDE_LAN, UNPROTECTED_MALFORMED, _, _, _, _, _, _) : LAN_IS(MALFORMED);
            (SIDE_LAN, _, _, _, UNPROTECTED_NO_CHANNEL, _, _, _) : LAN_IS(NO_CHANNEL);
            (SIDE_LAN, _, SITE_LOCAL, VERDICT_PASS, _, 1, _, _) : LAN_IS(EXCLUDED);
            (SIDE_LAN, _, SITE_LOCAL, VERDICT_PASS, UNPROTECTED_HELD, _, _, _) : LAN_IS(HELD);
            (SIDE_LAN, _, SITE_LOCAL, VERDICT_PASS, _, _, 0, _) : LAN_IS(TOO_LONG);
            (SIDE_LAN, _, SITE_LOCAL, VERDICT_PASS, _, _, _, _) : member();
            (SIDE_LAN, _, _, _, _, _, _, _) : LAN_IS(NO_CHANNEL);
        }
        const default_action = plain();
        size = 16;
    }

    apply {
        channels.apply();
        roles.apply();
    }
}
