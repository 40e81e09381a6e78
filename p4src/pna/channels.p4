// A frame that is protected, or a tick for a channel that is, gets the headers of a walk.

#define LOAD_CODE                       \
    hdr.intrinsic.note = WALK_BYTES;    \
    hdr.walk.setValid();                \
    hdr.walk.channel = meta.channel;    \
    hdr.walk.epoch = epoch;             \
    hdr.walk.r = r;                     \
    hdr.walk.layers = layers;           \
    hdr.walk.flags = flags;             \
    hdr.walk.due = 0;                   \
    hdr.walk.whole = whole;             \
    hdr.walk.cut = cut;                 \
    hdr.walk.wan_port = meta.wan_port;

#define LOAD_LAYER(n)                          \
    hdr.ticket##n.setValid();                  \
    hdr.ticket##n.cell = NO_CELL;              \
    hdr.ticket##n.closed = NO_CELL;            \
    hdr.ticket##n.interleave = interleave##n;  \
    meta.stride##n = stride##n;                \
    meta.due##n = due##n;

#include "../shared/software/channels.p4"
