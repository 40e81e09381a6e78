// Before the clone: gives a member its sequence number and, in each layer, its cell and slot.
// Originals pass here in order, so it does not matter in which order their clones come round.

#define LAYER_INDEX(code, layer) (((bit<32>) code.channel - 1) * LAYERS + layer)

// Ends a bin's generation. Its repair leaves once the last clone is in.
action close(in cell_t cell) {
    bit<8> awaited;
    cell_awaited.read(awaited, cell);
    cell_awaited.write(cell, awaited & ~OPEN);
}

// Empties a cell for a new generation. Passes that still name the old one are then dropped.
control Claim(in cell_t cell, in bit<8> flags, in time_t now) {
    bit<8> awaited;
    generation_t generation;

    apply {
        // First, so that a read-out that races with this finds out.
        cell_generation.read(generation, cell);
        cell_generation.write(cell, generation + 1);

        cell_awaited.read(awaited, cell);
        if (awaited & ~OPEN != 0) {
            dropped.count((bit<32>) DROPPED_SPOILED_BIN);
        }
        cell_awaited.write(cell, OPEN);
        cell_opened.write(cell, now);
        cell_members.write(cell, 0);
        cell_flags.write(cell, flags | FLAG_UNFIRED);
        // Rows beyond the length count as empty.
        cell_length.write(cell, 0);
        cell_recipe.write(cell * RECIPE_WORDS, 0);
        cell_recipe.write(cell * RECIPE_WORDS + 1, 0);
        cell_recipe.write(cell * RECIPE_WORDS + 2, 0);
        cell_recipe.write(cell * RECIPE_WORDS + 3, 0);
    }
}

control AssignLayer(in code_t code, in member_t member, in bool restart, in time_t now,
                    in bit<8> stride, inout ticket_t ticket)(bit<32> layer) {
    Claim() claim;
    bit<32> index;
    bit<32> bin_index;
    bit<16> bin;
    bit<16> bank;
    bit<16> epoch;
    bit<8> round;
    bit<8> phase;
    bit<8> awaited;
    bool closed_previous;

    apply {
        index = LAYER_INDEX(code, layer);
        layer_bin.read(bin, index);
        layer_round.read(round, index);
        layer_phase.read(phase, index);
        if (restart) {
            bin = 0;
            round = 0;
            phase = 0;
        }
        phase = phase + stride;
        if (phase >= code.r) {
            phase = phase - code.r;
        }

        // A bin's cells lie one interleave apart, and `bank` is the offset of the one in use.
        bin_index = index * MAX_INTERLEAVE + (bit<32>) bin;
        bin_epoch.read(epoch, bin_index);
        bin_bank.read(bank, bin_index);
        ticket.cell = index * LAYER_CELLS + (bit<32>) (bank + bin);
        awaited = 0;
        if (epoch == code.epoch) {
            cell_awaited.read(awaited, ticket.cell);
        }

        closed_previous = awaited & OPEN != 0 && phase == 0 && code.flags & FLAG_DELAYED != 0;
        if (closed_previous) {
            close(ticket.cell);
            ticket.closed = ticket.cell;
            cell_generation.read(ticket.closed_generation, ticket.cell);
        }
        if (awaited & OPEN == 0 || closed_previous) {
            bank = bank + ticket.interleave;
            if (epoch != code.epoch || bank + ticket.interleave > LAYER_CELLS) {
                bank = 0;
            }
            ticket.cell = index * LAYER_CELLS + (bit<32>) (bank + bin);
            bin_bank.write(bin_index, bank);
            bin_epoch.write(bin_index, code.epoch);
            claim.apply(ticket.cell, code.flags, now);
        }

        cell_generation.read(ticket.generation, ticket.cell);
        cell_members.read(ticket.slot, ticket.cell);
        cell_members.write(ticket.cell, ticket.slot + 1);
        cell_awaited.read(awaited, ticket.cell);
        cell_awaited.write(ticket.cell, awaited + 1);
        cell_newest.write(ticket.cell, member.sequence);
        if (!closed_previous) {
            ticket.closed = ticket.cell;
            ticket.closed_generation = ticket.generation;
        }
        if (phase == code.r - 1 && code.flags & FLAG_DELAYED == 0) {
            close(ticket.cell);
        }

        // The schedule of docs/wire-format.md, one member on.
        bin = bin + 1;
        if (bin == ticket.interleave) {
            bin = 0;
            round = round == code.r - 1 ? 0 : round + 1;
            phase = round;
        }
        layer_bin.write(index, bin);
        layer_round.write(index, round);
        layer_phase.write(index, phase);
    }
}

control Assign(inout metadata_t meta, in time_t now) {
    AssignLayer(0) layer0;
    AssignLayer(1) layer1;
    AssignLayer(2) layer2;
    AssignLayer(3) layer3;
    bit<16> epoch;
    bool restart;

    apply {
        channel_epoch.read(epoch, (bit<32>) meta.code.channel);
        channel_sequence.read(meta.member.sequence, (bit<32>) meta.code.channel);
        restart = epoch != meta.code.epoch;
        if (restart) {
            channel_epoch.write((bit<32>) meta.code.channel, meta.code.epoch);
            meta.member.sequence = 0;
        }
        channel_sequence.write((bit<32>) meta.code.channel, meta.member.sequence + 1);

        layer0.apply(meta.code, meta.member, restart, now, meta.layer0.stride, meta.ticket0);
        if (meta.code.layers > 1) {
            layer1.apply(meta.code, meta.member, restart, now, meta.layer1.stride, meta.ticket1);
        }
        if (meta.code.layers > 2) {
            layer2.apply(meta.code, meta.member, restart, now, meta.layer2.stride, meta.ticket2);
        }
        if (meta.code.layers > 3) {
            layer3.apply(meta.code, meta.member, restart, now, meta.layer3.stride, meta.ticket3);
        }
    }
}
