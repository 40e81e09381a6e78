// Maelstrom for DPDK's software pipeline. A protected packet's way:
//
//   original  Forward sends it on; Admit, Channels and Assign write the note that its clone keeps
//   clone     comes back through the recirculation port, where Canonical strips and pads it
//   absorb    recirculates while Absorb XORs it into its cells; Fire finds the segments now due
//   dispatch  Dispatch makes it the first of those, and clones it for the others
//   read out  from that same pass on, ReadOut grows the segment, which joins the low-priority queue
//
// p4c-dpdk 1.2.5 miscompiles these without a word, so none of them occurs here:
//   - a control instance that is applied to two different headers;
//   - `<` or `>` behind `&&`, and `<=` or `>=` behind `||`, which it leaves out;
//   - an expression that twice uses a variable computed just before;
//   - `hdr` and one of its fields as two arguments that a control changes.

#include <core.p4>
#include <dpdk/pna.p4>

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
#include "join.p4"
#include "identify.p4"
#include "absorb.p4"
#include "flush.p4"
#include "fire.p4"
#include "dispatch.p4"
#include "readout.p4"
#include "envelope.p4"

// How far down the control a pass starts on a repair.
const bit<8> THEN_NOTHING = 0;
const bit<8> THEN_FIRE = 1;
const bit<8> THEN_DISPATCH = 2;
const bit<8> THEN_READ_OUT = 3;

control Edge(inout headers_t hdr, inout metadata_t meta, in pna_main_input_metadata_t istd,
             inout pna_main_output_metadata_t ostd) {
    Ports() ports;
    Forward() forward;
    FromHelper() from_helper;
    Measure() measure;
    Admit() admit;
    Channels() channels;
    Assign() assign;
    Canonical() canonical;
    Join() join;
    Absorb() absorb;
    Flush() flush;
    Fire() fire;
    Dispatch() dispatch;
    ReadOut() read_out;
    Routes() routes;
    Envelope() envelope;
    Charge() charge;
    bit<8> then = THEN_NOTHING;

    apply {
        meta.egress_port = DISCARD_PORT;
        if (hdr.intrinsic.step == STEP_ABSORB) {
            absorb.apply(hdr);
            if (hdr.walk.block == 0) {
                then = THEN_FIRE;
            } else {
                recirculate();
            }
        } else if (hdr.intrinsic.step == STEP_READ_OUT) {
            then = THEN_READ_OUT;
        } else if (hdr.intrinsic.port == RECIRCULATION_PORT) {
            if (hdr.walk.due != 0) {
                then = THEN_DISPATCH;
            } else {
                canonical.apply(hdr);
                join.apply(hdr);
                hdr.intrinsic.step = STEP_ABSORB;
                recirculate();
            }
        } else if (hdr.intrinsic.port == EXPIRED_PORT) {
            COUNT(dropped, DROPPED_LATE_REPAIR);
            drop_packet();
        } else {
            hdr.intrinsic.priority = PRIORITY_HIGH;
            meta.channel = 0;
            meta.reason = UNPROTECTED_NO_CHANNEL;
            ports.apply(meta, hdr.intrinsic.port);
            if (meta.frame.side == SIDE_NONE) {
                // With empty tables, ports 1 and 2 are a wire.
                meta.egress_port = hdr.intrinsic.port ^ 3;
            } else if (meta.frame.side == SIDE_HELPER) {
                from_helper.apply(hdr, meta);
            } else {
                forward.apply(hdr, meta);
                if (meta.frame.side == SIDE_LAN) {
                    measure.apply(hdr, meta);
                    admit.apply(hdr, meta, meta.length);
                }
            }

            if (meta.channel != 0) {
                channels.apply(hdr, meta);
            }

            if (meta.frame.side == SIDE_LAN) {
                if (meta.reason == PROTECTED && meta.length >= meta.max_length + 1) {
                    meta.reason = UNPROTECTED_TOO_LONG;
                }
                if (meta.reason == PROTECTED) {
                    COUNT(members, meta.channel);
                    assign.apply(hdr, meta);
                    hdr.intrinsic.session = RECIRCULATION_SESSION;
                } else {
                    COUNT(unprotected, meta.reason);
                    if (meta.reason == UNPROTECTED_HELD) {
                        COUNT(held, meta.channel);
                    }
                }
            } else if (meta.frame.side == SIDE_HELPER && hdr.tick.isValid()) {
                if (meta.reason != PROTECTED) {
                    drop_packet();
                }
                flush.apply(hdr, meta);
                then = THEN_FIRE;
            }
        }

        if (then != THEN_NOTHING) {
            if (then == THEN_FIRE) {
                fire.apply(hdr);
            }
            if (then != THEN_READ_OUT) {
                if (hdr.walk.due == 0) {
                    drop_packet();
                }
                dispatch.apply(hdr);
            }
            if (hdr.intrinsic.step == STEP_READ_OUT) {
                read_out.apply(hdr);
                if (hdr.repair.isValid()) {
                    routes.apply(hdr, meta);
                    if (hdr.ethernet.isValid()) {
                        envelope.apply(hdr);
                        charge.apply(hdr);
                        hdr.intrinsic.priority = PRIORITY_LOW;
                        meta.egress_port = hdr.walk.wan_port;
                    } else {
                        COUNT(dropped, DROPPED_MUTED);
                    }
                } else {
                    recirculate();
                }
            }
        }
        hdr.intrinsic.port = meta.egress_port;
        // To DPDK, the whole switch is one port.
        send_to_port((PortId_t) 0);
    }
}

PNA_NIC(EdgeParser(), EdgePreControl(), Edge(), EdgeDeparser()) main;
