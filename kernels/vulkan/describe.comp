#version 460
// Reports what the shaders can do on this device, as struct Features of ../cuda/probe.cuh.
#extension GL_GOOGLE_include_directive : require
#include "dialect.glsl"

ARGUMENTS { Address features; };

// Bit n stands for weight type n.
const uvec2 TYPES = uvec2(0x60ff7dcf, 0x78c);
const uvec2 MATRIX_TYPES = TYPES & ~uvec2(1 << F32 | 1 << BF16, 0);

void main() {
  if (THREAD != 0) return;
  TwoWords features = TwoWords(a.features);
  features.at[0] = TYPES;
  features.at[1] = MATRIX_M != 0 ? MATRIX_TYPES : uvec2(0);
  features.at[2] = uvec2(MATRIX_M != 0, 0);
}
