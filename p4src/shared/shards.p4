// A peer's traffic is split by address pair, and each shard is a channel with bins of its own.

// docs/wire-format.md gives the formula. Only the bits that an entry's mask names count.
control FindShard(in headers_t hdr, inout frame_t frame) {
#ifdef SHARD_BY_HASH_UNIT
    #define FOLD(x, n) (x[n + 5:n] ^ x[n + 11:n + 6] ^ x[n + 17:n + 12] ^ x[n + 23:n + 18])
    #define MIX(from, to) \
        @in_hash { frame.shard = 2w0 ++ (FOLD(from, 0) ^ FOLD(to, 0) ^ FOLD(to, 1)); }
#else
    // In one expression, since p4c-dpdk miscompiles the shorter way, in steps.
    #define FOLD(x, n) (x >> n ^ x >> (n + 6) ^ x >> (n + 12) ^ x >> (n + 18))
    #define MIX(from, to) frame.shard = (bit<8>) (FOLD(from, 0) ^ FOLD(to, 0) ^ FOLD(to, 1));
#endif

    action of_ipv4() { MIX(hdr.ipv4.source, hdr.ipv4.destination) }
    action of_ipv6() { MIX(hdr.ipv6.source_low, hdr.ipv6.destination_low) }

    apply {
        if (hdr.ipv4.isValid()) {
            of_ipv4();
        } else {
            of_ipv6();
        }
    }
}

// A peer's first shard has the peer's own number, and needs no entry.
control Shards(in frame_t frame, inout bit<8> channel) {
    action to_channel(bit<8> number) {
        channel = number;
    }

    action first_shard() {
        channel = frame.destination;
    }

    table shards {
        key = {
            frame.destination : ternary @name("destination");
            frame.shard : ternary @name("shard");
        }
        actions = { to_channel; @defaultonly first_shard; }
        const default_action = first_shard();
        size = CHANNEL_ENTRIES;
    }

    apply {
        shards.apply();
    }
}
