// Numbers that the pipeline shares with the wire format, the helper or the controller.
#ifndef MAELSTROM_DEFINE_P4
#define MAELSTROM_DEFINE_P4

const bit<16> ETHER_IPV4 = 0x0800;
const bit<16> ETHER_VLAN = 0x8100;
const bit<16> ETHER_IPV6 = 0x86DD;
const bit<16> ETHER_SERVICE_VLAN = 0x88A8;
const bit<16> ETHER_OLD_QINQ = 0x9100;
const bit<16> ETHER_MPLS = 0x8847;
const bit<16> ETHER_PPPOE = 0x8864;
const bit<16> ETHER_SHIM = 0x88B5;

const bit<8> PROTOCOL_TCP = 6;
const bit<8> PROTOCOL_UDP = 17;
const bit<8> PROTOCOL_ICMPV6 = 58;
const bit<8> PROTOCOL_SCTP = 132;

// docs/wire-format.md
const bit<8> COOKIE_VERSION = 2;
const bit<16> COOKIE_BYTES = 14;
const bit<8> WIRE_VERSION = 1;
const bit<8> TYPE_REPAIR = 1;
const bit<8> FLAG_FLUSHED = 0x01;
const bit<8> FLAG_DELAYED = 0x02;

// docs/helper.md
const bit<8> SHIM_FRAME = 1;
const bit<8> SHIM_DIVERTED = 2;
const bit<8> SHIM_CARRIER = 3;
const bit<8> SHIM_TICK = 4;
// For another helper, whose port is in the shim's destination.
const bit<8> SHIM_RELAYED = 6;

typedef bit<8> side_t;
const side_t SIDE_LAN = 0;
const side_t SIDE_WAN = 1;
const side_t SIDE_HELPER = 2;
// A port that the controller has not named.
const side_t SIDE_NONE = 3;

// Whose an address is. A peer's prefixes have the number of the channel to that peer.
typedef bit<8> site_t;
const site_t SITE_UNKNOWN = 0;
const site_t SITE_LOCAL = 0xFF;

typedef bit<8> verdict_t;
const verdict_t VERDICT_PASS = 0;
const verdict_t VERDICT_MIRROR = 1;
const verdict_t VERDICT_DIVERT = 2;
const verdict_t VERDICT_DELIVER = 3;

// Why a frame from the LAN was not protected: indices of the `unprotected` counter.
typedef bit<8> reason_t;
const reason_t UNPROTECTED_NOT_IP = 0;
const reason_t UNPROTECTED_MALFORMED = 1;
const reason_t UNPROTECTED_NO_CHANNEL = 2;
const reason_t UNPROTECTED_EXCLUDED = 3;
const reason_t UNPROTECTED_TOO_LONG = 4;
const reason_t UNPROTECTED_HELD = 5;
// The controller adds these to those that are not IP.
const reason_t UNPROTECTED_ENCAPSULATED = 6;
const reason_t PROTECTED = 7;

// Indices of the `dropped` counter. None of these is an original.
const reason_t DROPPED_STALE_PASS = 0;
const reason_t DROPPED_SPOILED_BIN = 1;
const reason_t DROPPED_LATE_REPAIR = 2;
const reason_t DROPPED_MUTED = 3;
const reason_t DROPPED_HELPER_FRAME = 4;

#define REASONS 8

#endif
