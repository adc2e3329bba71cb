// Kernels that report on the build and on the device.
#pragma once
#include "multiply_tensor.cuh"

struct Features {
  u64 types, tensor_types; // a bit for each weight type
  int tensor_cores, overlapped_launches;
};

struct Describe { Features *out; };

// What the device code was compiled with is only known to the device code.
KERNEL(64, 1) describe(Describe a) {
  await_inputs();
#define WANTED_BIT(type) | u64(IS_WANTED(type)) << type
  if (threadIdx.x == 0) *a.out = {COMPILED_TYPES & (0 EACH_TYPE(WANTED_BIT)), TENSOR_TYPES, TENSOR_CORES, OVERLAPPED_LAUNCHES};
}

struct Sweep {
  Words *memory;
  int write;
};

// Reads 16 KiB a block, to measure bandwidth, after a first launch has filled them.
KERNEL(256, 1) sweep(Sweep a) {
  await_inputs();
  u32 first = blockIdx.x * 1024 + threadIdx.x, seen = 0;
  if (a.write) {
    UNROLL for (u32 j = 0; j < 4; j++) a.memory[first + 256 * j] = {{first * 2654435761u, first * 40503u, j, 1}};
    return;
  }
  UNROLL for (u32 j = 0; j < 4; j++) {
    Words w = load_once(a.memory + first + 256 * j);
    seen |= w.at[0] | w.at[1] | w.at[2] | w.at[3];
  }
  // Never true, but the compiler cannot know that the loads are not needed.
  if (seen == 0) a.memory[first] = {};
}
