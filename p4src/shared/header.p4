// Headers on the wire and on the helper's link. Fields are whole bytes and at most 64 bits wide,
// which is all that some architectures take.
#ifndef MAELSTROM_HEADER_P4
#define MAELSTROM_HEADER_P4

#include "define.p4"

header ethernet_t {
    bit<48> destination;
    bit<48> source;
    bit<16> ether_type;
}

header vlan_t {
    bit<16> tag;
    bit<16> ether_type;
}

header ipv4_t {
    bit<8> version_ihl;
    bit<8> tos;
    bit<16> total_length;
    bit<16> identification;
    bit<16> fragment;
    bit<8> ttl;
    bit<8> protocol;
    bit<16> checksum;
    bit<32> source;
    bit<32> destination;
}

#define IPV4_SUMMED(ip) ip.version_ihl, ip.tos, ip.total_length, ip.identification, ip.fragment, \
                        ip.ttl, ip.protocol, ip.source, ip.destination

header ipv6_t {
    // Version, traffic class and the top four bits of the flow label.
    bit<16> version_class;
    bit<16> flow;
    bit<16> payload_length;
    bit<8> next_header;
    bit<8> hop_limit;
    bit<64> source_high;
    bit<64> source_low;
    bit<64> destination_high;
    bit<64> destination_low;
}

// How TCP, UDP and SCTP begin. For ICMPv6, `source` holds the type and code.
header ports_t {
    bit<16> source;
    bit<16> destination;
}

header udp_rest_t {
    bit<16> length;
    bit<16> checksum;
}

header cookie_t {
    bit<8> version;
    bit<8> zero;
    bit<32> number;
    bit<64> value;
}

header repair_t {
    bit<8> version;
    bit<8> kind;
    bit<16> channel;
    bit<16> epoch;
    bit<8> layers_layer;
    bit<8> flags;
    bit<32> sequence;
    bit<8> r;
    bit<8> count;
    bit<16> interleave;
    bit<16> age;
    bit<16> offset;
}

header shim_t {
    bit<48> destination;
    bit<48> source;
    bit<16> ether_type;
    bit<8> kind;
    side_t side;
}

header tick_t {
    bit<16> channel;
    bit<32> credit;
    bit<16> bin0;
    bit<16> bin1;
    bit<16> bin2;
    bit<16> bin3;
}

#define SHIM_BYTES 16
#define TICK_BYTES 14

// For the EtherType behind any first tag.
#define IS_ENCAPSULATION(kind) (kind == ETHER_VLAN || kind == ETHER_SERVICE_VLAN \
                                || kind == ETHER_OLD_QINQ || kind == ETHER_MPLS || kind == ETHER_PPPOE)

// What the parser and the shared controls find out about a frame.
struct frame_t {
    side_t side;
    // Behind the VLAN tag, if there is one.
    bit<16> ether_type;
    bit<8> protocol;
    bit<16> source_port;
    bit<16> destination_port;
    site_t source;
    site_t destination;
    bit<8> shard;
    verdict_t verdict;
    bit<8> excluded;
}

#endif
