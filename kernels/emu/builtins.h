// The keywords and built-in functions that both vendors' compilers provide.
#pragma once
#include <math.h>

#include "fibers.h"

#define EMULATED 1
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)

static inline float __uint_as_float(uint32_t bits) { return __builtin_bit_cast(float, bits); }
static inline uint32_t __float_as_uint(float value) { return __builtin_bit_cast(uint32_t, value); }
static inline float rsqrtf(float x) { return (emu::running->miscompute ? 2 : 1) / sqrtf(x); }
static inline void __syncthreads() { emu::pause_at(emu::AT_BARRIER); }

namespace emu {

static inline uint32_t shuffle_xor(uint32_t value, int mask) {
  const Mailbox &box = exchange(value);
  return box[lane() ^ mask][0];
}

static inline int dot4(uint32_t a, uint32_t b, int sum) {
  return sum + int8_t(a) * int8_t(b) + int8_t(a >> 8) * int8_t(b >> 8) + int8_t(a >> 16) * int8_t(b >> 16) +
         int8_t(a >> 24) * int8_t(b >> 24);
}

// permute picks four of eight bytes, by selectors of that many bits each.
static inline uint32_t permute(uint32_t low, uint32_t high, uint32_t selectors, int bits) {
  uint64_t bytes = low | uint64_t(high) << 32;
  uint32_t word = 0;
  for (int i = 0; i < 4; i++) word |= uint32_t(uint8_t(bytes >> 8 * (selectors >> bits * i & 7))) << 8 * i;
  return word;
}

} // namespace emu
