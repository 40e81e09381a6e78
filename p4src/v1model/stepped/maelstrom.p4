// The Tofino pipeline on BMv2. The parsers, controls and tables are those in ../../tna, unchanged.
// This file stands in for the chip around them: queues, multicast, mirroring and loopback ports.
//
// v1model has no parser before egress. So each of the chip's four parts runs in a v1model ingress
// of its own, and v1model's egress only sends the packet round to the next.

#include <core.p4>
#include <v1model.p4>

#include "externs.p4"
#include "../../tna/parts.p4"

const port_t HELPER_PORT = 3;
const port_t RETURN_PORT = 4;
// For hops that cross no queue on the chip.
const port_t SHORTCUT = 509;
const port_t NO_PORT = 511;
// BMv2 cannot unicast and multicast one packet, so a clone from this session does the second.
const bit<32> FAN_OUT_SESSION = 1;

const bit<32> INSTANCE_INGRESS_CLONE = 1;
const bit<32> INSTANCE_EGRESS_CLONE = 2;
const bit<32> INSTANCE_REPLICA = 5;
const bit<8> KEEP = 1;

// BMv2 allocates this much more than a frame brought, and nothing made from it can be longer.
const bit<16> MAX_GROWTH = 512;
// More than all headers of a segment on its way.
const bit<16> MAX_HEADERS = 174;

typedef bit<8> part_t;
const part_t FRONT_INGRESS = 0;
const part_t FRONT_EGRESS = 1;
const part_t CODER_INGRESS = 2;
const part_t CODER_EGRESS = 3;
const part_t FAN_OUT = 4;
const part_t LEAVE = 5;

// A read-out that this packet is too small for goes by way of the helper, as on the bmv2 target.
header carrier_t {
    bit<16> length;
    bit<16> lane;
}

struct all_headers_t {
    shim_t shim;
    carrier_t carrier;
    mirror_t mirror;
    headers_t front;
    inward_headers_t inward;
    walk_headers_t walk;
    outward_headers_t outward;
}

struct metadata_t {
    @field_list(KEEP) part_t part;
    @field_list(KEEP) port_t port;
    @field_list(KEEP) bit<16> copy;
    @field_list(KEEP) bit<16> group;
    // The frame's length at the chip's ingress.
    @field_list(KEEP) bit<16> length;
    // How long a frame this packet can become.
    @field_list(KEEP) bit<16> room;
    // BMv2 gives a recirculated packet no time at ingress.
    @field_list(KEEP) bit<48> microseconds;
    @field_list(KEEP) side_t mirrored_side;
    @field_list(KEEP) bit<1> resubmitted;
    @field_list(KEEP) bit<RESUMED_BITS> resumed;
    front_t front;
}

parser ChipParser(packet_in packet, out all_headers_t hdr, inout metadata_t meta,
                  inout standard_metadata_t standard) {
    FrontParser() front;
    InwardParser() inward;
    WalkParser() walk;
    OutwardParser() outward;

    state start {
        // Only recirculated and resubmitted packets come from port 0. A clone is parsed with stale
        // metadata.
        transition select(standard.ingress_port, meta.part) {
            (0, FRONT_EGRESS): front_egress;
            (0, CODER_INGRESS): coder_ingress;
            (0, CODER_EGRESS): coder_egress;
            (0, FAN_OUT): accept;
            (HELPER_PORT, _): from_helper;
            default: front_ingress;
        }
    }

    state from_helper {
        transition select(packet.lookahead<shim_t>().kind) {
            SHIM_CARRIER: carrier;
            default: front_ingress;
        }
    }

    state carrier {
        packet.extract(hdr.shim);
        packet.extract(hdr.carrier);
        packet.extract(hdr.inward.head);
        packet.extract(hdr.inward.step);
        packet.advance((standard.packet_length - 80) << 3);
        transition accept;
    }

    state front_ingress { front.apply(packet, hdr.front, meta.front); transition accept; }
    state front_egress { outward.apply(packet, hdr.outward); transition accept; }
    state coder_ingress { walk.apply(packet, hdr.walk, meta.resubmitted); transition accept; }
    state coder_egress { inward.apply(packet, hdr.inward, meta.copy); transition accept; }
}

control ChipIngress(inout all_headers_t hdr, inout metadata_t meta,
                    inout standard_metadata_t standard) {
    FrontIngress() front;
    CoderIngress() coder;
    ingress_intrinsic_metadata_t intrinsic = { meta.port };
    ingress_intrinsic_metadata_from_parser_t parsed = { meta.microseconds * 1000 };
    ingress_intrinsic_metadata_for_deparser_t deparser = { 0, 0, 0 };
    ingress_intrinsic_metadata_for_tm_t queue = { NO_PORT, 0, 0, 0 };
    nothing_t nothing;

    apply {
        meta.length = (bit<16>) standard.packet_length;
        if (meta.part == FRONT_INGRESS) {
            front.apply(hdr.front, meta.front, intrinsic, parsed, deparser, queue);
        } else {
            if (meta.resubmitted == 1) {
                hdr.walk.resumed = { meta.resumed[79:72], meta.resumed[71:64], meta.resumed[63:48],
                                     meta.resumed[47:16], meta.resumed[15:0] };
            }
            coder.apply(hdr.walk, nothing, intrinsic, parsed, deparser, queue);
        }

        meta.resubmitted = 0;
        if (deparser.resubmit_type == RESUBMIT_TO_RESUME && deparser.drop_ctl == 0) {
            meta.resubmitted = 1;
            meta.resumed = RESUMED(hdr.walk);
            resubmit_preserving_field_list(KEEP);
            return;
        }

        if (deparser.mirror_type == MIRROR_TO_HELPER) {
            meta.mirrored_side = meta.front.frame.side;
            clone_preserving_field_list(CloneType.I2E, (bit<32>) meta.front.session, KEEP);
        }
        meta.port = queue.ucast_egress_port;
        meta.group = 0;
        standard.priority = queue.qid;
        if (deparser.drop_ctl != 0) {
            mark_to_drop(standard);
        } else if (meta.port == NO_PORT) {
            standard.egress_spec = NO_PORT;
            standard.mcast_grp = queue.mcast_grp_a;
        } else {
            standard.egress_spec = meta.port;
            meta.group = queue.mcast_grp_a;
            meta.part = queue.bypass_egress == 1 ? CODER_INGRESS : FRONT_EGRESS;
        }
    }
}

control ChipEgress(inout all_headers_t hdr, inout metadata_t meta,
                   inout standard_metadata_t standard) {
    FrontEgress() front;
    CoderEgress() coder;
    egress_intrinsic_metadata_t intrinsic = { meta.copy, meta.length };
    egress_intrinsic_metadata_from_parser_t parsed = { meta.microseconds * 1000 };
    egress_intrinsic_metadata_for_deparser_t deparser = { 0 };
    egress_intrinsic_metadata_for_output_port_t port = { 0 };
    nothing_t nothing;
    bit<16> needed;

    apply {
        standard.egress_spec = SHORTCUT;
        meta.group = 0;
        if (meta.part == FRONT_EGRESS) {
            front.apply(hdr.outward, nothing, intrinsic, parsed, deparser, port);
            meta.part = FRONT_INGRESS;
            if (meta.port != RETURN_PORT) {
                // It has waited in its own queue already.
                meta.part = LEAVE;
                standard.egress_spec = meta.port;
                standard.priority = QUEUE_HIGH;
            }
        } else {
            coder.apply(hdr.inward, nothing, intrinsic, parsed, deparser, port);
            meta.part = CODER_INGRESS;
            needed = hdr.inward.step.units * 32 + hdr.inward.step.entries * 12 + MAX_HEADERS;
            if (needed > meta.room) {
                hdr.shim = { 0, 0, ETHER_SHIM, SHIM_CARRIER, SIDE_LAN };
                hdr.carrier = { needed - MAX_GROWTH / 2, (bit<16>) meta.port };
                meta.part = LEAVE;
                standard.egress_spec = HELPER_PORT;
            }
        }
        if (deparser.drop_ctl != 0) {
            mark_to_drop(standard);
        }
    }
}

control Dispatch(inout all_headers_t hdr, inout metadata_t meta,
                 inout standard_metadata_t standard) {
    ChipIngress() chip_ingress;
    ChipEgress() chip_egress;

    apply {
        if (standard.ingress_port != 0) {
            meta.port = standard.ingress_port;
            meta.microseconds = standard.ingress_global_timestamp;
            meta.room = (bit<16>) standard.packet_length + MAX_GROWTH;
        }

        if (hdr.carrier.isValid()) {
            meta.part = CODER_INGRESS;
            meta.port = (port_t) hdr.carrier.lane;
            standard.egress_spec = SHORTCUT;
            hdr.shim.setInvalid();
            hdr.carrier.setInvalid();
        } else if (meta.part == FAN_OUT) {
            standard.mcast_grp = meta.group;
        } else if (meta.part == FRONT_INGRESS || meta.part == CODER_INGRESS) {
            chip_ingress.apply(hdr, meta, standard);
        } else {
            chip_egress.apply(hdr, meta, standard);
        }
    }
}

control GoRound(inout all_headers_t hdr, inout metadata_t meta,
                inout standard_metadata_t standard) {
    apply {
        meta.microseconds = standard.egress_global_timestamp;
        if (standard.instance_type == INSTANCE_INGRESS_CLONE) {
            hdr.mirror = { OP_MIRROR, meta.mirrored_side };
            meta.part = FRONT_EGRESS;
            meta.port = standard.egress_port;
        } else if (standard.instance_type == INSTANCE_EGRESS_CLONE) {
            meta.part = FAN_OUT;
        } else if (standard.instance_type == INSTANCE_REPLICA) {
            meta.part = CODER_EGRESS;
            meta.port = standard.egress_port;
            meta.copy = standard.egress_rid;
        } else if (meta.group != 0) {
            clone_preserving_field_list(CloneType.E2E, FAN_OUT_SESSION, KEEP);
        }
        if (meta.part != LEAVE) {
            recirculate_preserving_field_list(KEEP);
        }
    }
}

control NoChecks(inout all_headers_t hdr, inout metadata_t meta) {
    apply {}
}

control Checksums(inout all_headers_t hdr, inout metadata_t meta) {
    apply {
        update_checksum(hdr.outward.ipv4.isValid(), { IPV4_SUMMED(hdr.outward.ipv4) },
                        hdr.outward.ipv4.checksum, HashAlgorithm.csum16);
    }
}

control ChipDeparser(packet_out packet, in all_headers_t hdr) {
    apply {
        packet.emit(hdr.shim);
        packet.emit(hdr.carrier);
        packet.emit(hdr.mirror);
        packet.emit(hdr.front);
        EMIT_INWARD(packet, hdr.inward);
        EMIT_WALK(packet, hdr.walk);
        EMIT_OUTWARD(packet, hdr.outward);
    }
}

V1Switch(ChipParser(), NoChecks(), Dispatch(), GoRound(), Checksums(), ChipDeparser()) main;
