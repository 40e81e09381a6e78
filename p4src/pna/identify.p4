// Takes one more block into a member's CRCs, and off the packet. It comes after the XOR.
//
// The switch's custom CRCs are those of docs/wire-format.md, with their swap of byte pairs. A hash
// cannot be given a state to go on from, but for a reflected CRC it is the same to XOR that state
// into the start of the block.

control Identify(inout walk_t walk, inout block_t block) {
    Hash<bit<16>>(PNA_HashAlgorithm_t.CRC16_CUSTOM) hash16;
    Hash<bit<32>>(PNA_HashAlgorithm_t.CRC32_CUSTOM) hash32;
    bit<16> crc16;
    bit<32> crc32;

    apply {
        if (block.isValid()) {
            block.word0 = block.word0 ^ walk.start16;
            crc16 = hash16.get_hash(block);
            block.word0 = block.word0 ^ walk.start16;
            block.word0 = block.word0 ^ walk.start32;
            crc32 = hash32.get_hash(block);
            walk.start16 = (bit<64>) crc16 << 48;
            walk.start32 = (bit<64>) crc32 << 48 | (bit<64>) crc32 >> 16 << 32;
            walk.block = walk.block - 1;
            block.setInvalid();
        }
    }
}
