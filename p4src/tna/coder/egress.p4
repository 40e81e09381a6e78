// The coder pipe's egress starts the two kinds of walk: into a bin, and out of it.

control CoderEgress(inout inward_headers_t hdr, inout nothing_t meta,
                    in egress_intrinsic_metadata_t intrinsic,
                    in egress_intrinsic_metadata_from_parser_t parsed,
                    inout egress_intrinsic_metadata_for_deparser_t deparser,
                    inout egress_intrinsic_metadata_for_output_port_t port) {
    Missing() missing;
    Begin() begin;
    Split() split;
    COUNTER(clones_dropped, REASONS);
    shape_t shape = { 0, 0, 0, 0, 0, 0, 0, 0, 0 };
    bit<16> lacking;

    // `salt` keeps the tags of different epochs far apart. A repair is split if its longest
    // member is `too_long`, and then `cut` bytes, or so many units or rows, go in the first segment.
    action shaped(bit<8> layers_layer, bit<8> r, bit<8> flags, bit<16> interleave,
                  bit<16> bank_mask, bit<16> width, bit<32> salt, bit<32> previous_salt,
                  bit<16> too_long, bit<16> cut, bit<16> cut_units, index_t cut_rows) {
        shape = { layers_layer, bank_mask, salt, previous_salt, width, too_long, cut_units, cut,
                  cut_rows };
        hdr.step.r = r;
        hdr.step.flags = flags;
        hdr.step.interleave = interleave;
    }

    // Its epoch has ended.
    action stale() {
        COUNT(clones_dropped, DROPPED_STALE_PASS);
        deparser.drop_ctl = 1;
    }

    bit<8> layer;

    table layers {
        key = {
            hdr.head.channel : exact @name("channel");
            hdr.head.epoch : exact @name("epoch");
            layer : exact @name("layer");
        }
        actions = { shaped; @defaultonly stale; }
        const default_action = stale();
        size = LAYER_ENTRIES;
    }

    apply {
        if (hdr.head.op == OP_FIRE) {
            @in_hash { layer = (bit<8>) hdr.head.layer[1:0]; }
        } else {
            @in_hash { layer = intrinsic.egress_rid[7:0]; }
            hdr.step = { 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 };
        }
        layers.apply();

        if (hdr.ticket.isValid()) {
            missing.apply(hdr.head, intrinsic.pkt_length, lacking, hdr.step.trailer);
            hdr.head.layer = shape.layers_layer;
            begin.apply(hdr, shape, deparser);
            if (lacking != 0) {
                deparser.drop_ctl = 1;
            }
        } else {
            split.apply(hdr, shape, intrinsic.egress_rid, deparser);
        }
    }
}
