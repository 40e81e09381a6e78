// The front pipe's egress: takes off what the pipes told each other, counts, and on the return
// port puts a segment into its envelope.

control FrontEgress(inout outward_headers_t hdr, inout nothing_t meta,
                    in egress_intrinsic_metadata_t intrinsic,
                    in egress_intrinsic_metadata_from_parser_t parsed,
                    inout egress_intrinsic_metadata_for_deparser_t deparser,
                    inout egress_intrinsic_metadata_for_output_port_t port) {
    Envelope() envelope;
    Missing() missing;
    COUNTER(members, CHANNELS + 1);
    COUNTER(held, CHANNELS + 1);
    COUNTER(flushes, CHANNELS + 1);
    COUNTER(unprotected, REASONS);
    COUNTER(egress_dropped, REASONS);
    reason_t fate = KEPT;
    bit<16> lacking;
    bit<16> spare;
    time_t now;
    time_t left;

    action time_left() {
        left = hdr.head.time - now;
    }

    apply {
        now = parsed.global_tstamp[47:16];
        if (hdr.mirror.isValid()) {
            hdr.shim = { 0, 0, ETHER_SHIM, SHIM_FRAME, hdr.mirror.side };
        } else if (hdr.head.op == OP_SEGMENT) {
            envelope.apply(hdr, now, fate);
            if (hdr.step.flags[0:0] == 1 && hdr.step.offset == 0) {
                COUNT(flushes, hdr.head.channel);
            }
        } else if (hdr.head.op == OP_REPAIR) {
            time_left();
            if ((int<32>) left < 0) {
                fate = DROPPED_LATE_REPAIR;
            }
        } else if (hdr.head.op != OP_PLAIN) {
            missing.apply(hdr.head, intrinsic.pkt_length, lacking, spare);
            if (lacking != 0) {
                hdr.head.op = OP_UNPROTECTED;
                hdr.head.left = UNPROTECTED_MALFORMED;
            }
            if (hdr.head.op == OP_MEMBER) {
                COUNT(members, hdr.head.channel);
            } else {
                COUNT(unprotected, hdr.head.left);
                if (hdr.head.left == UNPROTECTED_HELD) {
                    COUNT(held, hdr.head.channel);
                }
            }
        }
        if (fate != KEPT) {
            COUNT(egress_dropped, fate);
            deparser.drop_ctl = 1;
        }
    }
}
