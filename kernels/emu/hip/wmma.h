// The WMMA instructions in waves of 32, as AMD's RDNA3 and RDNA4 manuals define them.
#pragma once
#include "../builtins.h"

namespace emu {

// D = A * B + C, all 16 by 16. Lane 16h+r holds row r of A, and column r of B, C and D.
//
//   gfx11   all 16 values of A and B, which lanes r and 16+r must agree on; rows h, h+2, ... h+14 of C and D
//   gfx12   8 values of A and B, and the other lane has the rest;            rows 8h to 8h+7 of C and D
template <class Operand, class Sums, class Widen> static Sums wmma(const Operand &a, const Operand &b, Sums c, Widen widen) {
  constexpr int VALUES = sizeof a / 2;
  constexpr bool GFX11 = VALUES == 16;
  const Operand both[2] = {a, b};
  const Mailbox &box = exchange(both);
  int h = lane() / 16, r = lane() % 16;
  auto value = [&](int operand, int line, int k) { return widen(((const uint16_t *)box[line + k / VALUES * 16])[operand * VALUES + k % VALUES]); };
  for (int i = 0; i < 8; i++) {
    int row = GFX11 ? 2 * i + h : 8 * h + i;
    for (int k = 0; k < 16; k++) c[i] += value(0, row, k) * value(1, r, k);
    if (GFX11 && memcmp(box[row], box[16 + row], sizeof both) != 0) c[i] = NAN;
  }
  return c;
}

constexpr auto widen_half = [](uint16_t bits) { return float(__builtin_bit_cast(_Float16, bits)); };
constexpr auto widen_bfloat = [](uint16_t bits) { return __uint_as_float(uint32_t(bits) << 16); };

} // namespace emu

#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c) emu::wmma(a, b, c, emu::widen_half)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, c) emu::wmma(a, b, c, emu::widen_bfloat)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c) emu::wmma(a, b, c, emu::widen_half)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, c) emu::wmma(a, b, c, emu::widen_bfloat)
