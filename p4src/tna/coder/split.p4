// A complete bin arrives here in three copies, and those that are not needed are dropped. Copies 0
// and 1 each become the first step of reading one segment out. Copy 2 goes on to close the bin's
// previous generation, if the member that fired this one had that still to do.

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

    action close_previous() { CLOSE_PREVIOUS(hdr); }
    action discard() { deparser.drop_ctl = 1; }

    table segments {
        key = { copy : ternary; room : ternary; hdr.step.then_ledger : ternary; }
        actions = { whole; first; second; close_previous; discard; }
        const entries = {
            (0, 0, _) : first();
            (1, 0, _) : second();
            (0, _, _) : whole();
            (2, _, 0) : discard();
            (2, _, _) : close_previous();
        }
        const default_action = discard();
        size = 8;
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
