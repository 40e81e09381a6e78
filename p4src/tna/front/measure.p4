// Finds a frame's IP length, and whether its header is sound. Ingress is not told how long the
// frame is, so egress checks that the packet is all there.

control Measure(inout headers_t hdr, inout frame_t frame) {
    action ipv4(reason_t reason) {
        hdr.head.left = reason;
        hdr.head.length = hdr.ipv4.total_length;
    }

    // The least total length is four times the header's words.
    #define IHL(words) (0x40 + words, 4 * words .. 0xFFFF) : ipv4(UNPROTECTED_NO_CHANNEL);
    table ipv4_lengths {
        key = {
            hdr.ipv4.version_ihl : ternary;
            hdr.ipv4.total_length : range;
        }
        actions = { ipv4; }
        const entries = {
            IHL(5) IHL(6) IHL(7) IHL(8) IHL(9) IHL(10) IHL(11) IHL(12) IHL(13) IHL(14) IHL(15)
        }
        const default_action = ipv4(UNPROTECTED_MALFORMED);
        size = 64;
    }

    apply {
        if (hdr.vlan.isValid()) {
            frame.ether_type = hdr.vlan.ether_type;
            hdr.head.layer = 18;
        } else {
            if (hdr.ethernet.isValid()) {
                frame.ether_type = hdr.ethernet.ether_type;
            } else {
                frame.ether_type = ETHER_SHIM;
            }
            hdr.head.layer = 14;
        }

        if (hdr.ipv4.isValid()) {
            ipv4_lengths.apply();
        } else if (hdr.ipv6.isValid()) {
            hdr.head.length = hdr.ipv6.payload_length |+| 40;
            if (hdr.ipv6.version_class[15:12] == 6) {
                hdr.head.left = UNPROTECTED_NO_CHANNEL;
            } else {
                hdr.head.left = UNPROTECTED_MALFORMED;
            }
        } else {
            hdr.head.left = UNPROTECTED_NOT_IP;
            hdr.head.length = 0;
        }
    }
}
