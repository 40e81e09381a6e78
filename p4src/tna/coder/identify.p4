// Carries both CRCs of the identifier on over one row, 64 bytes at a time.
//
// A hash unit cannot be given a state to go on from. For a reflected CRC it is the same to XOR that
// state, low byte first, into the first bytes. With the bytes of each pair swapped, those are the
// first word's halves as they stand.

#define PAIR(half) half[7:0] THEN half[15:8]
#define WORD(word) word[23:16] THEN word[31:24] THEN word[7:0] THEN word[15:8]
#define AFTER_FIRST(unit) WORD(unit.w1) THEN WORD(unit.w2) THEN WORD(unit.w3) THEN WORD(unit.w4) \
                          THEN WORD(unit.w5) THEN WORD(unit.w6) THEN WORD(unit.w7)
#define REST(a, b) AFTER_FIRST(a) THEN WORD(b.w0) THEN AFTER_FIRST(b)

control Quarter(in unit_t a, in unit_t b, inout bit<16> crc16, inout bit<32> crc32,
                inout bit<16> first16, inout bit<16> first, inout bit<16> second) {
    CRC16(hash16);
    CRC32(hash32);

    action seed16() { first16 = a.w0[31:16] ^ crc16; }
    action sum16() {
        GET_CRC16(crc16, hash16,
                  PAIR(first16) THEN a.w0[7:0] THEN a.w0[15:8] THEN REST(a, b));
    }

    action seed32() {
        first = a.w0[31:16] ^ crc32[15:0];
        second = a.w0[15:0] ^ crc32[31:16];
    }
    action sum32() { GET_CRC32(crc32, hash32, PAIR(first) THEN PAIR(second) THEN REST(a, b)); }

    apply {
        seed16();
        seed32();
        sum16();
        sum32();
    }
}

control Identify(inout walk_headers_t hdr) {
    Quarter() quarter0;
    Quarter() quarter1;
    Quarter() quarter2;
    Quarter() quarter3;
    // Shared, since all that is XORed together must fit one group of sixteen containers.
    bit<16> first16 = 0;
    bit<16> first = 0;
    bit<16> second = 0;

    apply {
        quarter0.apply(hdr.front0, hdr.front1, hdr.step.crc16, hdr.step.crc32,
                       first16, first, second);
        quarter1.apply(hdr.front2, hdr.front3, hdr.step.crc16, hdr.step.crc32,
                       first16, first, second);
        quarter2.apply(hdr.back0, hdr.back1, hdr.step.crc16, hdr.step.crc32,
                       first16, first, second);
        quarter3.apply(hdr.back2, hdr.back3, hdr.step.crc16, hdr.step.crc32,
                       first16, first, second);
    }
}
