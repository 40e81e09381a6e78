// Turns a job into one segment of a repair: XOR bytes, recipe and repair header.

#define READ_ROW(n)                                     \
    if (rows > n) {                                     \
        hdr.row##n.setValid();                          \
        cell_xor.read(hdr.row##n.bits, index);          \
        index = index + 1;                              \
    }

control ReadXor(inout headers_t hdr, inout metadata_t meta, inout bit<32> index,
                in bit<16> length) {
    bit<32> rows;

    apply {
        rows = (bit<32>) (length >> 8);
        READ_ROW(0)
        READ_ROW(1)
        READ_ROW(2)
        READ_ROW(3)
        READ_ROW(4)
        READ_ROW(5)
        if (length & (ROW_BYTES - 1) != 0) {
            cell_xor.read(meta.row, index);
            if (length & 32 != 0) {
                hdr.part32 = { meta.row[255:0] };
                meta.row = (row_t) meta.row[2047:256];
            }
            if (length & 64 != 0) {
                hdr.part64 = { meta.row[511:0] };
                meta.row = (row_t) meta.row[2047:512];
            }
            if (length & 128 != 0) {
                hdr.part128 = { meta.row[1023:0] };
            }
        }
    }
}

#define READ_WORD(n)                                         \
    if (words > n) {                                         \
        hdr.word##n.setValid();                              \
        cell_recipe.read(hdr.word##n.bits, index);           \
        index = index + 1;                                   \
    }

control ReadRecipe(inout headers_t hdr, inout metadata_t meta, inout bit<32> index,
                   in bit<8> count) {
    bit<32> words;

    apply {
        words = (bit<32>) (count >> 4);
        READ_WORD(0)
        READ_WORD(1)
        READ_WORD(2)
        READ_WORD(3)
        if (count & 15 != 0) {
            cell_recipe.read(meta.word, index);
            if (count & 1 != 0) {
                hdr.entries1 = { meta.word[95:0] };
                meta.word = (recipe_word_t) meta.word[1535:96];
            }
            if (count & 2 != 0) {
                hdr.entries2 = { meta.word[191:0] };
                meta.word = (recipe_word_t) meta.word[1535:192];
            }
            if (count & 4 != 0) {
                hdr.entries4 = { meta.word[383:0] };
                meta.word = (recipe_word_t) meta.word[1535:384];
            }
            if (count & 8 != 0) {
                hdr.entries8 = { meta.word[767:0] };
            }
        }
    }
}

// `copy` is twice the layer, plus one for a second segment. `meta.bytes` is 0 if the cell has
// moved on to another generation.
control ReadOut(inout headers_t hdr, inout metadata_t meta, in bit<16> copy, in time_t now) {
    ReadXor() read_xor;
    ReadRecipe() read_recipe;
    ticket_t ticket;
    generation_t generation;
    bit<16> length;
    time_t age;
    bit<32> index;

    action locate_recipe() { index = ticket.closed * RECIPE_WORDS; }
    action locate_rows() { index = ticket.closed * ROWS + (bit<32>) (hdr.repair.offset >> 8); }

    apply {
        ticket = meta.ticket0;
        if (copy >> 1 == 1) { ticket = meta.ticket1; }
        if (copy >> 1 == 2) { ticket = meta.ticket2; }
        if (copy >> 1 == 3) { ticket = meta.ticket3; }

        hdr.repair = { WIRE_VERSION, TYPE_REPAIR, meta.code.channel, meta.code.epoch,
                       meta.code.layers << 4 | (bit<8>) (copy >> 1), 0, 0, meta.code.r, 0,
                       ticket.interleave, 0, 0 };
        cell_flags.read(hdr.repair.flags, ticket.closed);
        cell_newest.read(hdr.repair.sequence, ticket.closed);
        cell_members.read(hdr.repair.count, ticket.closed);
        cell_opened.read(age, ticket.closed);
        // Units of 1024 microseconds are near enough to milliseconds.
        age = (now - age) >> 10;
        hdr.repair.age = age > 0xFFFF ? 0xFFFF : (bit<16>) age;

        cell_length.read(length, ticket.closed);
        if (copy & 1 == 0) {
            if (length > meta.code.whole) {
                length = meta.code.cut;
            }
            locate_recipe();
            read_recipe.apply(hdr, meta, index, hdr.repair.count);
            meta.bytes = COOKIE_BYTES + 20 + length + 12 * (bit<16>) hdr.repair.count;
        } else {
            hdr.repair.offset = meta.code.cut;
            length = length > meta.code.cut ? length - meta.code.cut : 0;
            meta.bytes = COOKIE_BYTES + 20 + length;
        }
        locate_rows();
        read_xor.apply(hdr, meta, index, length);

        // Last, because ingress runs in another thread and may claim the cell meanwhile.
        cell_generation.read(generation, ticket.closed);
        if (generation != ticket.closed_generation) {
            meta.bytes = 0;
        }
    }
}
