// Ticks close bins that have waited too long, while the channel's credit lasts. The rule is in
// docs/helper.md.

control FlushLayer(in code_t code, in bit<16> bin, in bit<32> due, in time_t now,
                   inout ticket_t ticket)(bit<32> layer) {
    bit<32> bin_index;
    bit<16> epoch;
    bit<16> bank;
    bit<8> awaited;
    time_t opened;

    apply {
        if (bin < ticket.interleave) {
            bin_index = LAYER_INDEX(code, layer) * MAX_INTERLEAVE + (bit<32>) bin;
            bin_epoch.read(epoch, bin_index);
            if (epoch == code.epoch) {
                bin_bank.read(bank, bin_index);
                ticket.cell = LAYER_INDEX(code, layer) * LAYER_CELLS + (bit<32>) (bank + bin);
                cell_awaited.read(awaited, ticket.cell);
                cell_opened.read(opened, ticket.cell);
                if (awaited & OPEN != 0 && now - opened > (time_t) due) {
                    close(ticket.cell);
                    cell_flags.write(ticket.cell, code.flags | FLAG_FLUSHED | FLAG_UNFIRED);
                    ticket.closed = ticket.cell;
                    cell_generation.read(ticket.closed_generation, ticket.cell);
                }
            }
        }
    }
}

control Flush(inout metadata_t meta, in tick_t tick, in time_t now) {
    FlushLayer(0) layer0;
    FlushLayer(1) layer1;
    FlushLayer(2) layer2;
    FlushLayer(3) layer3;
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
            layer0.apply(meta.code, tick.bin0, meta.layer0.due, now, meta.ticket0);
        }
        if ((int<32>) credit > (int<32>) (meta.credit_cap >> 1)) {
            layer1.apply(meta.code, tick.bin1, meta.layer1.due, now, meta.ticket1);
            layer2.apply(meta.code, tick.bin2, meta.layer2.due, now, meta.ticket2);
            layer3.apply(meta.code, tick.bin3, meta.layer3.due, now, meta.ticket3);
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
