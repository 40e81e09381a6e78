// Decides what follows a ledger's answer or a bite of the trailer, and where the packet goes next.
// It also removes the headers that the pass has used up, which by themselves would take a stage.

control Onward(inout walk_headers_t hdr, in access_t access, in port_t lane,
               inout ingress_intrinsic_metadata_for_deparser_t deparser,
               inout ingress_intrinsic_metadata_for_tm_t queue) {
    port_t return_port = 0;
    bit<16> split_group = 0;

    // `group` makes three copies on this port.
    action attach_lane(port_t way_back, bit<16> group) {
        return_port = way_back;
        split_group = group;
    }

    table lanes {
        key = { lane : exact @name("port"); }
        actions = { attach_lane; @defaultonly NoAction; }
        const default_action = NoAction();
        size = LOOPBACK_ENTRIES;
    }

    action again_with_entry() {
        queue.ucast_egress_port = lane;
        queue.bypass_egress = 1;
    }

    action again() {
        hdr.entry.setInvalid();
        again_with_entry();
    }

    action absorbed() {
        hdr.front0.setInvalid();
        hdr.front1.setInvalid();
        hdr.front2.setInvalid();
        hdr.front3.setInvalid();
        again();
    }

    action eat(op_t op, bit<16> less) {
        hdr.head.op = op;
        hdr.step.trailer = hdr.step.trailer + less;
        again();
    }

    action fire() {
        hdr.entry.setInvalid();
        hdr.head.op = OP_FIRE;
        queue.mcast_grp_a = split_group;
    }

    action close_previous() {
        CLOSE_PREVIOUS(hdr);
        again();
    }

    action leave() {
        hdr.entry.setInvalid();
        queue.ucast_egress_port = return_port;
    }

    action end() {
        deparser.drop_ctl = 1;
    }

    // Eat the lowest bit of what is left.
    #define BITE(n) (_, _, COMPLETE, _, n &&& n) : eat(OP_EAT##n, 0x10000 - n);
    #define COMPLETE LEDGER_COMPLETE &&& 0xFF
    table onward {
        key = {
            access : ternary;
            hdr.head.op : ternary;
            hdr.step.ledger : ternary;
            hdr.step.then_ledger : ternary;
            hdr.step.trailer : ternary;
        }
        actions = { again_with_entry; again; absorbed; eat; fire; close_previous; leave; end; }
        const entries = {
            (ACCESS_STALE, _, _, _, _) : end();
            (_, OP_SEGMENT, _, _, _) : leave();
            (ACCESS_WRITE, _, _, _, _) : absorbed();
            (ACCESS_XOR, _, _, _, _) : absorbed();
            (ACCESS_BACK, _, _, _, _) : again();
            (ACCESS_FRONT, _, _, _, _) : again();
            (ACCESS_PEEK, _, _, _, _) : again();
            (ACCESS_RECIPE, _, _, _, _) : again_with_entry();

            (_, _, COMPLETE, _, 0) : fire();
            BITE(1) BITE(2) BITE(4) BITE(8) BITE(16)
            (_, _, COMPLETE, _, _) : eat(OP_EAT32, 0x10000 - 32);

            (_, _, _, 0, _) : end();
        }
        const default_action = close_previous();
        size = 32;
    }

    apply {
        lanes.apply();
        onward.apply();
    }
}
