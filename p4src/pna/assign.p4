// Before the clone: gives a member its sequence number and, in each layer, its cell and slot.
// Originals pass here in order, so it does not matter how late their clones come round.

// Empties a cell for a new generation. Clones that still name the old one are then dropped.
control Claim(in intrinsic_t intrinsic, in cell_t cell, in bit<8> flags) {
    bit<8> awaited;
    generation_t generation;

    apply {
        generation = cell_generation.read(cell);
        cell_generation.write(cell, generation + 1);
        awaited = cell_awaited.read(cell);
        if (awaited & ~OPEN != 0) {
            dropped.count((bit<32>) DROPPED_SPOILED_BIN, (bit<32>) intrinsic.length);
        }
        cell_awaited.write(cell, OPEN);
        cell_opened.write(cell, intrinsic.now);
        cell_members.write(cell, 0);
        cell_flags.write(cell, flags | FLAG_UNFIRED);
        // Blocks beyond the length count as empty.
        cell_length.write(cell, 0);
    }
}

control AssignLayer(in intrinsic_t intrinsic, in walk_t walk, in bit<16> last_epoch,
                    in bit<8> stride, inout ticket_t ticket)(bit<32> layer) {
    Claim() claim;
    Advance() advance;
    bit<32> index;
    bit<32> bin_index;
    cell_t first_cell;
    cell_t cell;
    bit<16> bin;
    bit<16> bank;
    bit<16> epoch;
    bit<8> round;
    bit<8> phase;
    bit<8> awaited;

    apply {
        index = LAYER_INDEX(walk, layer);
        bin = 0;
        round = 0;
        phase = 0;
        if (last_epoch == walk.epoch) {
            bin = layer_bin.read(index);
            round = layer_round.read(index);
            phase = layer_phase.read(index);
        }
        phase = phase + stride;
        if (phase >= walk.r) {
            phase = phase - walk.r;
        }

        // A bin's cells lie one interleave apart, and `bank` is the offset of the one in use.
        bin_index = index * MAX_INTERLEAVE + (bit<32>) bin;
        first_cell = index * LAYER_CELLS + (bit<32>) bin;
        epoch = bin_epoch.read(bin_index);
        bank = bin_bank.read(bin_index);
        cell = first_cell + (bit<32>) bank;
        awaited = 0;
        if (epoch == walk.epoch) {
            awaited = cell_awaited.read(cell);
        }

        if (phase == 0 && awaited >= OPEN && walk.flags & FLAG_DELAYED != 0) {
            awaited = awaited - OPEN;
            cell_awaited.write(cell, awaited);
            ticket.closed = cell;
            ticket.closed_generation = cell_generation.read(cell);
        }
        if (awaited < OPEN) {
            if (epoch != walk.epoch) {
                bank = 0;
            } else if (bank == 0 || bank + (ticket.interleave << 1) < BUSY_CELLS + 1) {
                bank = bank + ticket.interleave;
            } else {
                bank = 0;
            }
            cell = first_cell + (bit<32>) bank;
            bin_bank.write(bin_index, bank);
            bin_epoch.write(bin_index, walk.epoch);
            claim.apply(intrinsic, cell, walk.flags);
            awaited = OPEN;
        }

        ticket.cell = cell;
        ticket.generation = cell_generation.read(cell);
        ticket.slot = cell_members.read(cell);
        cell_members.write(cell, ticket.slot + 1);
        cell_newest.write(cell, walk.sequence);
        if (ticket.closed == NO_CELL) {
            ticket.closed = cell;
            ticket.closed_generation = ticket.generation;
        }
        if (phase + 1 == walk.r && walk.flags & FLAG_DELAYED == 0) {
            awaited = awaited - OPEN;
        }
        cell_awaited.write(cell, awaited + 1);
        advance.apply(index, ticket.interleave, walk.r, bin, round, phase);
    }
}

control Assign(inout headers_t hdr, inout metadata_t meta) {
    AssignLayer(0) layer0;
    AssignLayer(1) layer1;
    AssignLayer(2) layer2;
    AssignLayer(3) layer3;
    bit<32> channel;
    bit<16> epoch;

    apply {
        channel = (bit<32>) meta.channel;
        epoch = channel_epoch.read(channel);
        hdr.walk.length = meta.length;
        hdr.walk.sequence = channel_sequence.read(channel);
        if (epoch != hdr.walk.epoch) {
            channel_epoch.write(channel, hdr.walk.epoch);
            hdr.walk.sequence = 0;
        }
        channel_sequence.write(channel, hdr.walk.sequence + 1);

        layer0.apply(hdr.intrinsic, hdr.walk, epoch, meta.stride0, hdr.ticket0);
        if (hdr.walk.layers > 1) {
            layer1.apply(hdr.intrinsic, hdr.walk, epoch, meta.stride1, hdr.ticket1);
        }
        if (hdr.walk.layers > 2) {
            layer2.apply(hdr.intrinsic, hdr.walk, epoch, meta.stride2, hdr.ticket2);
        }
        if (hdr.walk.layers > 3) {
            layer3.apply(hdr.intrinsic, hdr.walk, epoch, meta.stride3, hdr.ticket3);
        }
    }
}
