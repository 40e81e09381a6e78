// Where a channel's entry goes in the metadata.

#define LOAD_CODE meta.code = { CHANNEL, epoch, r, layers, flags, whole, cut };

#define LOAD_LAYER(n)                           \
    meta.ticket##n.interleave = interleave##n;  \
    meta.layer##n = { stride##n, due##n };

#include "../shared/software/channels.p4"
