// One function for each PTX instruction that C++ cannot express. Nothing here
// runs on the emulator, which has its own (../emu/instructions.h), so this file
// holds no logic.
#pragma once

DEVICE float from_half(u16 half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}

DEVICE u16 to_half(float value) {
  u16 half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}

DEVICE u32 to_halves(float low, float high) {
  u32 word;
#if CAPABILITY >= 800
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
#else
  asm("mov.b32 %0, {%1, %2};" : "=r"(word) : "h"(to_half(low)), "h"(to_half(high)));
#endif
  return word;
}

DEVICE float power_of_two(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

DEVICE float reciprocal(float x) {
  float y;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

// Unlike __byte_perm, this takes no instruction to clear the top bit of each selector.
DEVICE u32 permute(u32 low, u32 high, u32 selectors) {
  u32 word;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(word) : "r"(low), "r"(high), "r"(selectors));
  return word;
}

// The runtime rewrites these constants in PTX, so that the driver drops the code of
// the weight types that a model lacks. See KeepTypes in internal/gpu/driver.
// A build of chosen types goes without, as it disturbs register allocation.
#if !defined(WEIGHT_TYPES) || defined(ALWAYS_WANTED_TYPES)
// Each type has a constant of its own, since ptxas does not fold every test of a 64-bit mask.
#define IS_WANTED(T) is_wanted<T>()
template <int TYPE> DEVICE bool is_wanted() {
  u32 wanted;
  asm("mov.u32 %0, 1; // wants type %1." : "=r"(wanted) : "n"(TYPE));
  return wanted;
}
#endif

// load_once reads constant data that this processor will not want again. The
// assembler would move a load that is marked .nc behind wait_for_previous_grid.
DEVICE Words load_once(const void *from) {
  Words w;
#if OVERLAPPED_LAUNCHES
  asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
#elif CAPABILITY >= 750
  asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
#else
  asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
#endif
               : "=r"(w.at[0]), "=r"(w.at[1]), "=r"(w.at[2]), "=r"(w.at[3])
               : "l"(__cvta_generic_to_global(from)));
  return w;
}

DEVICE void prefetch(const void *from) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(from)));
}

#if OVERLAPPED_LAUNCHES
DEVICE void wait_for_previous_grid() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
DEVICE void release_next_grid() { asm volatile("griddepcontrol.launch_dependents;" ::: "memory"); }
#endif

#if ASYNCHRONOUS_COPIES
DEVICE void start_copy(Words *to, const void *from, bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(u32(__cvta_generic_to_shared(to))),
               "l"(__cvta_generic_to_global(from)), "r"(valid ? 16 : 0)
               : "memory");
}
DEVICE void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#endif

#if TENSOR_CORES
// Lane 8m+r names row r of matrix m, 16 bytes in shared memory. Lane 4g+t
// receives word t of row g of each matrix.
DEVICE void load_matrices(u32 *to, const Words *row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(u32(__cvta_generic_to_shared(row)))
               : "memory");
}

// Lane 4g+t receives half g of rows 2t and 2t+1 of each matrix.
DEVICE void load_matrices_transposed(u32 *to, const Words *row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(u32(__cvta_generic_to_shared(row)))
               : "memory");
}

DEVICE void mma_m8n8k16_s8(int *c, u32 a, u32 b) {
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
      : "+r"(c[0]), "+r"(c[1])
      : "r"(a), "r"(b));
}

DEVICE void mma_m16n8k8_f16(float *c, const u32 *a, u32 b) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(b));
}
#endif

#if CAPABILITY >= 800
DEVICE void mma_m16n8k16_s8(int *c, const u32 *a, u32 b) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(b));
}

DEVICE void mma_m16n8k32_s8(int *c, const u32 *a, const u32 *b) {
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

DEVICE void mma_m16n8k16_f16(float *c, const u32 *a, const u32 *b) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

DEVICE void mma_m16n8k16_bf16(float *c, const u32 *a, const u32 *b) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
#endif
