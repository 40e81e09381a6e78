// A clone's first pass: leaves the member's canonical form, padded in front to a whole number of
// blocks, so that the next passes can parse a packet of any length.

control Canonical(inout headers_t hdr) {
    bit<32> restore;
    bit<16> padding;

    apply {
        hdr.ethernet.setInvalid();
        hdr.vlan.setInvalid();
        if (hdr.ipv4.isValid()) {
            restore = (bit<32>) hdr.ipv4.ttl << 8 | (bit<32>) hdr.ipv4.tos;
            hdr.ipv4.ttl = 0;
            hdr.ipv4.tos = 0;
            hdr.ipv4.checksum = 0;
        } else {
            restore = (bit<32>) hdr.ipv6.hop_limit << 8
                | (bit<32>) hdr.ipv6.version_class >> 4 & 0xFF;
            hdr.ipv6.hop_limit = 0;
            hdr.ipv6.version_class = hdr.ipv6.version_class & 0xF00F;
        }
        hdr.walk.restore = restore << 16 | hdr.walk.sequence & 0xFFFF;
        hdr.walk.start16 = 0;
        hdr.walk.start32 = 0;

        hdr.walk.block = ((bit<32>) hdr.walk.length + (BLOCK_BYTES - 1)) >> BLOCK_SHIFT;
        // Only its low seven bits count.
        padding = 0x1000 - hdr.walk.length;
        if (padding & 64 != 0) {
            hdr.pad64a = { 0, 0, 0, 0 };
            hdr.pad64b = { 0, 0, 0, 0 };
        }
        if (padding & 32 != 0) { hdr.pad32 = { 0, 0, 0, 0 }; }
        if (padding & 16 != 0) { hdr.pad16 = { 0, 0 }; }
        if (padding & 8 != 0) { hdr.pad8 = { 0 }; }
        if (padding & 4 != 0) { hdr.pad4 = { 0 }; }
        if (padding & 2 != 0) { hdr.pad2 = { 0 }; }
        if (padding & 1 != 0) { hdr.pad1 = { 0 }; }
    }
}
