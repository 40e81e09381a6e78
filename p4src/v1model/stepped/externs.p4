// The macros of ../../tna/externs.p4, and as much of TNA's intrinsic metadata as the pipeline uses,
// in v1model's terms.

typedef bit<9> PortId_t;
typedef bit<10> MirrorId_t;
typedef bit<3> MirrorType_t;
typedef bit<3> ResubmitType_t;
typedef bit<3> QueueId_t;

struct ingress_intrinsic_metadata_t { PortId_t ingress_port; }
struct ingress_intrinsic_metadata_from_parser_t { bit<48> global_tstamp; }
struct ingress_intrinsic_metadata_for_deparser_t {
    bit<3> drop_ctl;
    MirrorType_t mirror_type;
    ResubmitType_t resubmit_type;
}
struct ingress_intrinsic_metadata_for_tm_t {
    PortId_t ucast_egress_port;
    bit<1> bypass_egress;
    QueueId_t qid;
    bit<16> mcast_grp_a;
}
struct egress_intrinsic_metadata_t { bit<16> egress_rid; bit<16> pkt_length; }
struct egress_intrinsic_metadata_from_parser_t { bit<48> global_tstamp; }
struct egress_intrinsic_metadata_for_deparser_t { bit<3> drop_ctl; }
struct egress_intrinsic_metadata_for_output_port_t { bit<1> unused; }

#define REGISTER(type, name, size) register<type>(size) name
#define PAIR_REGISTER(width, name, size) \
    register<bit<width>>(size) name##_low; register<bit<width>>(size) name##_high

#define UPDATE(name, register, type, ...)                 \
    action name(in index_t index, out type result) {      \
        type value;                                       \
        register.read(value, (bit<32>) index);            \
        __VA_ARGS__                                       \
        register.write((bit<32>) index, value);           \
    }
#define PAIR_UPDATE(name, register, width, ...)              \
    action name(in index_t index, out bit<width> result) {   \
        pair##width##_t value;                               \
        register##_low.read(value.low, (bit<32>) index);     \
        register##_high.read(value.high, (bit<32>) index);   \
        __VA_ARGS__                                          \
        register##_low.write((bit<32>) index, value.low);    \
        register##_high.write((bit<32>) index, value.high);  \
    }
#define FETCH(target, update, index) update(index, target)
#define STORE(update, index) update(index, _)

#define COUNTER(name, size) counter(size, CounterType.packets_and_bytes) name
#define COUNT(name, index) name.count((bit<32>) index)

// BMv2's CRC-32 starts from all ones and ends inverted. Ones in front undo the first.
#define CRC16(name) const HashAlgorithm name = HashAlgorithm.crc16
#define CRC32(name) const HashAlgorithm name = HashAlgorithm.crc32
#define THEN ++
#define GET_CRC16(target, name, bytes) hash(target, name, 16w0, { bytes }, 32w0x10000)
#define GET_CRC32(target, name, bytes)                                      \
    hash(target, name, 32w0, { 32w0xFFFFFFFF, bytes }, 64w0x100000000);     \
    target = ~target

#define NEEDED_IF(condition) if (condition)

// The first loopback port is a Tofino 1's, and the others a Tofino 2's. So every test runs both walks.
#define RESUBMITS(lane) (lane != 8)

#define WIRE_MASK 3
#define FCS_BYTES 0
