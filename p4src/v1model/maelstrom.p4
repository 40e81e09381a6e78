// Maelstrom for BMv2. A protected packet's way:
//
//   ingress  Forward sends the original on; Admit, Channels and Assign prepare its clone
//   egress   Canonical strips and pads the clone, which recirculates
//   ingress  Absorb XORs it into its cells; Fire makes a job of each segment now due
//   egress   ReadOut and Routes turn a job into that segment, which recirculates
//   ingress  it is counted at its true length, and joins the WAN's low-priority queue

#include <core.p4>
#include <v1model.p4>

#include "../shared/define.p4"
#include "../shared/size.p4"
#include "../shared/header.p4"
#include "types.p4"
#include "state.p4"

#include "../shared/software/wire.p4"
#include "../shared/software/routes.p4"
#include "../shared/software/schedule.p4"
#include "parser.p4"
#include "wire.p4"
#include "channels.p4"
#include "assign.p4"
#include "canonical.p4"
#include "identify.p4"
#include "absorb.p4"
#include "flush.p4"
#include "fire.p4"
#include "readout.p4"

control EdgeIngress(inout headers_t hdr, inout metadata_t meta,
                    inout standard_metadata_t standard) {
    Ports() ports;
    Forward() forward;
    FromHelper() from_helper;
    Measure() measure;
    Admit() admit;
    Channels() channels;
    Assign() assign;
    Absorb() absorb;
    Flush() flush;
    Fire() fire;
    Charge() charge;
    bool may_fire = false;

    apply {
        if (meta.stage == STAGE_MEMBER) {
            absorb.apply(hdr, meta);
            may_fire = true;
        } else if (meta.stage == STAGE_REPAIR) {
            repairs.count((bit<32>) meta.code.channel);
            charge.apply(meta.code, standard.packet_length);
            standard.egress_spec = meta.wan_port;
            standard.priority = PRIORITY_LOW;
        } else {
            ports.apply(meta, standard.ingress_port);
            if (meta.frame.side == SIDE_NONE) {
                // With empty tables, ports 1 and 2 are a wire.
                standard.egress_spec = standard.ingress_port ^ 3;
            } else if (meta.frame.side == SIDE_HELPER) {
                from_helper.apply(hdr, meta, standard);
            } else {
                forward.apply(hdr, meta, standard);
                if (meta.frame.side == SIDE_LAN) {
                    measure.apply(hdr, meta, standard.packet_length);
                    admit.apply(hdr, meta, meta.member.length);
                }
            }

            if (meta.code.channel != 0 && meta.stage != STAGE_JOB) {
                channels.apply(hdr, meta);
                meta.room = (bit<16>) standard.packet_length + MAX_GROWTH;
            }

            if (meta.frame.side == SIDE_LAN) {
                if (meta.reason == PROTECTED && meta.member.length > meta.max_length) {
                    meta.reason = UNPROTECTED_TOO_LONG;
                }
                if (meta.reason == PROTECTED) {
                    members.count((bit<32>) meta.code.channel);
                    assign.apply(meta, standard.ingress_global_timestamp);
                    meta.stage = STAGE_MEMBER;
                    clone_preserving_field_list(CloneType.I2E, RECIRCULATION_SESSION, KEEP_MEMBER);
                } else {
                    unprotected.count((bit<32>) meta.reason);
                    if (meta.reason == UNPROTECTED_HELD) {
                        held.count((bit<32>) meta.code.channel);
                    }
                }
            } else if (meta.frame.side == SIDE_HELPER && meta.reason == PROTECTED) {
                flush.apply(meta, hdr.tick, standard.ingress_global_timestamp);
                hdr.tick.setInvalid();
                may_fire = true;
            }
        }
        if (may_fire) {
            fire.apply(hdr, meta, standard);
        }
    }
}

control EdgeEgress(inout headers_t hdr, inout metadata_t meta,
                   inout standard_metadata_t standard) {
    Canonical() canonical;
    ReadOut() read_out;
    Routes() routes;

    apply {
        if (standard.instance_type == INSTANCE_CLONE) {
            if (meta.stage == STAGE_MEMBER) {
                canonical.apply(hdr, meta);
                recirculate_preserving_field_list(KEEP_MEMBER);
            } else {
                hdr.shim = { 0, 0, ETHER_SHIM, SHIM_FRAME, meta.mirrored_side };
            }
        } else if (meta.stage == STAGE_JOB) {
            read_out.apply(hdr, meta, standard.egress_rid, standard.egress_global_timestamp);
            routes.apply(hdr, meta);
            if (meta.bytes == 0 || !hdr.ethernet.isValid()) {
                dropped.count((bit<32>) (meta.bytes == 0 ? DROPPED_STALE_PASS : DROPPED_MUTED));
                mark_to_drop(standard);
            } else {
                if (hdr.repair.flags & FLAG_FLUSHED != 0 && hdr.repair.offset == 0) {
                    flushes.count((bit<32>) meta.code.channel);
                }
                meta.code.flags = hdr.repair.flags;
                meta.stage = STAGE_REPAIR;
                recirculate_preserving_field_list(KEEP_REPAIR);
            }
        } else if (meta.stage == STAGE_REPAIR && standard.deq_timedelta > meta.max_wait) {
            dropped.count((bit<32>) DROPPED_LATE_REPAIR);
            mark_to_drop(standard);
        }
    }
}

V1Switch(EdgeParser(), VerifyChecksums(), EdgeIngress(), EdgeEgress(), ComputeChecksums(),
         EdgeDeparser()) main;
