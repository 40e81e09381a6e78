// Before the clone: gives a member its sequence number and, in each layer, its cell and slot.
// Originals pass here in order, so it does not matter in which order their clones come round.

// Ends a bin's generation. Its repair leaves once the last clone is in.
control Close(in cell_t cell) {
    bit<8> awaited;

    apply {
        cell_awaited.read(awaited, cell);
        awaited = awaited & ~OPEN;
        cell_awaited.write(cell, awaited);
    }
}

// Empties a cell for a new generation. Passes that still name the old one are then dropped.
control Claim(in cell_t cell, in bit<8> flags, in time_t now) {
    bit<8> byte;
    generation_t generation;
    bit<32> word;

    action locate() {
        word = cell * RECIPE_WORDS;
        byte = flags | FLAG_UNFIRED;
    }

    apply {
        // First, so that a read-out that races with this finds out.
        cell_generation.read(generation, cell);
        generation = generation + 1;
        cell_generation.write(cell, generation);

        cell_awaited.read(byte, cell);
        if (byte & ~OPEN != 0) {
            dropped.count((bit<32>) DROPPED_SPOILED_BIN);
        }
        locate();
        cell_awaited.write(cell, OPEN);
        cell_opened.write(cell, now);
        cell_members.write(cell, 0);
        cell_flags.write(cell, byte);
        // Rows beyond the length count as empty.
        cell_length.write(cell, 0);
        cell_recipe.write(word, 0);
        word = word + 1;
        cell_recipe.write(word, 0);
        word = word + 1;
        cell_recipe.write(word, 0);
        word = word + 1;
        cell_recipe.write(word, 0);
    }
}

control AssignLayer(in code_t code, in bit<32> sequence, in bool restart, in time_t now,
                    in bit<32> layer, in bit<8> stride, inout ticket_t ticket) {
    Close() close;
    Claim() claim;
    Advance() advance;
    bit<32> index;
    bit<32> bin_index;
    bit<16> bin;
    bit<16> bank;
    bit<16> epoch;
    bit<8> round;
    bit<8> phase;
    bit<8> count;
    bool closed_previous;

    action locate_layer() { index = LAYER_INDEX(code, layer); }
    action locate_bin() { bin_index = index * MAX_INTERLEAVE + (bit<32>) bin; }
    // A bin's cells lie one interleave apart, and `bank` is the offset of the one in use.
    action locate_cell() { ticket.cell = index * LAYER_CELLS + (bit<32>) (bank + bin); }

    apply {
        locate_layer();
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

        locate_bin();
        bin_epoch.read(epoch, bin_index);
        bin_bank.read(bank, bin_index);
        locate_cell();
        count = 0;
        if (epoch == code.epoch) {
            cell_awaited.read(count, ticket.cell);
        }

        closed_previous = count & OPEN != 0 && phase == 0 && code.flags & FLAG_DELAYED != 0;
        if (closed_previous) {
            close.apply(ticket.cell);
            ticket.closed = ticket.cell;
            cell_generation.read(ticket.closed_generation, ticket.cell);
        }
        if (count & OPEN == 0 || closed_previous) {
            bank = bank + ticket.interleave;
            if (epoch != code.epoch || bank + ticket.interleave > LAYER_CELLS) {
                bank = 0;
            }
            locate_cell();
            bin_bank.write(bin_index, bank);
            bin_epoch.write(bin_index, code.epoch);
            claim.apply(ticket.cell, code.flags, now);
        }

        cell_generation.read(ticket.generation, ticket.cell);
        cell_members.read(count, ticket.cell);
        ticket.slot = count;
        count = count + 1;
        cell_members.write(ticket.cell, count);
        cell_awaited.read(count, ticket.cell);
        count = count + 1;
        cell_awaited.write(ticket.cell, count);
        cell_newest.write(ticket.cell, sequence);
        if (!closed_previous) {
            ticket.closed = ticket.cell;
            ticket.closed_generation = ticket.generation;
        }
        if (phase == code.r - 1 && code.flags & FLAG_DELAYED == 0) {
            close.apply(ticket.cell);
        }
        advance.apply(index, ticket.interleave, code.r, bin, round, phase);
    }
}

control Assign(inout metadata_t meta, in time_t now) {
    AssignLayer() layer;
    bit<16> epoch;
    bool restart;

    #define ASSIGN(n)                                                                  \
        if (n < meta.code.layers) {                                                    \
            layer.apply(meta.code, meta.member.sequence, restart, now, n,              \
                        meta.layer##n.stride, meta.ticket##n);                         \
        }

    apply {
        channel_epoch.read(epoch, (bit<32>) meta.code.channel);
        channel_sequence.read(meta.member.sequence, (bit<32>) meta.code.channel);
        restart = epoch != meta.code.epoch;
        if (restart) {
            channel_epoch.write((bit<32>) meta.code.channel, meta.code.epoch);
            meta.member.sequence = 0;
        }
        channel_sequence.write((bit<32>) meta.code.channel, meta.member.sequence + 1);
        ASSIGN(0)
        ASSIGN(1)
        ASSIGN(2)
        ASSIGN(3)
    }
}
