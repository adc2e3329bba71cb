// Attention on matrix hardware, for keys and values of one width, up to WIDTH. A block takes 64 queries.
#pragma once
#include "attention.cuh"

constexpr int TENSOR_THREADS = 128, TENSOR_QUERIES = 64;

#if WMMA
#include "attend_wmma.cuh"
#elif TENSOR_CORES
#include "attend_mma.cuh"
#else
template <int WIDTH> struct TensorShared {};
template <int WIDTH> DEVICE void attend_on_tensor_cores(const Attend &, TensorShared<WIDTH> &) {}
#endif

#define ATTEND_TENSOR(WIDTH)                                  \
  KERNEL(TENSOR_THREADS, 2) attend_tensor_##WIDTH(Attend a) { \
    __shared__ TensorShared<WIDTH> shared;                    \
    attend_on_tensor_cores(a, shared);                        \
  }
ATTEND_TENSOR(64)
ATTEND_TENSOR(128)
ATTEND_TENSOR(256)
