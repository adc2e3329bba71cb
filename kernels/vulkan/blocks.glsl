// Reads GGUF blocks, whose bytes ../cuda/repack.cuh lists. Offsets are from the thread's block.

Address gguf_block;

uint read_8(uint at) { return uint(Bytes(gguf_block).at[at]); }
// Only MXFP4's blocks have an odd size, and every field of 16 bits is at an even offset.
uint read_16(uint at) { return TYPE == MXFP4 ? read_8(at) | read_8(at + 1) << 8 : uint(Shorts(gguf_block).at[at / 2]); }
uint read_32(uint at) { return read_16(at) | read_16(at + 2) << 16; }

// bit_to_each_byte moves the low four bits to the bottom of a byte each.
uint bit_to_each_byte(uint bits) { return (bits & 15) * 0x00204081 & 0x01010101; }
