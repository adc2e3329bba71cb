#version 460
// Reads 16 KiB a block, to measure bandwidth, after a first launch has filled them.
#extension GL_GOOGLE_include_directive : require
#include "dialect.glsl"

ARGUMENTS {
  Address memory;
  uint write;
};

void main() {
  FourWords memory = FourWords(advance(a.memory, BLOCK.x * 16384 + THREAD * 16));
  if (a.write != 0) {
    uint seed = BLOCK.x * THREADS + THREAD;
    UNROLL for (uint j = 0; j < 4; j++) memory.at[THREADS * j] = uvec4(seed * 2654435761u, seed * 40503, j, 1);
    return;
  }
  uvec4 seen = uvec4(0);
  UNROLL for (uint j = 0; j < 4; j++) seen |= memory.at[THREADS * j];
  // Never true, but the compiler cannot know that the loads are not needed.
  if (seen == uvec4(0)) memory.at[0] = seen;
}
