// Finds the cells that this walk completed, and marks their segments as due.

control FireLayer(inout walk_t walk, in ticket_t ticket)(bit<8> first_segment) {
    generation_t generation;
    bit<8> awaited;
    bit<8> flags;
    bit<16> length;

    apply {
        if (ticket.closed != NO_CELL) {
            awaited = cell_awaited.read(ticket.closed);
            if (awaited == 0) {
                generation = cell_generation.read(ticket.closed);
                flags = cell_flags.read(ticket.closed);
                if (generation == ticket.closed_generation && flags >= FLAG_UNFIRED) {
                    cell_flags.write(ticket.closed, flags - FLAG_UNFIRED);
                    walk.due = walk.due | first_segment;
                    length = cell_length.read(ticket.closed);
                    if (length > walk.whole) {
                        walk.due = walk.due | first_segment << 1;
                    }
                }
            }
        }
    }
}

control Fire(inout headers_t hdr) {
    FireLayer(0x01) layer0;
    FireLayer(0x04) layer1;
    FireLayer(0x10) layer2;
    FireLayer(0x40) layer3;

    apply {
        layer0.apply(hdr.walk, hdr.ticket0);
        layer1.apply(hdr.walk, hdr.ticket1);
        layer2.apply(hdr.walk, hdr.ticket2);
        layer3.apply(hdr.walk, hdr.ticket3);
    }
}
