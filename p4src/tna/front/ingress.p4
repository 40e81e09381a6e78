// Forwards every frame, and clones members and ticks to the coder pipe, once per layer.

control FrontIngress(inout headers_t hdr, inout front_t meta,
                     in ingress_intrinsic_metadata_t intrinsic,
                     in ingress_intrinsic_metadata_from_parser_t parsed,
                     inout ingress_intrinsic_metadata_for_deparser_t deparser,
                     inout ingress_intrinsic_metadata_for_tm_t queue) {
    Ports() ports;
    Measure() measure;
    Sites() sites;
    FindShard() find_shard;
    Shards() shards;
    Steering() steering;
    Exclusions() exclusions;
    Lease() lease;
    Forward() forward;
    Channels() channels;
    Credit() credit;
    Layer() layer0;
    Layer() layer1;
    Layer() layer2;
    Layer() layer3;

    COUNTER(repairs, CHANNELS + 1);

    // The sequence number, and the epoch that it belongs to.
    PAIR_REGISTER(32, sequences, CHANNELS + 1);
    PAIR_UPDATE(next_sequence, sequences, 32, {
        if (value.high != meta.code.owner) {
            value.low = 0;
        } else {
            value.low = value.low + 1;
        }
        value.high = meta.code.owner;
        result = value.low;
    })

    // A walk stays on the loopback port that it starts on, so walks take turns.
    REGISTER(bit<16>, turns, 1);
    UPDATE(next_lane, turns, bit<16>, {
        if (value >= meta.last_lane) {
            value = 0;
        } else {
            value = value + 1;
        }
        result = value;
    })

    time_t leased = 0;
    bit<16> lane = 0;
    bit<32> balance = 0;
    bit<32> lacking_first;
    bit<32> lacking_later;

    apply {
        hdr.head = { 0, 0, 0, 0, 0, 0, 0, parsed.global_tstamp[47:16] };
        ports.apply(meta, intrinsic.ingress_port);
        measure.apply(hdr, meta.frame);
        sites.apply(hdr, meta.frame);
        find_shard.apply(hdr, meta.frame);

        if (meta.frame.side == SIDE_LAN || meta.frame.side == SIDE_WAN) {
            if (hdr.ethernet.isValid()) {
                steering.apply(hdr, meta.frame, meta.helper_port, meta.session);
                exclusions.apply(hdr, meta.frame);
                shards.apply(meta.frame, hdr.head.channel);
            }
        } else if (hdr.tick.isValid()) {
            hdr.head.channel = hdr.tick.channel[7:0];
        } else if (meta.frame.side == SIDE_RETURN) {
            hdr.head.channel = hdr.returned.channel;
        }
        lease.apply(meta.frame.side, meta.helper_port, hdr.head.time, leased);
        forward.apply(hdr, meta, intrinsic.ingress_port, leased, deparser, queue);
        channels.apply(hdr, meta);
        credit.apply(hdr.head, hdr.returned.flags, meta.bytes, meta.code.credit_cap, balance);

        if (hdr.head.op == OP_REPAIR) {
            COUNT(repairs, hdr.head.channel);
            hdr.returned.setInvalid();
        } else if (hdr.ticket0.isValid()) {
            if (hdr.head.op == OP_MEMBER) {
                FETCH(hdr.head.sequence, next_sequence, (index_t) hdr.head.channel);
            }
            FETCH(lane, next_lane, 0);
            queue.mcast_grp_a = meta.code.first_group + lane;

            lacking_first = 0 - balance;
            lacking_later = meta.code.half_cap - balance;
            layer0.apply(hdr.head, meta.code, meta.layer0, lacking_first, hdr.ticket0);
            layer1.apply(hdr.head, meta.code, meta.layer1, lacking_later, hdr.ticket1);
            layer2.apply(hdr.head, meta.code, meta.layer2, lacking_later, hdr.ticket2);
            layer3.apply(hdr.head, meta.code, meta.layer3, lacking_later, hdr.ticket3);
        }
    }
}
