// Maelstrom for Tofino 1 and 2. It takes two pipes, with a program each. The front pipe has the
// LAN, WAN and helper ports, and the coder pipe only loopback ports. A protected packet's way:
//
//   front ingress  forwards the original; gives it a slot in each layer, and a clone for each
//   coder egress   strips and pads the clone
//   coder ingress  takes it through the walk, a pass at a time, and out again if it fires a bin
//   front egress   on the return port, puts the segment into its envelope
//   front ingress  charges the budget, and sends it to the WAN's low-priority queue

#include <core.p4>
#if __TARGET_TOFINO__ == 2
#include <t2na.p4>
#else
#include <tna.p4>
#endif

#include "externs.p4"
#include "parts.p4"

parser FrontIngressParser(packet_in packet, out headers_t hdr, out front_t meta,
                          out ingress_intrinsic_metadata_t intrinsic) {
    FrontParser() frame;

    state start {
        packet.extract(intrinsic);
        packet.advance(PORT_METADATA_SIZE);
        frame.apply(packet, hdr, meta);
        transition accept;
    }
}

control FrontIngressDeparser(packet_out packet, inout headers_t hdr, in front_t meta,
                             in ingress_intrinsic_metadata_for_deparser_t deparser) {
    Mirror() mirror;

    apply {
        if (deparser.mirror_type == MIRROR_TO_HELPER) {
            mirror.emit<mirror_t>(meta.session, { meta.mirror_op, meta.frame.side });
        }
        packet.emit(hdr);
    }
}

parser FrontEgressParser(packet_in packet, out outward_headers_t hdr, out nothing_t meta,
                         out egress_intrinsic_metadata_t intrinsic) {
    OutwardParser() outward;

    state start {
        packet.extract(intrinsic);
        outward.apply(packet, hdr);
        transition accept;
    }
}

control FrontEgressDeparser(packet_out packet, inout outward_headers_t hdr, in nothing_t meta,
                            in egress_intrinsic_metadata_for_deparser_t deparser) {
    Checksum() checksum;

    apply {
        hdr.ipv4.checksum = checksum.update({ IPV4_SUMMED(hdr.ipv4) });
        EMIT_OUTWARD(packet, hdr);
    }
}

parser CoderIngressParser(packet_in packet, out walk_headers_t hdr, out nothing_t meta,
                          out ingress_intrinsic_metadata_t intrinsic) {
    WalkParser() walk;

#ifdef RESUBMITS
    state start {
        packet.extract(intrinsic);
        transition select(intrinsic.resubmit_flag) {
            1: resubmitted;
            default: looped;
        }
    }

    // What was resubmitted stands in place of the port's metadata.
    state resubmitted {
        packet.extract(hdr.resumed);
        packet.advance(PORT_METADATA_SIZE - RESUMED_BITS);
        transition frame;
    }

    state looped { packet.advance(PORT_METADATA_SIZE); transition frame; }
    state frame { walk.apply(packet, hdr, intrinsic.resubmit_flag); transition accept; }
#else
    state start {
        packet.extract(intrinsic);
        packet.advance(PORT_METADATA_SIZE);
        walk.apply(packet, hdr);
        transition accept;
    }
#endif
}

control CoderIngressDeparser(packet_out packet, inout walk_headers_t hdr, in nothing_t meta,
                             in ingress_intrinsic_metadata_for_deparser_t deparser) {
#ifdef RESUBMITS
    Resubmit(RESUBMIT_TO_RESUME) resubmit;
#endif

    apply {
#ifdef RESUBMITS
        if (deparser.resubmit_type == RESUBMIT_TO_RESUME) {
            resubmit.emit<resubmitted_t>({ RESUMED(hdr) });
        }
#endif
        EMIT_WALK(packet, hdr);
    }
}

parser CoderEgressParser(packet_in packet, out inward_headers_t hdr, out nothing_t meta,
                         out egress_intrinsic_metadata_t intrinsic) {
    InwardParser() inward;

    state start {
        packet.extract(intrinsic);
        inward.apply(packet, hdr, intrinsic.egress_rid);
        transition accept;
    }
}

control CoderEgressDeparser(packet_out packet, inout inward_headers_t hdr, in nothing_t meta,
                            in egress_intrinsic_metadata_for_deparser_t deparser) {
    apply {
        EMIT_INWARD(packet, hdr);
    }
}

@pa_auto_init_metadata
Pipeline(FrontIngressParser(), FrontIngress(), FrontIngressDeparser(),
         FrontEgressParser(), FrontEgress(), FrontEgressDeparser()) front;
Pipeline(CoderIngressParser(), CoderIngress(), CoderIngressDeparser(),
         CoderEgressParser(), CoderEgress(), CoderEgressDeparser()) coder;

Switch(front, coder) main;
