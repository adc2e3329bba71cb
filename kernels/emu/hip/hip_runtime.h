// Stands in for AMD's header. The stand-in compiler defines __HIP__.
#pragma once
#include "../../hip/names.h"
#include "../builtins.h"
#include "../runtime.h"
#include "wmma.h"

static inline int __shfl_xor(int value, int mask) { return emu::shuffle_xor(value, mask); }
static inline int __builtin_amdgcn_sdot4(int a, int b, int sum, bool) { return emu::dot4(a, b, sum); }
static inline int __builtin_amdgcn_sudot4(bool, int a, bool, int b, int sum, bool) { return emu::dot4(a, b, sum); }
static uint32_t __builtin_amdgcn_perm(uint32_t high, uint32_t low, uint32_t bytes) { return emu::permute(low, high, bytes, 8); }
static inline uint32_t __builtin_amdgcn_sad_u16(uint32_t a, uint32_t b, uint32_t sum) {
  return sum + abs(uint16_t(a) - uint16_t(b)) + abs(int(a >> 16) - int(b >> 16));
}
static inline float __builtin_amdgcn_rcpf(float x) { return 1 / x; }
static inline float __builtin_amdgcn_sinf(float turns) { return sin(turns * 2 * M_PI); }
static inline float __builtin_amdgcn_cosf(float turns) { return cos(turns * 2 * M_PI); }

enum { hipMemAdviseSetCoarseGrain = 100 };

static int hipMemAdvise(const void *start, size_t bytes, int, int) {
  bool fails = emu::setting("STANDIN_ADVICE") == "fail" || !emu::reachable(start, bytes);
  emu::record("advise %s\n", fails ? "failed" : "ok");
  return fails ? emu::INVALID_VALUE : emu::OK;
}

static int hipGraphInstantiate(hipGraphExec_t *replay, hipGraph_t graph, void *, char *, size_t) { return *replay = new emu::Work(*graph), 0; }
