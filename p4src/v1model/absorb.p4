// The clone's second pass: XORs the member into one cell per layer, and enters it in the recipes.
//
// Rows are named through `hdr` and `meta` in macros, because the compiler gives every instance of a
// control its own copy of a wide argument, and BMv2 pays for each copy on every packet.

#define XOR_ROW(n)                                                   \
    if (hdr.row##n.isValid()) {                                      \
        meta.row = 0;                                                \
        if (length > n * ROW_BYTES) {                                \
            cell_xor.read(meta.row, first_row + n);                  \
        }                                                            \
        cell_xor.write(first_row + n, meta.row ^ hdr.row##n.bits);   \
    }

control AbsorbLayer(inout headers_t hdr, inout metadata_t meta, in ticket_t ticket,
                    in bit<96> entry) {
    generation_t generation;
    bit<16> length;
    bit<8> awaited;
    bit<32> first_row;
    bit<32> word_index;

    apply {
        cell_generation.read(generation, ticket.cell);
        if (generation != ticket.generation) {
            dropped.count((bit<32>) DROPPED_STALE_PASS);
        } else {
            cell_length.read(length, ticket.cell);
            first_row = ticket.cell * ROWS;
            XOR_ROW(0)
            XOR_ROW(1)
            XOR_ROW(2)
            XOR_ROW(3)
            XOR_ROW(4)
            XOR_ROW(5)
            if (meta.member.length > length) {
                cell_length.write(ticket.cell, (meta.member.length + 31) & ~16w31);
            }

            // Move the entry up to its slot. BMv2 shifts by at most 256 bits at a time.
            meta.row = (row_t) entry;
            if (ticket.slot & 1 != 0) { meta.row = meta.row << 96; }
            if (ticket.slot & 2 != 0) { meta.row = meta.row << 192; }
            if (ticket.slot & 4 != 0) { meta.row = meta.row << 192; meta.row = meta.row << 192; }
            if (ticket.slot & 8 != 0) { meta.row = meta.row[1279:0] ++ 768w0; }
            word_index = ticket.cell * RECIPE_WORDS + (bit<32>) (ticket.slot >> 4);
            cell_recipe.read(meta.word, word_index);
            cell_recipe.write(word_index, meta.word | (recipe_word_t) meta.row);

            cell_awaited.read(awaited, ticket.cell);
            cell_awaited.write(ticket.cell, awaited - 1);
        }
    }
}

control Absorb(inout headers_t hdr, inout metadata_t meta) {
    Identify() identify;
    AbsorbLayer() layer;
    bit<96> entry;

    apply {
        identify.apply(hdr, meta, entry);
        layer.apply(hdr, meta, meta.ticket0, entry);
        if (meta.code.layers > 1) { layer.apply(hdr, meta, meta.ticket1, entry); }
        if (meta.code.layers > 2) { layer.apply(hdr, meta, meta.ticket2, entry); }
        if (meta.code.layers > 3) { layer.apply(hdr, meta, meta.ticket3, entry); }

        hdr.row0.setInvalid();
        hdr.row1.setInvalid();
        hdr.row2.setInvalid();
        hdr.row3.setInvalid();
        hdr.row4.setInvalid();
        hdr.row5.setInvalid();
    }
}
