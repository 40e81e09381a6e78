// Sizes that every architecture has in common.
#ifndef MAELSTROM_SIZE_P4
#define MAELSTROM_SIZE_P4

// Channels are numbered from 1.
#define CHANNELS 64
#define LAYERS 4
#define MAX_INTERLEAVE 128

// A member is walked in rows of 256 bytes, counted from its end. Six hold 1500 bytes.
#define ROW_BYTES 256
#define ROWS 6

#define PORT_ENTRIES 64
#define PREFIX_ENTRIES 1024
#define STEERING_ENTRIES 512
#define EXCLUSION_ENTRIES 1024
#define CHANNEL_ENTRIES 128

#endif
