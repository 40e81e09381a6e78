// On Tofino 2, a pass that has absorbed a row resubmits its packet, and the next step is then taken
// without a trip round the port. That halves the trips. Tofino 1 has no stage left for it, and its
// resubmission carries only 8 bytes.
//
// A resubmitted packet comes as it did the first time. So the parser skips the row that is done,
// and what that pass has changed comes in a header of its own.

control Resume(inout walk_headers_t hdr) {
    apply {
        hdr.head.op = hdr.resumed.op;
        hdr.head.left = hdr.resumed.left;
        @in_hash { hdr.step.index = hdr.resumed.index; }
        @in_hash { hdr.step.crc32 = hdr.resumed.crc32; }
        @in_hash { hdr.step.crc16 = hdr.resumed.crc16; }
    }
}
