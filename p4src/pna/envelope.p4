// Completes a segment that has its route's headers: its length, and the IPv4 checksum.

#define ADD(word)                   \
    sum = sum + (bit<32>) (word);   \
    if (sum > 0xFFFF) { sum = sum - 0xFFFF; }

control Envelope(inout headers_t hdr) {
    bit<32> sum;

    apply {
        hdr.intrinsic.length = 62 + hdr.walk.payload;
        if (hdr.ipv4.isValid()) {
            hdr.intrinsic.length = 42 + hdr.walk.payload;
            // The one's complement sum of the words that `via_ipv4` fixes: 4500, 4000 and FF11.
            sum = 0x8412;
            ADD(hdr.ipv4.tos)
            ADD(hdr.ipv4.total_length)
            ADD(hdr.ipv4.source >> 16)
            ADD(hdr.ipv4.source & 0xFFFF)
            ADD(hdr.ipv4.destination >> 16)
            ADD(hdr.ipv4.destination & 0xFFFF)
            hdr.ipv4.checksum = (bit<16>) sum ^ 0xFFFF;
        }
        if (hdr.vlan.isValid()) {
            hdr.intrinsic.length = hdr.intrinsic.length + 4;
        }
        // Never 0, which would mean no limit.
        hdr.intrinsic.max_wait = hdr.intrinsic.max_wait | 1;
    }
}
