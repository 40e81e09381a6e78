// TNA's externs, behind macros. ../v1model/stepped defines the same macros for BMv2, which then
// runs the files in front/ and coder/ as they are.

#define REGISTER(type, name, size) Register<type, index_t>(size) name
#define PAIR_REGISTER(width, name, size) Register<pair##width##_t, index_t>(size) name

// One read-modify-write. The body changes `value` and sets `result`.
#define UPDATE(name, register, type, ...)                              \
    RegisterAction<type, index_t, type>(register) name = {             \
        void apply(inout type value, out type result) __VA_ARGS__      \
    };
#define PAIR_UPDATE(name, register, width, ...)                                    \
    RegisterAction<pair##width##_t, index_t, bit<width>>(register) name = {        \
        void apply(inout pair##width##_t value, out bit<width> result) __VA_ARGS__ \
    };
#define FETCH(target, update, index) target = update.execute(index)
#define STORE(update, index) update.execute(index)

#define COUNTER(name, size) Counter<bit<64>, bit<8>>(size, CounterType_t.PACKETS_AND_BYTES) name
#define COUNT(name, index) name.count(index)

// The two CRCs of docs/wire-format.md, over bytes that are joined with THEN.
#define CRC(width, polynomial, name)                                                     \
    CRCPolynomial<bit<width>>(polynomial, true, false, false, 0, 0) name##_polynomial;   \
    Hash<bit<width>>(HashAlgorithm_t.CUSTOM, name##_polynomial) name
#define CRC16(name) CRC(16, 0x8005, name)
#define CRC32(name) CRC(32, 0x04C11DB7, name)
#define THEN ,
#define GET_CRC16(target, name, ...) target = name.get({ __VA_ARGS__ })
#define GET_CRC32(target, name, ...) target = name.get({ __VA_ARGS__ })

// For work that does no harm when it is not needed. The chip does it anyway; BMv2 saves the time.
#define NEEDED_IF(condition)

// See coder/resume.p4.
#if __TARGET_TOFINO__ == 2
#define RESUBMITS(lane) true
#endif

// With empty tables, two ports whose numbers differ by this mask are a wire.
#define WIRE_MASK 8
// Egress is told a frame's length as it came in, with its check sequence.
#define FCS_BYTES 4
