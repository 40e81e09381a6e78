// The bump in the wire: which side a frame came from, where it goes, and what the helper sees.

control Ports(inout front_t meta, in port_t ingress_port) {
    // A lane is one of the coder pipe's loopback ports.
    action attach(side_t side, port_t lan, port_t wan, port_t helper, bit<16> last_lane) {
        meta.frame.side = side;
        meta.lan_port = lan;
        meta.wan_port = wan;
        meta.helper_port = helper;
        meta.last_lane = last_lane;
    }

    action unattached() {
        meta.frame.side = SIDE_NONE;
    }

    table ports {
        key = { ingress_port : exact @name("port"); }
        actions = { attach; unattached; }
        const default_action = unattached();
        size = PORT_ENTRIES;
    }

    apply {
        ports.apply();
    }
}

// A frame from a helper renews its lease. Any other frame only asks whether the lease holds.
control Lease(in side_t side, in port_t helper_port, in time_t now, inout time_t holds) {
    REGISTER(time_t, leases, 512);
    UPDATE(renew, leases, time_t, { value = now; result = 0; })
    UPDATE(check, leases, time_t, {
        result = 0;
        if ((int<32>) (now - value) < (int<32>) LEASE_TIME) {
            result = 1;
        }
    })

    apply {
        if (side == SIDE_HELPER) {
            STORE(renew, (index_t) helper_port);
        } else {
            FETCH(holds, check, (index_t) helper_port);
        }
    }
}

// Picks the port and the queue.
control Forward(inout headers_t hdr, inout front_t meta, in port_t ingress_port, in time_t leased,
                inout ingress_intrinsic_metadata_for_deparser_t deparser,
                inout ingress_intrinsic_metadata_for_tm_t queue) {
    COUNTER(ingress_dropped, REASONS);
    bool stray = false;

    action send(port_t port, QueueId_t qid) {
        queue.ucast_egress_port = port;
        queue.qid = qid;
    }

    action copy() {
        deparser.mirror_type = MIRROR_TO_HELPER;
        // A mirror's header cannot hold a constant.
        meta.mirror_op = OP_MIRROR;
    }

    action wire() { send(ingress_port ^ WIRE_MASK, QUEUE_LOW); }
    action to_lan() { send(meta.lan_port, QUEUE_HIGH); }
    action to_wan() { send(meta.wan_port, QUEUE_HIGH); }
    action to_lan_and_helper() { to_lan(); copy(); }
    action to_wan_and_helper() { to_wan(); copy(); }
    action unwrap_to_lan() { to_lan(); hdr.shim.setInvalid(); }
    action unwrap_to_wan() { to_wan(); hdr.shim.setInvalid(); }

    // In the mirror's queue, so that a repair does not overtake its members.
    action to_helper(bit<8> kind) {
        send(meta.helper_port, QUEUE_LOW);
        hdr.new_shim = { 0, 0, ETHER_SHIM, kind, meta.frame.side };
    }

    action relay() { send(hdr.shim.destination[8:0], QUEUE_LOW); }

    action repair() {
        send(meta.wan_port, QUEUE_LOW);
        hdr.shim.setInvalid();
    }

    // Only its clones go on.
    action tick() {
        hdr.shim.setInvalid();
    }

    action discard() {
        stray = true;
    }

    table ways {
        key = {
            meta.frame.side : ternary;
            meta.frame.verdict : ternary;
            leased[0:0] : ternary @name("leased");
            hdr.shim.isValid() : ternary;
            hdr.shim.kind : ternary;
            hdr.shim.side : ternary @name("shim_side");
        }
        actions = {
            wire; to_lan; to_wan; to_lan_and_helper; to_wan_and_helper; unwrap_to_lan;
            unwrap_to_wan; to_helper; relay; repair; tick; discard;
        }
        const entries = {
            (SIDE_NONE, _, _, _, _, _) : wire();
            (_, VERDICT_DELIVER, _, _, _, _) : to_helper(SHIM_FRAME);
            (_, VERDICT_DIVERT, 1, _, _, _) : to_helper(SHIM_DIVERTED);
            (SIDE_LAN, VERDICT_MIRROR, _, _, _, _) : to_wan_and_helper();
            (SIDE_WAN, VERDICT_MIRROR, _, _, _, _) : to_lan_and_helper();
            (SIDE_LAN, _, _, _, _, _) : to_wan();
            (SIDE_WAN, _, _, _, _, _) : to_lan();
            (SIDE_HELPER, _, _, true, SHIM_FRAME, SIDE_LAN) : unwrap_to_lan();
            (SIDE_HELPER, _, _, true, SHIM_FRAME, SIDE_WAN) : unwrap_to_wan();
            (SIDE_HELPER, _, _, true, SHIM_DIVERTED, SIDE_LAN) : unwrap_to_wan();
            (SIDE_HELPER, _, _, true, SHIM_DIVERTED, SIDE_WAN) : unwrap_to_lan();
            (SIDE_HELPER, _, _, true, SHIM_RELAYED, _) : relay();
            (SIDE_HELPER, _, _, true, SHIM_TICK, _) : tick();
            (SIDE_RETURN, _, _, true, SHIM_RETURN, _) : repair();
        }
        const default_action = discard();
        size = 16;
    }

    apply {
        ways.apply();
        if (stray) {
            COUNT(ingress_dropped, DROPPED_HELPER_FRAME);
        }
    }
}
