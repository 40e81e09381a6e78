// On the clone's way to recirculation: leaves the member's canonical form, padded in front to a
// whole number of rows, so that the next pass can parse a packet of any length.

control Canonical(inout headers_t hdr, inout metadata_t meta) {
    bit<16> padding;

    apply {
        hdr.ethernet.setInvalid();
        hdr.vlan.setInvalid();
        if (hdr.ipv4.isValid()) {
            meta.member.ttl = hdr.ipv4.ttl;
            meta.member.tos = hdr.ipv4.tos;
            hdr.ipv4.ttl = 0;
            hdr.ipv4.tos = 0;
            hdr.ipv4.checksum = 0;
        } else {
            meta.member.ttl = hdr.ipv6.hop_limit;
            meta.member.tos = hdr.ipv6.version_class[11:4];
            hdr.ipv6.hop_limit = 0;
            hdr.ipv6.version_class = hdr.ipv6.version_class & 0xF00F;
        }

        padding = -meta.member.length & (ROW_BYTES - 1);
        meta.rows = (meta.member.length + padding)[15:8];
        if (padding & 128 != 0) { hdr.pad128 = { 0 }; }
        if (padding & 64 != 0) { hdr.pad64 = { 0 }; }
        if (padding & 32 != 0) { hdr.pad32 = { 0 }; }
        if (padding & 16 != 0) { hdr.pad16 = { 0 }; }
        if (padding & 8 != 0) { hdr.pad8 = { 0 }; }
        if (padding & 4 != 0) { hdr.pad4 = { 0 }; }
        if (padding & 2 != 0) { hdr.pad2 = { 0 }; }
        if (padding & 1 != 0) { hdr.pad1 = { 0 }; }
    }
}
