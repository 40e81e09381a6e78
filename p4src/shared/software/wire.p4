// Which side a frame came from, whether a helper gets it, and which channel it may join.

#include "../sites.p4"
#include "../shards.p4"
#include "../steering.p4"
#include "../exclusions.p4"

control Ports(inout metadata_t meta, in port_t ingress_port) {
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
        key = { ingress_port : exact @name("port"); }
        actions = { attach; unattached; }
        const default_action = unattached();
        size = PORT_ENTRIES;
    }

    apply {
        ports.apply();
    }
}

// The steering table's verdict. Nothing is diverted to a helper whose lease has run out.
control Steer(inout headers_t hdr, inout frame_t frame, in time_t now, inout port_t helper_port,
              inout session_t session) {
    Sites() sites;
    FindShard() find_shard;
    Steering() steering;
    time_t lease;

    apply {
        if (hdr.ethernet.isValid()) {
            sites.apply(hdr, frame);
            find_shard.apply(hdr, frame);
            steering.apply(hdr, frame, helper_port, session);
        }
        if (frame.verdict == VERDICT_DIVERT) {
            READ(lease_end, lease, (bit<32>) helper_port);
            if (now >= lease) {
                frame.verdict = VERDICT_PASS;
            }
        }
    }
}

// Names the channel that a frame from the LAN may join, or the reason why there is none. `length`
// is that of its IP packet, or 0 if that is not sound.
control Admit(inout headers_t hdr, inout metadata_t meta, in bit<16> length) {
    Exclusions() exclusions;
    Shards() shards;
    bit<8> channel = 0;

    apply {
        if (meta.frame.ether_type != ETHER_IPV4 && meta.frame.ether_type != ETHER_IPV6) {
            meta.reason = UNPROTECTED_NOT_IP;
            if (IS_ENCAPSULATION(meta.frame.ether_type)) {
                meta.reason = UNPROTECTED_ENCAPSULATED;
            }
        } else if (length == 0) {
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
                CHANNEL = (bit<16>) channel;
            }
        }
    }
}
