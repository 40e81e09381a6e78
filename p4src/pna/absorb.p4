// XORs a member into one cell per layer, four blocks a pass, and enters it in the recipes.

// The switch runs a whole block of either as one vector operation, as long as every use of these
// registers is a run of words with one index: see helper/switch/swx/src/fuse.rs.
#define XOR_WORD(n)                     \
    word = cell_xor##n.read(index);     \
    word = word ^ block.word##n;        \
    cell_xor##n.write(index, word);

#define STORE_WORD(n) cell_xor##n.write(index, block.word##n);

// From `empty` on, the cell's blocks hold nothing yet.
control AbsorbBlock(in block_t block, inout bit<32> index, in bit<32> empty) {
    bit<64> word;

    apply {
        if (block.isValid()) {
            index = index - 1;
            if (index >= empty) {
                EACH_WORD(STORE_WORD)
            } else {
                EACH_WORD(XOR_WORD)
            }
        }
    }
}

control AbsorbLayer(in block_t block0, in block_t block1, in block_t block2, in block_t block3,
                    inout ticket_t ticket) {
    AbsorbBlock() absorb0;
    AbsorbBlock() absorb1;
    AbsorbBlock() absorb2;
    AbsorbBlock() absorb3;
    bit<32> index;

    apply {
        if (ticket.cell != NO_CELL) {
            index = ticket.block;
            absorb0.apply(block0, index, ticket.empty);
            absorb1.apply(block1, index, ticket.empty);
            absorb2.apply(block2, index, ticket.empty);
            absorb3.apply(block3, index, ticket.empty);
            ticket.block = index;
        }
    }
}

// After the last block.
control Enter(in bit<64> identifier, in bit<32> restore, in ticket_t ticket) {
    bit<32> index;
    bit<8> awaited;

    apply {
        if (ticket.cell != NO_CELL) {
            index = ticket.cell << CELL_ENTRIES_SHIFT | (bit<32>) ticket.slot;
            entry_identifier.write(index, identifier);
            entry_restore.write(index, restore);
            awaited = cell_awaited.read(ticket.cell);
            cell_awaited.write(ticket.cell, awaited - 1);
        }
    }
}

control Absorb(inout headers_t hdr) {
    AbsorbLayer() layer0;
    AbsorbLayer() layer1;
    AbsorbLayer() layer2;
    AbsorbLayer() layer3;
    Identify() identify0;
    Identify() identify1;
    Identify() identify2;
    Identify() identify3;
    Enter() enter0;
    Enter() enter1;
    Enter() enter2;
    Enter() enter3;
    bit<64> identifier;

    apply {
        layer0.apply(hdr.block0, hdr.block1, hdr.block2, hdr.block3, hdr.ticket0);
        layer1.apply(hdr.block0, hdr.block1, hdr.block2, hdr.block3, hdr.ticket1);
        layer2.apply(hdr.block0, hdr.block1, hdr.block2, hdr.block3, hdr.ticket2);
        layer3.apply(hdr.block0, hdr.block1, hdr.block2, hdr.block3, hdr.ticket3);
        identify0.apply(hdr.walk, hdr.block0);
        identify1.apply(hdr.walk, hdr.block1);
        identify2.apply(hdr.walk, hdr.block2);
        identify3.apply(hdr.walk, hdr.block3);
        if (hdr.walk.block == 0) {
            identifier = (bit<64>) hdr.walk.length << 48 | hdr.walk.start16 >> 16
                | hdr.walk.start32 >> 48 | hdr.walk.start32 << 16 >> 48 << 16;
            identifier = identifier ^ (bit<64>) hdr.walk.restore;
            enter0.apply(identifier, hdr.walk.restore, hdr.ticket0);
            enter1.apply(identifier, hdr.walk.restore, hdr.ticket1);
            enter2.apply(identifier, hdr.walk.restore, hdr.ticket2);
            enter3.apply(identifier, hdr.walk.restore, hdr.ticket3);
        }
    }
}
