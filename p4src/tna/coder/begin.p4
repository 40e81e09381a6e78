// Turns a clone and its ticket into the first step of a walk.
//
// Each action is one stage's work: a stage can do one operation to a field.

// The layer's entry.
struct shape_t {
    bit<8> layers_layer;
    bit<16> bank_mask;
    bit<32> salt;
    bit<32> previous_salt;
    bit<16> width;
    bit<16> too_long;
    bit<16> cut_units;
    bit<16> cut_bytes;
    index_t cut_rows;
}

// Leaves the member's canonical form, padded in front to a whole number of rows.
control Canonical(inout inward_headers_t hdr) {
    bit<16> padding;

    action pad(bit<8> rows, index_t first_row) {
        hdr.head.left = rows;
        hdr.step.index = first_row;
    }

    // The negated length, in whole rows, is the negated number of rows.
    #define ROWS_OF(n) 8 - n : pad(n, (n - 1) * CELLS);
    table rows {
        key = { padding[10:8] : exact; }
        actions = { pad; }
        const entries = { ROWS_OF(1) ROWS_OF(2) ROWS_OF(3) ROWS_OF(4) ROWS_OF(5) ROWS_OF(6) }
        const default_action = pad(0, 0);
        size = 8;
    }

    apply {
        hdr.step.restore[15:0] = hdr.head.sequence[15:0];
        if (hdr.ipv4.isValid()) {
            hdr.step.restore[31:24] = hdr.ipv4.ttl;
            hdr.step.restore[23:16] = hdr.ipv4.tos;
            hdr.ipv4.ttl = 0;
            hdr.ipv4.tos = 0;
            hdr.ipv4.checksum = 0;
        } else {
            hdr.step.restore[31:24] = hdr.ipv6.hop_limit;
            @in_hash { hdr.step.restore[23:16] = hdr.ipv6.traffic_class; }
            hdr.ipv6.hop_limit = 0;
            hdr.ipv6.traffic_class = 0;
        }

        padding = 0 - hdr.head.length;
        rows.apply();
        if (padding[7:7] == 1) { hdr.pad128 = { 0 }; }
        if (padding[6:6] == 1) { hdr.pad64 = { 0 }; }
        if (padding[5:5] == 1) { hdr.pad32 = { 0 }; }
        if (padding[4:4] == 1) { hdr.pad16 = { 0 }; }
        if (padding[3:3] == 1) { hdr.pad8 = { 0 }; }
        if (padding[2:2] == 1) { hdr.pad4 = { 0 }; }
        if (padding[1:1] == 1) { hdr.pad2 = { 0 }; }
        if (padding[0:0] == 1) { hdr.pad1 = { 0 }; }
    }
}

control Begin(inout inward_headers_t hdr, in shape_t shape,
              inout egress_intrinsic_metadata_for_deparser_t deparser) {
    Canonical() canonical;
    bit<16> bank;
    bit<16> slot = 0;
    bit<16> count = 0;
    bit<16> high;
    bit<16> low;

    action locate() {
        hdr.step.tag = hdr.ticket.generation + shape.salt;
        hdr.step.cell = bank & shape.bank_mask;
        hdr.step.then_tag = hdr.ticket.generation + shape.previous_salt;
        hdr.step.then_cell = bank - shape.width;
    }

    action locate_more() {
        hdr.step.cell = hdr.step.cell + hdr.ticket.bin;
        hdr.step.then_cell = hdr.step.then_cell & shape.bank_mask;
    }

    // `count` is the members of the bin that this packet closes, if it closes one.
    action first_slot() { slot = 0; count = 1; hdr.step.oldest = 1; }
    action next_slot() { slot = hdr.ticket.members; count = hdr.ticket.members + 1; }
    action after_closing() { slot = 0; count = hdr.ticket.members; hdr.step.oldest = 1; }
    action discard() { deparser.drop_ctl = 1; }

    table slots {
        key = { hdr.ticket.event : ternary; hdr.ticket.open : ternary; }
        actions = { first_slot; next_slot; after_closing; discard; }
        const entries = {
            (EVENT_NONE, _) : discard();
            (EVENT_FLUSH, 0) : discard();
            (EVENT_FLUSH, _) : after_closing();
            (EVENT_CLOSE_AND_JOIN, _) : after_closing();
            (_, 0) : first_slot();
        }
        const default_action = next_slot();
        size = 8;
    }

    action weigh() {
        high = count << 8;
        low = LEDGER_COMPLETE - count;
        hdr.step.entry = hdr.step.cell << ENTRY_SHIFT;
        hdr.step.then_cell = hdr.step.then_cell + hdr.ticket.bin;
    }

    action weigh_more() {
        high = high + low;
        hdr.step.entry = hdr.step.entry + slot;
    }

    action member() {
        hdr.head.op = OP_ABSORB;
        hdr.step.index = hdr.step.index + hdr.step.cell;
    }

    action join() { member(); hdr.step.ledger = 1; }
    action join_and_close() { member(); hdr.step.ledger = high + 1; }
    action close_and_join() { join(); hdr.step.then_ledger = high; }

    action flush() {
        hdr.head.op = OP_CLOSE;
        hdr.step.index = hdr.step.cell + LEDGER;
        hdr.step.ledger = high | LEDGER_FLUSHED;
    }

    table first_steps {
        key = { hdr.ticket.event : ternary; hdr.ticket.open : ternary; }
        actions = { join; join_and_close; close_and_join; flush; }
        const entries = {
            (EVENT_FLUSH, _) : flush();
            (EVENT_JOIN_AND_CLOSE, _) : join_and_close();
            (EVENT_CLOSE_AND_JOIN, 1) : close_and_join();
        }
        const default_action = join();
        size = 4;
    }

    apply {
        // A tick has no length, so this leaves it as it is.
        canonical.apply(hdr);
        @in_hash { bank = hdr.ticket.generation[15:0]; }
        locate();
        slots.apply();
        locate_more();
        weigh();
        weigh_more();
        first_steps.apply();
    }
}
