// Recipe entries by slot, and what else a repair's header needs of its members.

// RECORD writes the field, unless the pass is stale. RECIPE and PEEK read it back.
control Slot(inout bit<32> field, in op_t op, in bit<32> lead, in index_t index)(bit<32> count) {
    REGISTER(bit<32>, slots, count);
    UPDATE(put, slots, bit<32>, { value = field; })
    UPDATE(get, slots, bit<32>, { result = value; })

    action write() { STORE(put, index); }
    action read() { FETCH(field, get, index); }

    table slot {
        key = { op : ternary; lead : ternary; }
        actions = { write; read; NoAction; }
        const entries = {
            (OP_RECIPE, _) : read();
            (OP_PEEK, _) : read();
            (OP_RECORD, SAME) : write();
            (OP_RECORD, LATER) : NoAction();
            (OP_RECORD, _) : write();
        }
        const default_action = NoAction();
        size = 8;
    }

    apply {
        slot.apply();
    }
}

// It runs beside the step table, so it works the access out for itself.
control Recipe(inout walk_headers_t hdr, in bit<32> lead) {
    Slot(ENTRIES) lengths;
    Slot(ENTRIES) checks;
    Slot(ENTRIES) restores;

    apply {
        lengths.apply(hdr.entry.length_crc16, hdr.head.op, lead, hdr.step.entry);
        checks.apply(hdr.entry.sealed_crc32, hdr.head.op, lead, hdr.step.entry);
        restores.apply(hdr.entry.restore, hdr.head.op, lead, hdr.step.entry);
    }
}

// Entries are read from slot 0 up, so the last sequence number read is the newest member's.
control Members(inout walk_headers_t hdr, in pass_t pass, in bit<32> lead) {
    Slot(ENTRIES) sequences;
    Slot(CELLS) openings;

    apply {
        sequences.apply(hdr.head.sequence, pass.op, lead, pass.entry);
        if (pass.op != OP_RECORD || hdr.step.oldest == 1) {
            openings.apply(hdr.head.time, pass.op, lead, hdr.step.cell);
        }
    }
}
