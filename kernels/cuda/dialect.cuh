// The small dialect that every kernel is written in. nvidia.cuh and
// ../hip/amd.h each supply the same few functions for their vendor.
//
// No kernel depends on the width of a warp: lanes only exchange values within
// aligned runs of 32, and every lane of a block takes part in each exchange.
#pragma once

#if defined(__HIP__)
#include <hip/hip_runtime.h>
#else
#include <cuda_runtime.h>
#endif

#define DEVICE static __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

// These move in one instruction, so their addresses must be aligned.
struct alignas(16) Words { u32 at[4]; };
struct alignas(8) TwoWords { u32 at[2]; };
struct alignas(16) Floats { float at[4]; };
struct alignas(8) Pair { float first, second; };

#if defined(__HIP__)
#include "../hip/amd.h"
#else
#include "nvidia.cuh"
#endif

constexpr float LOG2_E = 1.44269504f;
constexpr float SMALLEST_STEP = 1e-36f; // between 8-bit codes, whose reciprocal is still finite

DEVICE int lesser(int a, int b) { return a < b ? a : b; }
DEVICE int greater(int a, int b) { return a > b ? a : b; }
DEVICE int divide_up(int a, int b) { return (a + b - 1) / b; }
DEVICE u32 shift_left(u32 word, int by) { return by >= 0 ? word << by : word >> -by; }
DEVICE float infinity() { return __uint_as_float(0x7f800000); }

// stride_of returns how many floats apart the rows of a value are.
DEVICE int stride_of(int width) { return (width + 31) & ~31; }

// repeat calls work(0) to work(N - 1). It is for bodies so long that a compiler ignores UNROLL.
template <int N, class Work> DEVICE void repeat(Work work) {
  if constexpr (N > 1) repeat<N - 1>(work);
  work(N - 1);
}

DEVICE float low_half(u32 word) { return from_half(u16(word)); }
DEVICE float high_half(u32 word) { return from_half(u16(word >> 16)); }

DEVICE u32 to_bfloat(float value) {
  u32 bits = __float_as_uint(value);
  return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

DEVICE float shuffle_xor(float value, int mask) {
  return __uint_as_float(shuffle_xor(__float_as_uint(value), mask));
}

// sum_lanes and max_lanes give each of an aligned run of lanes the run's result.
template <int LANES> DEVICE float sum_lanes(float value) {
  UNROLL for (int mask = LANES / 2; mask > 0; mask /= 2) value += shuffle_xor(value, mask);
  return value;
}

template <int LANES> DEVICE float max_lanes(float value) {
  UNROLL for (int mask = LANES / 2; mask > 0; mask /= 2) value = fmaxf(value, shuffle_xor(value, mask));
  return value;
}

// Compared as integers, a NaN is the largest magnitude and so is not lost.
DEVICE int magnitude_bits(float value) { return __float_as_uint(value) & 0x7fffffff; }

template <int LANES> DEVICE float largest_magnitude(int bits) {
  UNROLL for (int mask = LANES / 2; mask > 0; mask /= 2) bits = greater(bits, shuffle_xor(u32(bits), mask));
  return __uint_as_float(bits);
}

#if !ASYNCHRONOUS_COPIES
// start_copy moves 16 bytes, or zeros unless valid, into shared memory. They
// have arrived after finish_copies, and other threads see them after a barrier.
// from must be readable either way.
DEVICE void start_copy(Words *to, const void *from, bool valid) {
  Words words = *(const Words *)from;
  UNROLL for (int i = 0; i < 4; i++) words.at[i] = valid ? words.at[i] : 0;
  *to = words;
}
DEVICE void finish_copies() {}
#endif
