// A complete bin arrives here twice, as copies 0 and 1. Each becomes the first step of reading one
// segment out; the second is dropped if the repair fits in one.

control Split(inout inward_headers_t hdr, in shape_t shape, in bit<16> copy,
              inout egress_intrinsic_metadata_for_deparser_t deparser) {
    bit<16> room;

    action begin() {
        hdr.step.units = hdr.head.length + 31;
        hdr.step.entries = hdr.step.ledger >> 8;
        hdr.step.entry = hdr.step.cell << ENTRY_SHIFT;
        room = shape.too_long |-| hdr.head.length;
    }

    action in_units() {
        hdr.step.units = hdr.step.units >> 5;
        hdr.step.entries = hdr.step.entries & 0x7F;
    }

    action whole() {
        hdr.head.op = OP_RECIPE;
        hdr.head.left = hdr.step.count;
        hdr.step.then_cell = hdr.step.cell;
    }

    action first() {
        whole();
        hdr.step.units = shape.cut_units;
    }

    // It has no recipe, but its header needs the newest member's sequence number.
    action second() {
        hdr.head.op = OP_PEEK;
        hdr.step.entry = hdr.step.entry + hdr.step.entries;
        hdr.step.entries = 0;
        hdr.step.then_cell = hdr.step.cell + shape.cut_rows;
        hdr.step.units = hdr.step.units - shape.cut_units;
        hdr.step.offset = shape.cut_bytes;
    }

    action discard() { deparser.drop_ctl = 1; }

    table segments {
        key = { copy : ternary; room : ternary; }
        actions = { whole; first; second; discard; }
        const entries = {
            (0, 0) : first();
            (1, 0) : second();
            (0, _) : whole();
        }
        const default_action = discard();
        size = 4;
    }

    apply {
        begin();
        in_units();
        @in_hash { hdr.step.count = hdr.step.entries[7:0]; }
        if (hdr.step.ledger[15:15] == 1) {
            hdr.step.flags = hdr.step.flags | FLAG_FLUSHED;
        }
        segments.apply();
        if (hdr.head.op == OP_PEEK) {
            hdr.step.entry = hdr.step.entry - 1;
        }
    }
}
