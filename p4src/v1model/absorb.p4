// The clone's second pass: XORs the member into one cell per layer, and enters it in the recipes.

#define XOR_ROW(n)                                     \
    if (hdr.row##n.isValid()) {                        \
        if (length > n * ROW_BYTES) {                  \
            cell_xor.read(row, index);                 \
            row = row ^ hdr.row##n.bits;               \
            cell_xor.write(index, row);                \
        } else {                                       \
            cell_xor.write(index, hdr.row##n.bits);    \
        }                                              \
        index = index + 1;                             \
    }

control AbsorbLayer(in headers_t hdr, in bit<16> padded, in ticket_t ticket, in bit<96> entry) {
    generation_t generation;
    bit<16> length;
    bit<8> awaited;
    bit<32> index;
    row_t row;
    recipe_word_t word;

    action locate_rows() { index = ticket.cell * ROWS; }

    action locate_word() {
        index = ticket.cell * RECIPE_WORDS + (bit<32>) (ticket.slot >> 4);
        row = (row_t) entry;
    }

    apply {
        cell_generation.read(generation, ticket.cell);
        if (generation != ticket.generation) {
            dropped.count((bit<32>) DROPPED_STALE_PASS);
        } else {
            cell_length.read(length, ticket.cell);
            locate_rows();
            XOR_ROW(0)
            XOR_ROW(1)
            XOR_ROW(2)
            XOR_ROW(3)
            XOR_ROW(4)
            XOR_ROW(5)
            if (padded > length) {
                cell_length.write(ticket.cell, padded);
            }

            // Move the entry up to its slot. BMv2 shifts by at most 256 bits at a time.
            locate_word();
            if (ticket.slot & 1 != 0) { row = row << 96; }
            if (ticket.slot & 2 != 0) { row = row << 192; }
            if (ticket.slot & 4 != 0) { row = row[1663:0] ++ 384w0; }
            if (ticket.slot & 8 != 0) { row = row[1279:0] ++ 768w0; }
            cell_recipe.read(word, index);
            word = word | (recipe_word_t) row;
            cell_recipe.write(index, word);

            cell_awaited.read(awaited, ticket.cell);
            awaited = awaited - 1;
            cell_awaited.write(ticket.cell, awaited);
        }
    }
}

control Absorb(inout headers_t hdr, inout metadata_t meta) {
    Identify() identify;
    AbsorbLayer() layer;
    bit<96> entry;
    bit<16> padded;

    action pad() { padded = (meta.member.length + 31) & ~16w31; }

    apply {
        identify.apply(hdr, meta, entry);
        pad();
        layer.apply(hdr, padded, meta.ticket0, entry);
        if (meta.code.layers > 1) { layer.apply(hdr, padded, meta.ticket1, entry); }
        if (meta.code.layers > 2) { layer.apply(hdr, padded, meta.ticket2, entry); }
        if (meta.code.layers > 3) { layer.apply(hdr, padded, meta.ticket3, entry); }

        hdr.row0.setInvalid();
        hdr.row1.setInvalid();
        hdr.row2.setInvalid();
        hdr.row3.setInvalid();
        hdr.row4.setInvalid();
        hdr.row5.setInvalid();
    }
}
