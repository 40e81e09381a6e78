// Computes a member's identifier, and with it the recipe entry.

// 0x00FF00FF...: all ones, divided by 0x0101.
const row_t LOW_BYTES = (row_t) (((1 << 2047) - 1 + (1 << 2047)) / 0x0101);

// `hash` cannot be given a state to go on from. For a reflected CRC it is the same to XOR that
// state, low byte first, into the start of the row.
#define HASH_ROW(n)                                                                           \
    if (hdr.row##n.isValid()) {                                                               \
        meta.row = hdr.row##n.bits;                                                           \
        swap();                                                                               \
        hash(crc16, HashAlgorithm.crc16, 16w0,                                                \
             { meta.row ^ (crc16[7:0] ++ crc16[15:8] ++ 2032w0) }, 32w0x10000);               \
        hash(crc32, HashAlgorithm.crc32, 32w0,                                                \
             { meta.row ^ (crc32[7:0] ++ crc32[15:8] ++ crc32[23:16] ++ crc32[31:24]          \
                           ++ 2016w0) }, 64w0x100000000);                                     \
    }

control Identify(inout headers_t hdr, inout metadata_t meta, out bit<96> entry) {
    bit<16> crc16;
    // Inverted, since BMv2's CRC-32 inverts before and after.
    bit<32> crc32;
    bit<32> restore;

    action swap() { meta.row = (meta.row & LOW_BYTES) << 8 | (meta.row >> 8) & LOW_BYTES; }

    action make_entry() {
        restore = meta.member.ttl ++ meta.member.tos ++ meta.member.sequence[15:0];
        entry = meta.member.length ++ crc16 ++ (~crc32 ^ restore) ++ restore;
    }

    apply {
        crc16 = 0;
        crc32 = 0xFFFFFFFF;
        HASH_ROW(5)
        HASH_ROW(4)
        HASH_ROW(3)
        HASH_ROW(2)
        HASH_ROW(1)
        HASH_ROW(0)
        make_entry();
    }
}
