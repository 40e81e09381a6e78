// Turns the packet into the first segment that is due. A clone takes the others round again.

#define CHOOSE(n)                                        \
    hdr.walk.layer = n;                                  \
    hdr.walk.cell = hdr.ticket##n.closed;                \
    hdr.walk.interleave = hdr.ticket##n.interleave;      \
    expected = hdr.ticket##n.closed_generation;

control Dispatch(inout headers_t hdr) {
    bit<8> others;
    bit<8> segment;
    generation_t expected;
    generation_t generation;
    bit<16> length;
    bit<16> entries;

    apply {
        others = hdr.walk.due - 1;
        others = others & hdr.walk.due;
        segment = hdr.walk.due ^ others;
        hdr.walk.due = others;
        if (others != 0) {
            hdr.intrinsic.session = RECIRCULATION_SESSION;
        }
        hdr.intrinsic.note = WALK_BYTES;
        hdr.intrinsic.length = 0;
        if (segment < 0x04) { CHOOSE(0) }
        else if (segment < 0x10) { CHOOSE(1) }
        else if (segment < 0x40) { CHOOSE(2) }
        else { CHOOSE(3) }

        length = cell_length.read(hdr.walk.cell);
        if (segment & 0x55 != 0) {
            if (length > hdr.walk.whole) {
                length = hdr.walk.cut;
            }
            entries = (bit<16>) cell_members.read(hdr.walk.cell);
            hdr.walk.offset = 0;
        } else {
            length = length - hdr.walk.cut;
            entries = 0;
            hdr.walk.offset = hdr.walk.cut;
        }
        hdr.walk.bytes = length;
        hdr.walk.entries = (bit<8>) entries;
        hdr.walk.payload = COOKIE_BYTES + 20 + length + (entries << 3) + (entries << 2);
        hdr.walk.next_entry = hdr.walk.cell << CELL_ENTRIES_SHIFT;
        hdr.walk.block = hdr.walk.cell << CELL_BLOCKS_SHIFT
            | (bit<32>) hdr.walk.offset >> BLOCK_SHIFT;

        generation = cell_generation.read(hdr.walk.cell);
        if (generation == expected) {
            hdr.intrinsic.step = STEP_READ_OUT;
        } else {
            COUNT(dropped, DROPPED_STALE_PASS);
        }
    }
}
