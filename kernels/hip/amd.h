// The dialect on AMD, for waves of 32 or 64 lanes.
#pragma once

#define DEEP_LOADS 0
#define TIGHT_REGISTERS 0
#define ASYNCHRONOUS_COPIES 0
#define OVERLAPPED_LAUNCHES 0

// Other members of these two families lay their fragments out differently, so each target is named.
#if defined(__gfx1100__) || defined(__gfx1101__) || defined(__gfx1102__) || defined(__gfx1103__) || \
    defined(__gfx1150__) || defined(__gfx1151__) || defined(__gfx1152__) || defined(__gfx1153__)
#define WMMA 11
#elif defined(__gfx1200__) || defined(__gfx1201__)
#define WMMA 12
#else
#define WMMA 0
#endif
#define TENSOR_CORES (WMMA != 0)

// HIP reads a second bound as waves per SIMD unit, and its own choice is good.
#define KERNEL(threads, blocks) extern "C" __global__ void __launch_bounds__(threads)

DEVICE float from_half(u16 half) { return float(__builtin_bit_cast(_Float16, half)); }
DEVICE u16 to_half(float value) { return __builtin_bit_cast(u16, _Float16(value)); }
DEVICE u32 to_halves(float low, float high) { return to_half(low) | u32(to_half(high)) << 16; }
DEVICE float power_of_two(float x) { return __builtin_exp2f(x); }
DEVICE float reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
DEVICE float sine_of_turns(float turns) { return __builtin_amdgcn_sinf(turns); }
DEVICE float cosine_of_turns(float turns) { return __builtin_amdgcn_cosf(turns); }
DEVICE u32 shuffle_xor(u32 value, int mask) { return u32(__shfl_xor(int(value), mask)); }
DEVICE Words load_once(const void *from) { return *(const Words *)from; }
DEVICE void prefetch(const void *) {}
template <class T> DEVICE void settle(T &value) { asm volatile("" : "+v"(value) : : "memory"); }
DEVICE void await_inputs() {}

// look_up_nibbles replaces the low nibbles of a word's bytes, and then the high
// ones, with the bytes of a table. A permute takes a byte for each result, and
// picks from eight bytes, of which its second operand has the first four.
DEVICE TwoWords look_up_nibbles(const Words &table, u32 word) {
  TwoWords bytes;
  UNROLL for (int i = 0; i < 2; i++) {
    u32 within = word >> 4 * i & 0x07070707, side = (word >> 4 * i & 0x08080808) >> 1 | 0x03020100;
    u32 first = __builtin_amdgcn_perm(table.at[1], table.at[0], within);
    u32 second = __builtin_amdgcn_perm(table.at[3], table.at[2], within);
    bytes.at[i] = __builtin_amdgcn_perm(second, first, side);
  }
  return bytes;
}

// dot4 adds the products of four pairs of signed bytes to sum.
DEVICE int dot4(u32 a, u32 b, int sum) {
#if WMMA || defined(__GFX11__) || defined(__GFX12__)
#define DOT_INSTRUCTION 1
  return __builtin_amdgcn_sudot4(true, int(a), true, int(b), sum, false);
#elif defined(__gfx906__) || defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) ||     \
    defined(__gfx950__) || defined(__gfx1011__) || defined(__gfx1012__) || defined(__gfx1030__) ||    \
    defined(__gfx1031__) || defined(__gfx1032__) || defined(__gfx1033__) || defined(__gfx1034__) ||   \
    defined(__gfx1035__) || defined(__gfx1036__)
#define DOT_INSTRUCTION 1
  return __builtin_amdgcn_sdot4(int(a), int(b), sum, false);
#elif defined(__gfx900__) || defined(__gfx902__) || defined(__gfx904__) || defined(__gfx909__) || \
    defined(__gfx90c__) || defined(__gfx1010__) || defined(__gfx1013__)
#define VEGA_ASSEMBLY // which the first RDNA shares
  // There is no dot instruction, but a multiply can select a byte of each
  // operand. Left to itself the compiler widens every byte into a register.
#define MULTIPLY_BYTE(to, n)                                                           \
  "v_mul_i32_i24_sdwa " to ", sext(%3), sext(%4) dst_sel:DWORD dst_unused:UNUSED_PAD " \
  "src0_sel:BYTE_" #n " src1_sel:BYTE_" #n "\n"
  int even, odd;
  asm(MULTIPLY_BYTE("%1", 0) MULTIPLY_BYTE("%2", 1) "v_add3_u32 %0, %1, %2, %0\n"
      MULTIPLY_BYTE("%1", 2) MULTIPLY_BYTE("%2", 3) "v_add3_u32 %0, %1, %2, %0"
      : "+&v"(sum), "=&v"(even), "=&v"(odd)
      : "v"(a), "v"(b));
#undef MULTIPLY_BYTE
  return sum;
#else
  UNROLL for (int shift = 0; shift < 32; shift += 8) sum += (signed char)(a >> shift) * (signed char)(b >> shift);
  return sum;
#endif
}

#ifndef DOT_INSTRUCTION
#define DOT_INSTRUCTION 0

// These take a word as two 16-bit integers, and do each step in one instruction.
typedef short Shorts __attribute__((vector_size(4)));

DEVICE u32 shift_shorts(u32 word, short right) { return __builtin_bit_cast(u32, __builtin_bit_cast(Shorts, word) >> right); }
DEVICE u32 add_unsigned_shorts(u32 word, u32 sum) { return __builtin_amdgcn_sad_u16(word, 0, sum); }

// multiply_add_shorts returns a[0] * b[0] + a[1] * b[1] + sums, wrapping around.
DEVICE u32 multiply_add_shorts(const u32 *a, const u32 *b, u32 sums) {
#ifdef VEGA_ASSEMBLY
  // Left to itself, the compiler multiplies and adds in separate instructions.
  // Being volatile, this stays between the loads of the rows before and after.
  u32 result;
  asm volatile("v_pk_mad_u16 %0, %1, %2, %5\n"
      "v_pk_mad_u16 %0, %3, %4, %0"
      : "=&v"(result)
      : "v"(a[0]), "v"(b[0]), "v"(a[1]), "v"(b[1]), "v"(sums));
  return result;
#else
  u32 low = a[0] * b[0] + a[1] * b[1] + sums, high = (a[0] >> 16) * (b[0] >> 16) + (a[1] >> 16) * (b[1] >> 16) + (sums >> 16);
  return (low & 0xffff) | high << 16;
#endif
}

// finish_shared_loads waits once for all reads of shared memory, where the compiler would wait for each.
DEVICE void finish_shared_loads() {
#ifdef VEGA_ASSEMBLY
  asm volatile("" ::: "memory");
  __builtin_amdgcn_s_waitcnt(0xc07f); // lgkmcnt(0)
  asm volatile("" ::: "memory");
#endif
}
#endif

#if WMMA
// A WMMA multiplies 16 left lines by 16 right lines, each of 16 floats of 16 bits, in
// a wave of 32. Lane 16h+r supplies right line r, and left line left_line(). It gets
// the sums of right line r with left lines 8h to 8h+7.
//
// A line is two halves of 16 bytes. On gfx12 a lane supplies half h, and on gfx11 both.
struct Fragment { Words half[WMMA == 11 ? 2 : 1]; };
typedef float EightSums __attribute__((vector_size(32)));
typedef _Float16 FragmentHalves __attribute__((vector_size(sizeof(Fragment))));
typedef short FragmentBfloats __attribute__((vector_size(sizeof(Fragment))));

// gfx11 deals the left lines' sums to the two lanes in turn, which this order undoes.
DEVICE int left_line() { return WMMA == 11 ? threadIdx.x % 2 * 8 + threadIdx.x % 16 / 2 : threadIdx.x % 16; }

// load_fragment takes the halves that this lane supplies from half(0) and half(1).
template <class Half> DEVICE Fragment load_fragment(Half half) {
  Fragment f;
  UNROLL for (int h = 0; h < (WMMA == 11 ? 2 : 1); h++) f.half[h] = half(WMMA == 11 ? h : int(threadIdx.x / 16 % 2));
  return f;
}

// join_fragment makes right lines of which lane 16h+r has half h.
DEVICE Fragment join_fragment(const Words &own) {
#if WMMA == 11
  Fragment f;
  bool upper = threadIdx.x & 16;
  UNROLL for (int i = 0; i < 4; i++) {
    u32 other = shuffle_xor(own.at[i], 16);
    f.half[0].at[i] = upper ? other : own.at[i];
    f.half[1].at[i] = upper ? own.at[i] : other;
  }
  return f;
#else
  return {{own}};
#endif
}

#if WMMA == 11
#define WMMA_OF(type) __builtin_amdgcn_wmma_f32_16x16x16_##type##_w32
#else
#define WMMA_OF(type) __builtin_amdgcn_wmma_f32_16x16x16_##type##_w32_gfx12
#endif

DEVICE void multiply_halves(EightSums &sums, const Fragment &left, const Fragment &right) {
  sums = WMMA_OF(f16)(__builtin_bit_cast(FragmentHalves, left), __builtin_bit_cast(FragmentHalves, right), sums);
}

DEVICE void multiply_bfloats(EightSums &sums, const Fragment &left, const Fragment &right) {
  sums = WMMA_OF(bf16)(__builtin_bit_cast(FragmentBfloats, left), __builtin_bit_cast(FragmentBfloats, right), sums);
}
#undef WMMA_OF
#endif
