// Compares a frame's length, which only egress is told, with what its IP header claims. At most one
// of `lacking` and `spare` is not zero.

control Missing(in head_t head, in bit<16> frame_bytes, out bit<16> lacking, out bit<16> spare) {
    bit<16> link_bytes;
    bit<16> available;

    action begin() {
        @in_hash { link_bytes = (bit<16>) head.layer; }
        available = frame_bytes - FCS_BYTES;
    }

    action less_link() {
        available = available |-| link_bytes;
    }

    action compare() {
        lacking = head.length |-| available;
        spare = available |-| head.length;
    }

    apply {
        begin();
        less_link();
        compare();
    }
}
