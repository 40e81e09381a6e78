// Ticks close bins that have waited too long, while the channel's credit lasts. The rule is in
// docs/helper.md.

control FlushLayer(in code_t code, in bit<16> bin, in bit<32> due, in time_t now,
                   in bit<32> layer, inout ticket_t ticket) {
    Close() close;
    bit<32> bin_index;
    bit<16> epoch;
    bit<16> bank;
    bit<8> awaited;
    bit<8> flags;
    time_t opened;

    action locate_bin() { bin_index = LAYER_INDEX(code, layer) * MAX_INTERLEAVE + (bit<32>) bin; }
    action locate_cell() {
        ticket.cell = LAYER_INDEX(code, layer) * LAYER_CELLS + (bit<32>) (bank + bin);
    }

    apply {
        if (bin < ticket.interleave) {
            locate_bin();
            bin_epoch.read(epoch, bin_index);
            if (epoch == code.epoch) {
                bin_bank.read(bank, bin_index);
                locate_cell();
                cell_awaited.read(awaited, ticket.cell);
                cell_opened.read(opened, ticket.cell);
                if (awaited & OPEN != 0 && now - opened > (time_t) due) {
                    close.apply(ticket.cell);
                    cell_flags.read(flags, ticket.cell);
                    flags = flags | FLAG_FLUSHED;
                    cell_flags.write(ticket.cell, flags);
                    ticket.closed = ticket.cell;
                    cell_generation.read(ticket.closed_generation, ticket.cell);
                }
            }
        }
    }
}

control Flush(inout metadata_t meta, in tick_t tick, in time_t now) {
    FlushLayer() layer;
    bit<32> credit;

    apply {
        channel_credit.read(credit, (bit<32>) meta.code.channel);
        credit = credit + (tick.credit > meta.credit_cap ? meta.credit_cap : tick.credit);
        if ((int<32>) credit > (int<32>) meta.credit_cap) {
            credit = meta.credit_cap;
        }
        channel_credit.write((bit<32>) meta.code.channel, credit);

        meta.ticket0.closed = NO_CELL;
        meta.ticket1.closed = NO_CELL;
        meta.ticket2.closed = NO_CELL;
        meta.ticket3.closed = NO_CELL;
        if ((int<32>) credit > 0) {
            layer.apply(meta.code, tick.bin0, meta.layer0.due, now, 0, meta.ticket0);
        }
        if ((int<32>) credit > (int<32>) (meta.credit_cap >> 1)) {
            layer.apply(meta.code, tick.bin1, meta.layer1.due, now, 1, meta.ticket1);
            layer.apply(meta.code, tick.bin2, meta.layer2.due, now, 2, meta.ticket2);
            layer.apply(meta.code, tick.bin3, meta.layer3.due, now, 3, meta.ticket3);
        }
    }
}

// Takes a finished segment's bytes from the credit.
control Charge(in code_t code, in bit<32> bytes) {
    bit<32> credit;

    apply {
        channel_credit.read(credit, (bit<32>) code.channel);
        if (code.flags & FLAG_FLUSHED != 0 || (int<32>) credit > (int<32>) bytes) {
            credit = credit - bytes;
        } else if ((int<32>) credit > 0) {
            credit = 0;
        }
        channel_credit.write((bit<32>) code.channel, credit);
    }
}
