// Before a member's first block: drops out of cells that have moved on, and makes room in the rest.
//
// The switch takes a packet through all its recirculations before it starts the next. So a cell
// that is current here is still current when the walk ends.

control JoinLayer(in intrinsic_t intrinsic, in walk_t walk, inout ticket_t ticket) {
    generation_t generation;
    bit<16> length;

    apply {
        if (ticket.cell != NO_CELL) {
            generation = cell_generation.read(ticket.cell);
            if (generation != ticket.generation) {
                dropped.count((bit<32>) DROPPED_STALE_PASS, (bit<32>) intrinsic.length);
                ticket.cell = NO_CELL;
            } else {
                length = cell_length.read(ticket.cell);
                ticket.block = ticket.cell << CELL_BLOCKS_SHIFT | walk.block;
                ticket.empty = ticket.cell << CELL_BLOCKS_SHIFT
                    | (bit<32>) ((length + (BLOCK_BYTES - 1)) >> BLOCK_SHIFT);
                if (walk.length > length) {
                    cell_length.write(ticket.cell, (walk.length + 31) & ~16w31);
                }
            }
        }
    }
}

control Join(inout headers_t hdr) {
    JoinLayer() layer0;
    JoinLayer() layer1;
    JoinLayer() layer2;
    JoinLayer() layer3;

    apply {
        layer0.apply(hdr.intrinsic, hdr.walk, hdr.ticket0);
        layer1.apply(hdr.intrinsic, hdr.walk, hdr.ticket1);
        layer2.apply(hdr.intrinsic, hdr.walk, hdr.ticket2);
        layer3.apply(hdr.intrinsic, hdr.walk, hdr.ticket3);
    }
}
