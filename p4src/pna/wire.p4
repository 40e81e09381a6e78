// The bump in the wire: which side a frame came from, where it goes, and what the helper sees.

control Ports(inout headers_t hdr, inout metadata_t meta) {
    action attach(side_t side, port_t lan, port_t wan, port_t helper) {
        meta.frame.side = side;
        meta.lan_port = lan;
        meta.wan_port = wan;
        meta.helper_port = helper;
    }

    action unattached() {
        meta.frame.side = SIDE_NONE;
    }

    table ports {
        key = { hdr.intrinsic.port : exact @name("port"); }
        actions = { attach; unattached; }
        const default_action = unattached();
        size = PORT_ENTRIES;
    }

    apply {
        ports.apply();
    }
}

// Forwards a frame from the LAN or the WAN, unless the steering table gives it to a helper.
control Forward(inout headers_t hdr, inout metadata_t meta) {
    Sites() sites;
    FindShard() find_shard;
    Steering() steering;
    port_t helper_port = 0;
    session_t session = 0;
    time_t lease;

    apply {
        meta.egress_port = meta.lan_port;
        if (meta.frame.side == SIDE_LAN) {
            meta.egress_port = meta.wan_port;
        }
        meta.frame.source = SITE_UNKNOWN;
        meta.frame.destination = SITE_UNKNOWN;
        meta.frame.verdict = VERDICT_PASS;
        if (hdr.ethernet.isValid()) {
            sites.apply(hdr, meta.frame);
            find_shard.apply(hdr, meta.frame);
            steering.apply(hdr, meta.frame, helper_port, session);
        }
        if (meta.frame.verdict == VERDICT_DIVERT) {
            lease = lease_end.read((bit<32>) helper_port);
            if (hdr.intrinsic.now >= lease) {
                meta.frame.verdict = VERDICT_PASS;
            }
        }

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

// Names the channel that a frame from the LAN may join, or the reason why there is none.
control Admit(inout headers_t hdr, inout metadata_t meta) {
    Exclusions() exclusions;
    Shards() shards;
    bit<8> channel = 0;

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

        if (meta.frame.ether_type != ETHER_IPV4 && meta.frame.ether_type != ETHER_IPV6) {
            meta.reason = UNPROTECTED_NOT_IP;
            if (IS_ENCAPSULATION(meta.frame.ether_type)) {
                meta.reason = UNPROTECTED_ENCAPSULATED;
            }
        } else if (meta.length == 0) {
            meta.reason = UNPROTECTED_MALFORMED;
        } else if (meta.frame.source != SITE_LOCAL || meta.frame.verdict != VERDICT_PASS
                   || meta.frame.destination == SITE_UNKNOWN
                   || meta.frame.destination > CHANNELS) {
            meta.reason = UNPROTECTED_NO_CHANNEL;
        } else {
            exclusions.apply(hdr, meta.frame);
            if (meta.frame.excluded == 1) {
                meta.reason = UNPROTECTED_EXCLUDED;
            } else {
                shards.apply(meta.frame, channel);
                meta.channel = (bit<16>) channel;
            }
        }
    }
}
