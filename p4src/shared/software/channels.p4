// A channel's whole code is one entry, so a change takes effect between two packets. Each
// architecture says where it keeps the parameters, in LOAD_CODE and LOAD_LAYER.

control Channels(inout headers_t hdr, inout metadata_t meta) {
    action protect(bit<16> epoch, bit<8> r, bit<8> layers, bit<8> flags, bit<16> max_length,
                   bit<16> whole, bit<16> cut, bit<32> credit_cap,
                   bit<16> interleave0, bit<8> stride0, bit<32> due0,
                   bit<16> interleave1, bit<8> stride1, bit<32> due1,
                   bit<16> interleave2, bit<8> stride2, bit<32> due2,
                   bit<16> interleave3, bit<8> stride3, bit<32> due3) {
        meta.reason = PROTECTED;
        meta.max_length = max_length;
        meta.credit_cap = credit_cap;
        LOAD_CODE
        LOAD_LAYER(0)
        LOAD_LAYER(1)
        LOAD_LAYER(2)
        LOAD_LAYER(3)
    }

    // The peer is silent, or there is no way to it yet.
    action hold() {
        meta.reason = UNPROTECTED_HELD;
    }

    action no_channel() {
        meta.reason = UNPROTECTED_NO_CHANNEL;
    }

    table channels {
        key = { CHANNEL : exact @name("channel"); }
        actions = { protect; hold; no_channel; }
        const default_action = no_channel();
        size = CHANNEL_ENTRIES;
    }

    apply {
        channels.apply();
    }
}
