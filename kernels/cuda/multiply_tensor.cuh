// The product of the panels of panels.cuh on matrix hardware. TENSOR_TYPES are the
// weight types that it takes.
#pragma once
#include "panels.cuh"

#if WMMA
#include "multiply_wmma.cuh"
#elif TENSOR_CORES
#include "multiply_mma.cuh"
#else
constexpr u64 TENSOR_TYPES = 0;
template <int TOKENS> DEVICE void multiply_on_tensor_cores(const Product &, Stage<TOKENS> (&)[2]) {}
#endif

// Two blocks of the widest panel would leave too few registers, and spill the weights in flight.
#define MULTIPLY_TENSOR(TOKENS)                                                      \
  KERNEL(PANEL_THREADS, TOKENS < 128 ? 2 : 1) multiply_tensor_##TOKENS(Product a) { \
    __shared__ Stage<TOKENS> stages[2];                                              \
    multiply_on_tensor_cores(a, stages);                                             \
  }
MULTIPLY_TENSOR(32)
MULTIPLY_TENSOR(64)
MULTIPLY_TENSOR(128)
