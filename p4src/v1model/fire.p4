// Finds the cells that this pass completed, and turns the packet into one job per segment.

control FireLayer(in code_t code, in ticket_t ticket, inout bit<16> group, inout bit<16> needed,
                  in bit<8> layer) {
    generation_t generation;
    bit<8> awaited;
    bit<8> flags;
    bit<16> length;

    apply {
        if (layer < code.layers && ticket.closed != NO_CELL) {
            cell_awaited.read(awaited, ticket.closed);
            if (awaited == 0) {
                cell_generation.read(generation, ticket.closed);
                cell_flags.read(flags, ticket.closed);
                if (generation == ticket.closed_generation && flags & FLAG_UNFIRED != 0) {
                    flags = flags & ~FLAG_UNFIRED;
                    cell_flags.write(ticket.closed, flags);
                    cell_length.read(length, ticket.closed);
                    group = group | 16w1 << 2 * layer;
                    if (length > code.whole) {
                        group = group | 16w2 << 2 * layer;
                        length = code.whole;
                    }
                    length = length + 12 * (bit<16>) code.r + MAX_HEADERS;
                    if (length > needed) {
                        needed = length;
                    }
                }
            }
        }
    }
}

control Fire(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    FireLayer() layer;

    apply {
        layer.apply(meta.code, meta.ticket0, meta.group, meta.needed, 0);
        layer.apply(meta.code, meta.ticket1, meta.group, meta.needed, 1);
        layer.apply(meta.code, meta.ticket2, meta.group, meta.needed, 2);
        layer.apply(meta.code, meta.ticket3, meta.group, meta.needed, 3);

        if (meta.group == 0) {
            mark_to_drop(standard);
        } else if (meta.needed <= meta.room) {
            meta.stage = STAGE_JOB;
            standard.mcast_grp = meta.group;
        } else {
            // This packet cannot grow that far. The helper sends the job back in one that can.
            meta.stage = STAGE_FRAME;
            hdr.shim = { 0, 0, ETHER_SHIM, SHIM_CARRIER, SIDE_LAN };
            hdr.carrier = { meta.needed - MAX_GROWTH / 2, meta.group, meta.code,
                            meta.ticket0, meta.ticket1, meta.ticket2, meta.ticket3 };
            standard.egress_spec = meta.helper_port;
        }
    }
}
