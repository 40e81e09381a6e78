// One pass of a walk. steps.p4 shows how the passes follow each other.

control CoderIngress(inout walk_headers_t hdr, inout nothing_t meta,
                     in ingress_intrinsic_metadata_t intrinsic,
                     in ingress_intrinsic_metadata_from_parser_t parsed,
                     inout ingress_intrinsic_metadata_for_deparser_t deparser,
                     inout ingress_intrinsic_metadata_for_tm_t queue) {
#ifdef RESUBMITS
    Resume() resume;
#endif
    Claim() claim;
    Steps() steps;
    Identify() identify;
    Rows() rows;
    Recipe() recipe;
    Members() members;
    Ledger() ledger;
    Onward() onward;
    COUNTER(passes, PASS_OPS);
    COUNTER(walk_dropped, REASONS);

    pass_t pass = { ACCESS_NONE, 0, 0, 0 };
    bit<32> lead = 0;
    reason_t fate = KEPT;

    apply {
#ifdef RESUBMITS
        if (hdr.resumed.isValid()) {
            resume.apply(hdr);
        } else {
            COUNT(passes, hdr.head.op);
        }
#else
        COUNT(passes, hdr.head.op);
#endif
        claim.apply(hdr.head.op, hdr.step, lead);
        // What RECORD writes. RECIPE reads an entry into the same header.
        hdr.entry.setValid();
        @in_hash { hdr.entry.length_crc16 = hdr.head.length ++ hdr.step.crc16; }
        @in_hash { hdr.entry.sealed_crc32 = hdr.step.crc32 ^ hdr.step.restore; }
        hdr.entry.restore = hdr.step.restore;
        recipe.apply(hdr, lead);
        steps.apply(hdr, lead, pass);

        NEEDED_IF(hdr.back0.isValid()) {
            identify.apply(hdr);
        }
        NEEDED_IF(pass.access >= ACCESS_WRITE && pass.access <= ACCESS_FRONT) {
            rows.apply(hdr, pass);
        }
        members.apply(hdr, pass, lead);
        ledger.apply(hdr, pass.access, fate);
        onward.apply(hdr, pass.access, intrinsic.ingress_port, deparser, queue);
        if (fate != KEPT) {
            COUNT(walk_dropped, fate);
        }
#ifdef RESUBMITS
        // The chip resubmits a packet only once.
        if (RESUBMITS(intrinsic.ingress_port) && !hdr.resumed.isValid()
            && (pass.access == ACCESS_WRITE || pass.access == ACCESS_XOR)) {
            deparser.resubmit_type = RESUBMIT_TO_RESUME;
        }
#endif
    }
}
