// A channel's budget for flushes, by the rule in docs/helper.md. A tick earns `bytes`, and a
// finished segment spends them.

control Credit(in head_t head, in bit<8> flags, in bit<32> bytes, in bit<32> cap,
               inout bit<32> credit) {
    // The credit, and what it lacks of the cap. An ALU sees only two values of the packet's, so it
    // could not work the second out.
    PAIR_REGISTER(32, credits, CHANNELS + 1);
    PAIR_UPDATE(earn, credits, 32, {
        if (value.high <= bytes) {
            value.low = cap;
            value.high = 0;
        } else {
            value.low = value.low + bytes;
            value.high = value.high - bytes;
        }
        result = value.low;
    })
    PAIR_UPDATE(borrow, credits, 32, {
        value.low = value.low - bytes;
        value.high = value.high + bytes;
        result = 0;
    })
    PAIR_UPDATE(spend, credits, 32, {
        if ((int<32>) value.low > (int<32>) bytes) {
            value.low = value.low - bytes;
            value.high = value.high + bytes;
        } else if ((int<32>) value.low > 0) {
            value.low = 0;
            value.high = cap;
        }
        result = 0;
    })

    action tick() { FETCH(credit, earn, (index_t) head.channel); }
    action flushed() { STORE(borrow, (index_t) head.channel); }
    action scheduled() { STORE(spend, (index_t) head.channel); }

    table account {
        key = { head.op : ternary; flags : ternary; }
        actions = { tick; flushed; scheduled; @defaultonly NoAction; }
        const entries = {
            (OP_TICK, _) : tick();
            (OP_REPAIR, FLAG_FLUSHED &&& FLAG_FLUSHED) : flushed();
            (OP_REPAIR, _) : scheduled();
        }
        const default_action = NoAction();
        size = 3;
    }

    apply {
        account.apply();
    }
}
