// The bump in the wire: where a frame goes, and what the helper sees.

// Forwards a frame from the LAN or the WAN, unless the steering table gives it to a helper.
control Forward(inout headers_t hdr, inout metadata_t meta) {
    Steer() steer;
    port_t helper_port = 0;
    session_t session = 0;

    apply {
        meta.egress_port = meta.lan_port;
        if (meta.frame.side == SIDE_LAN) {
            meta.egress_port = meta.wan_port;
        }
        meta.frame.source = SITE_UNKNOWN;
        meta.frame.destination = SITE_UNKNOWN;
        meta.frame.verdict = VERDICT_PASS;
        steer.apply(hdr, meta.frame, hdr.intrinsic.now, helper_port, session);

        if (meta.frame.verdict != VERDICT_PASS) {
            hdr.shim = { 0, 0, ETHER_SHIM, SHIM_FRAME, meta.frame.side };
            if (meta.frame.verdict == VERDICT_MIRROR) {
                hdr.intrinsic.note = SHIM_BYTES;
                hdr.intrinsic.session = session;
            } else {
                if (meta.frame.verdict == VERDICT_DIVERT) {
                    hdr.shim.kind = SHIM_DIVERTED;
                }
                hdr.intrinsic.length = hdr.intrinsic.length + SHIM_BYTES;
                meta.egress_port = helper_port;
                // Copies take this queue, and a repair must not overtake them.
                hdr.intrinsic.priority = PRIORITY_LOW;
            }
        }
    }
}

// Sends the helper's frames on, and names the channel of a tick.
control FromHelper(inout headers_t hdr, inout metadata_t meta) {
    apply {
        lease_end.write((bit<32>) hdr.intrinsic.port, hdr.intrinsic.now + LEASE_MICROSECONDS);
        if (hdr.shim_rest.isValid() && hdr.shim_rest.kind == SHIM_RELAYED) {
            meta.egress_port = (port_t) hdr.ethernet.destination;
            hdr.intrinsic.priority = PRIORITY_LOW;
        } else {
            if (hdr.tick.isValid()) {
                meta.channel = hdr.tick.channel;
            } else if (hdr.shim_rest.isValid() && (hdr.shim_rest.kind == SHIM_FRAME
                                                   || hdr.shim_rest.kind == SHIM_DIVERTED)) {
                // A frame names the side to leave by, and a diverted one the side that it came from.
                meta.egress_port = meta.wan_port;
                if (hdr.shim_rest.kind == SHIM_FRAME) {
                    if (hdr.shim_rest.side == SIDE_LAN) { meta.egress_port = meta.lan_port; }
                } else {
                    if (hdr.shim_rest.side != SIDE_LAN) { meta.egress_port = meta.lan_port; }
                }
                hdr.intrinsic.length = hdr.intrinsic.length - SHIM_BYTES;
            } else {
                COUNT(dropped, DROPPED_HELPER_FRAME);
                drop_packet();
            }
            hdr.ethernet.setInvalid();
            hdr.shim_rest.setInvalid();
        }
    }
}

// Finds the length of the IP packet in a frame from the LAN.
control Measure(inout headers_t hdr, inout metadata_t meta) {
    apply {
        // The length stays 0 unless the IP header is sound.
        meta.length = 0;
        if (hdr.ipv4.isValid()) {
            if (hdr.ipv4.version_ihl >= 0x45 && hdr.ipv4.version_ihl <= 0x4F
                && hdr.ipv4.total_length >= (bit<16>) (hdr.ipv4.version_ihl & 15) << 2
                && hdr.ipv4.total_length - 20 <= meta.unparsed) {
                meta.length = hdr.ipv4.total_length;
            }
        } else if (hdr.ipv6.isValid()) {
            if (hdr.ipv6.version_class >> 12 == 6 && hdr.ipv6.payload_length <= meta.unparsed) {
                meta.length = hdr.ipv6.payload_length + 40;
            }
        }
    }
}
