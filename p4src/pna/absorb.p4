// XORs a member into one cell per layer, four blocks a pass, and enters it in the recipes.

// Three instructions a word and layer: this is where the pipeline spends most of its time.
#define XOR_WORD(n)                     \
    word = cell_xor##n.read(index);     \
    word = word ^ block.word##n;        \
    cell_xor##n.write(index, word);

#define STORE_WORD(n) cell_xor##n.write(index, block.word##n);

control AbsorbLayer(in block_t block, in bit<32> number, in ticket_t ticket) {
    bit<32> index;
    bit<64> word;

    apply {
        if (ticket.cell != NO_CELL) {
            index = ticket.cell << CELL_BLOCKS_SHIFT | number;
            if (number < (bit<32>) ticket.filled) {
                EACH_WORD(XOR_WORD)
            } else {
                EACH_WORD(STORE_WORD)
            }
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

control AbsorbBlock(inout walk_t walk, inout block_t block, in ticket_t ticket0,
                    in ticket_t ticket1, in ticket_t ticket2, in ticket_t ticket3) {
    AbsorbLayer() layer0;
    AbsorbLayer() layer1;
    AbsorbLayer() layer2;
    AbsorbLayer() layer3;
    Identify() identify;

    apply {
        if (block.isValid()) {
            walk.block = walk.block - 1;
            layer0.apply(block, walk.block, ticket0);
            layer1.apply(block, walk.block, ticket1);
            layer2.apply(block, walk.block, ticket2);
            layer3.apply(block, walk.block, ticket3);
            identify.apply(walk, block);
            block.setInvalid();
        }
    }
}

control Absorb(inout headers_t hdr) {
    AbsorbBlock() block0;
    AbsorbBlock() block1;
    AbsorbBlock() block2;
    AbsorbBlock() block3;
    Enter() enter0;
    Enter() enter1;
    Enter() enter2;
    Enter() enter3;
    bit<64> identifier;

    apply {
        block0.apply(hdr.walk, hdr.block0, hdr.ticket0, hdr.ticket1, hdr.ticket2, hdr.ticket3);
        block1.apply(hdr.walk, hdr.block1, hdr.ticket0, hdr.ticket1, hdr.ticket2, hdr.ticket3);
        block2.apply(hdr.walk, hdr.block2, hdr.ticket0, hdr.ticket1, hdr.ticket2, hdr.ticket3);
        block3.apply(hdr.walk, hdr.block3, hdr.ticket0, hdr.ticket1, hdr.ticket2, hdr.ticket3);
        if (hdr.walk.block == 0) {
            identifier = (bit<64>) hdr.walk.length << 48 | (bit<64>) hdr.walk.crc16 << 32
                | (bit<64>) (hdr.walk.crc32 ^ hdr.walk.restore);
            enter0.apply(identifier, hdr.walk.restore, hdr.ticket0);
            enter1.apply(identifier, hdr.walk.restore, hdr.ticket1);
            enter2.apply(identifier, hdr.walk.restore, hdr.ticket2);
            enter3.apply(identifier, hdr.walk.restore, hdr.ticket3);
        }
    }
}
