// The bump in the wire: where a frame goes, and what the helper sees.

// Forwards a frame from the LAN or the WAN, unless the steering table gives it to a helper.
control Forward(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    Steer() steer;
    port_t helper_port = 0;
    session_t session = 0;

    apply {
        standard.egress_spec = meta.frame.side == SIDE_LAN ? meta.wan_port : meta.lan_port;
        standard.priority = PRIORITY_HIGH;
        steer.apply(hdr, meta.frame, standard.ingress_global_timestamp, helper_port, session);

        if (meta.frame.verdict == VERDICT_MIRROR) {
            meta.stage = STAGE_MIRROR;
            meta.mirrored_side = meta.frame.side;
            clone_preserving_field_list(CloneType.I2E, session, KEEP_MIRROR);
        } else if (meta.frame.verdict != VERDICT_PASS) {
            hdr.shim = { 0, 0, ETHER_SHIM, SHIM_FRAME, meta.frame.side };
            if (meta.frame.verdict == VERDICT_DIVERT) {
                hdr.shim.kind = SHIM_DIVERTED;
            }
            standard.egress_spec = helper_port;
            // Clones can only take this queue, and a repair must not overtake them.
            standard.priority = PRIORITY_LOW;
        }
    }
}

// Sends the helper's frames on, and unpacks its ticks and carriers.
control FromHelper(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    apply {
        lease_end.write((bit<32>) standard.ingress_port,
                        standard.ingress_global_timestamp + LEASE_MICROSECONDS);
        mark_to_drop(standard);
        if (hdr.shim.isValid() && (hdr.shim.kind == SHIM_FRAME || hdr.shim.kind == SHIM_DIVERTED)) {
            // A frame names the side to leave by, and a diverted one the side that it came from.
            bool to_lan = (hdr.shim.side == SIDE_LAN) == (hdr.shim.kind == SHIM_FRAME);
            standard.egress_spec = to_lan ? meta.lan_port : meta.wan_port;
            standard.priority = PRIORITY_HIGH;
        } else if (hdr.shim.isValid() && hdr.shim.kind == SHIM_RELAYED) {
            standard.egress_spec = (port_t) hdr.shim.destination;
            return;
        } else if (hdr.tick.isValid() && hdr.filler.isValid()) {
            meta.code.channel = hdr.tick.channel;
        } else if (hdr.carrier.isValid() && hdr.filler.isValid()
                   && (bit<32>) hdr.carrier.length <= standard.packet_length) {
            meta.stage = STAGE_JOB;
            meta.code = hdr.carrier.code;
            meta.ticket0 = hdr.carrier.ticket0;
            meta.ticket1 = hdr.carrier.ticket1;
            meta.ticket2 = hdr.carrier.ticket2;
            meta.ticket3 = hdr.carrier.ticket3;
            standard.mcast_grp = hdr.carrier.group;
        } else {
            dropped.count((bit<32>) DROPPED_HELPER_FRAME);
        }
        hdr.shim.setInvalid();
        hdr.carrier.setInvalid();
        hdr.filler.setInvalid();
    }
}

// Finds the length of the IP packet in a frame from the LAN.
control Measure(inout headers_t hdr, inout metadata_t meta, in bit<32> frame_length) {
    bit<32> available;
    bool sound;

    apply {
        available = frame_length - (hdr.vlan.isValid() ? 32w18 : 32w14);
        sound = false;
        if (hdr.ipv4.isValid()) {
            meta.member.length = hdr.ipv4.total_length;
            sound = hdr.ipv4.version_ihl >= 0x45 && hdr.ipv4.version_ihl <= 0x4F
                && hdr.ipv4.total_length >= (bit<16>) (hdr.ipv4.version_ihl & 15) << 2;
        } else if (hdr.ipv6.isValid()) {
            meta.member.length = hdr.ipv6.payload_length |+| 40;
            sound = hdr.ipv6.version_class >> 12 == 6;
        }
        if (!sound || (bit<32>) meta.member.length > available) {
            meta.member.length = 0;
        }
    }
}
