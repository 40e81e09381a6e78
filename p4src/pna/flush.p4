// Ticks close bins that have waited too long, while the channel's credit lasts. The rule is in
// docs/helper.md.

control FlushLayer(in walk_t walk, in bit<16> bin, in bit<32> due, in time_t now,
                   inout ticket_t ticket)(bit<32> layer) {
    bit<32> bin_index;
    cell_t cell;
    bit<16> epoch;
    bit<16> bank;
    bit<8> awaited;
    time_t opened;

    apply {
        if (bin < ticket.interleave) {
            bin_index = LAYER_INDEX(walk, layer) * MAX_INTERLEAVE + (bit<32>) bin;
            epoch = bin_epoch.read(bin_index);
            if (epoch == walk.epoch) {
                bank = bin_bank.read(bin_index);
                cell = LAYER_INDEX(walk, layer) * LAYER_CELLS + (bit<32>) (bank + bin);
                awaited = cell_awaited.read(cell);
                opened = cell_opened.read(cell);
                if (awaited >= OPEN && now >= opened + (time_t) due + 1) {
                    cell_awaited.write(cell, awaited - OPEN);
                    cell_flags.write(cell, walk.flags | FLAG_FLUSHED | FLAG_UNFIRED);
                    ticket.closed = cell;
                    ticket.closed_generation = cell_generation.read(cell);
                }
            }
        }
    }
}

control Flush(inout headers_t hdr, inout metadata_t meta) {
    FlushLayer(0) layer0;
    FlushLayer(1) layer1;
    FlushLayer(2) layer2;
    FlushLayer(3) layer3;
    bit<32> credit;
    bit<32> earned;

    apply {
        earned = hdr.tick.credit;
        if (earned > meta.credit_cap) {
            earned = meta.credit_cap;
        }
        credit = channel_credit.read((bit<32>) meta.channel);
        credit = credit + earned;
        if (credit > NO_CREDIT + meta.credit_cap) {
            credit = NO_CREDIT + meta.credit_cap;
        }
        channel_credit.write((bit<32>) meta.channel, credit);

        if (credit > NO_CREDIT) {
            layer0.apply(hdr.walk, hdr.tick.bin0, meta.due0, hdr.intrinsic.now, hdr.ticket0);
        }
        if (credit > NO_CREDIT + (meta.credit_cap >> 1)) {
            layer1.apply(hdr.walk, hdr.tick.bin1, meta.due1, hdr.intrinsic.now, hdr.ticket1);
            layer2.apply(hdr.walk, hdr.tick.bin2, meta.due2, hdr.intrinsic.now, hdr.ticket2);
            layer3.apply(hdr.walk, hdr.tick.bin3, meta.due3, hdr.intrinsic.now, hdr.ticket3);
        }
        hdr.tick.setInvalid();
    }
}

// Counts a finished segment, and takes its bytes from the credit.
control Charge(inout headers_t hdr) {
    bit<32> credit;
    bit<32> least;

    apply {
        COUNT(repairs, hdr.walk.channel);
        least = NO_CREDIT;
        if (hdr.repair.flags & FLAG_FLUSHED != 0) {
            least = 0;
            if (hdr.repair.offset == 0) {
                COUNT(flushes, hdr.walk.channel);
            }
        }
        credit = channel_credit.read((bit<32>) hdr.walk.channel);
        if (credit > least + (bit<32>) hdr.intrinsic.length) {
            credit = credit - (bit<32>) hdr.intrinsic.length;
        } else if (credit > least) {
            credit = least;
        }
        channel_credit.write((bit<32>) hdr.walk.channel, credit);
    }
}
