// Stands in for NVIDIA's header. The stand-in compiler defines __CUDA_ARCH__.
#pragma once
#include "instructions.h"
#include "runtime.h"

#define CUDART_VERSION 13000

static inline uint32_t __shfl_xor_sync(uint32_t, uint32_t value, int mask) { return emu::shuffle_xor(value, mask); }
static inline int __dp4a(int a, int b, int sum) { return emu::dot4(a, b, sum); }
static uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t nibbles) { return emu::permute(low, high, nibbles, 4); }
#define __sinf sinf
#define __cosf cosf

enum { cudaLaunchAttributeProgrammaticStreamSerialization = 6 };
struct cudaLaunchAttribute {
  int id;
  struct { int programmaticStreamSerializationAllowed; } val;
};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute *attrs;
  unsigned numAttrs;
};

static int cudaLaunchKernelExC(const cudaLaunchConfig_t *c, const void *kernel, void **arguments) {
  return launch_emulated(kernel, c->gridDim, c->blockDim, arguments, c->attrs->val.programmaticStreamSerializationAllowed, c->stream);
}

static int cudaGraphInstantiateWithFlags(cudaGraphExec_t *replay, cudaGraph_t graph, int) { return *replay = new emu::Work(*graph), 0; }
