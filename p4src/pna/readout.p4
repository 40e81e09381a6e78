// Grows a segment from the back: eight recipe entries and four blocks a pass, then its header.
// Whatever the packet held before stays behind the segment, and the switch cuts it off.

control ReadEntry(inout walk_t walk, inout entry_t entry) {
    apply {
        if (walk.entries != 0) {
            entry.setValid();
            entry.identifier = entry_identifier.read(walk.next_entry);
            entry.restore = entry_restore.read(walk.next_entry);
            walk.next_entry = walk.next_entry + 1;
            walk.entries = walk.entries - 1;
        }
    }
}

#define READ_WORD(n) block.word##n = cell_xor##n.read(walk.block);

control ReadBlock(inout walk_t walk, inout block_t block) {
    apply {
        if (walk.bytes >= BLOCK_BYTES) {
            block.setValid();
            EACH_WORD(READ_WORD)
            walk.block = walk.block + 1;
            walk.bytes = walk.bytes - BLOCK_BYTES;
        }
    }
}

#define READ_QUARTER(quarter, a, b, c, d)                    \
    quarter.setValid();                                      \
    quarter.word0 = cell_xor##a.read(hdr.walk.block);        \
    quarter.word1 = cell_xor##b.read(hdr.walk.block);        \
    quarter.word2 = cell_xor##c.read(hdr.walk.block);        \
    quarter.word3 = cell_xor##d.read(hdr.walk.block);

// The segment is complete once `hdr.repair` is valid.
control ReadOut(inout headers_t hdr) {
    ReadEntry() entry0;
    ReadEntry() entry1;
    ReadEntry() entry2;
    ReadEntry() entry3;
    ReadEntry() entry4;
    ReadEntry() entry5;
    ReadEntry() entry6;
    ReadEntry() entry7;
    ReadBlock() block0;
    ReadBlock() block1;
    ReadBlock() block2;
    ReadBlock() block3;
    time_t age;

    apply {
        if (hdr.walk.entries != 0) {
            entry7.apply(hdr.walk, hdr.entry7);
            entry6.apply(hdr.walk, hdr.entry6);
            entry5.apply(hdr.walk, hdr.entry5);
            entry4.apply(hdr.walk, hdr.entry4);
            entry3.apply(hdr.walk, hdr.entry3);
            entry2.apply(hdr.walk, hdr.entry2);
            entry1.apply(hdr.walk, hdr.entry1);
            entry0.apply(hdr.walk, hdr.entry0);
        }
        if (hdr.walk.entries == 0) {
            block3.apply(hdr.walk, hdr.block3);
            block2.apply(hdr.walk, hdr.block2);
            block1.apply(hdr.walk, hdr.block1);
            block0.apply(hdr.walk, hdr.block0);
            if (hdr.walk.bytes < BLOCK_BYTES) {
                if (hdr.walk.bytes >= 32) { READ_QUARTER(hdr.quarter3, 12, 13, 14, 15) }
                if (hdr.walk.bytes >= 64) { READ_QUARTER(hdr.quarter2, 8, 9, 10, 11) }
                if (hdr.walk.bytes >= 96) { READ_QUARTER(hdr.quarter1, 4, 5, 6, 7) }

                // Units of 1024 microseconds are near enough to milliseconds.
                age = cell_opened.read(hdr.walk.cell);
                age = (hdr.intrinsic.now - age) >> 10;
                if (age > 0xFFFF) {
                    age = 0xFFFF;
                }
                hdr.repair = { WIRE_VERSION, TYPE_REPAIR, hdr.walk.channel, hdr.walk.epoch,
                               hdr.walk.layers << 4 | hdr.walk.layer, 0, 0, hdr.walk.r, 0,
                               hdr.walk.interleave, (bit<16>) age, hdr.walk.offset };
                hdr.repair.flags = cell_flags.read(hdr.walk.cell);
                hdr.repair.sequence = cell_newest.read(hdr.walk.cell);
                hdr.repair.count = cell_members.read(hdr.walk.cell);
            }
        }
    }
}
