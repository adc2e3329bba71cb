// The PTX instructions of ../cuda/ptx.cuh, as NVIDIA's PTX manual defines them.
#pragma once
#include "builtins.h"

static inline float from_half(uint16_t half) { return float(__builtin_bit_cast(_Float16, half)); }
static inline uint16_t to_half(float value) { return __builtin_bit_cast(uint16_t, _Float16(value)); }
static inline uint32_t to_halves(float low, float high) { return to_half(low) | uint32_t(to_half(high)) << 16; }
static inline float power_of_two(float x) { return exp2f(x); }
static inline float reciprocal(float x) { return 1 / x; }
static inline uint32_t permute(uint32_t low, uint32_t high, uint32_t selectors) {
  if (selectors & 0x8888) abort(); // that bit asks for a byte's sign, which no kernel means to
  return emu::permute(low, high, selectors, 4);
}
static inline void wait_for_previous_grid() { emu::self().awaited = true; }
static inline void release_next_grid() {}

// The hardware ignores a bad address here, but the kernels are not to make one.
static inline void prefetch(const void *from) { (void)*(const volatile char *)from; }

struct Words;
namespace emu {
struct alignas(16) Line { uint32_t words[4]; };
struct Copy { Line *to, line; };
static Copy copies[MOST_THREADS][MOST_COPIES];

// A Loaded turns into Words, which is not yet defined.
struct Loaded {
  Line line;
  template <class T> operator T() const { return __builtin_bit_cast(T, line); }
};
} // namespace emu

static inline emu::Loaded load_once(const void *from) { return {*(const emu::Line *)from}; }

#if __CUDA_ARCH__ >= 800
// Until it is waited for, the destination holds NaN.
static inline void start_copy(Words *to, const void *from, bool valid) {
  emu::copies[threadIdx.x][emu::self().copies++] = {(emu::Line *)to, valid ? *(const emu::Line *)from : emu::Line{}};
  *(emu::Line *)to = {{~0u, ~0u, ~0u, ~0u}};
}

static inline void finish_copies() {
  for (int &n = emu::self().copies; n > 0; n--) *emu::copies[threadIdx.x][n - 1].to = emu::copies[threadIdx.x][n - 1].line;
}
#endif

static void load_matrices(uint32_t *to, const Words *row) {
  const emu::Mailbox &rows = emu::exchange(emu::Line(*(const emu::Line *)row));
  for (int m = 0; m < 4; m++) to[m] = rows[8 * m + emu::lane() / 4][emu::lane() % 4];
}

static void load_matrices_transposed(uint32_t *to, const Words *row) {
  const emu::Mailbox &rows = emu::exchange(emu::Line(*(const emu::Line *)row));
  int g = emu::lane() / 4, t = emu::lane() % 4;
  auto half = [&](int r) { return rows[r][g / 2] >> 16 * (g % 2) & 0xffff; };
  for (int m = 0; m < 4; m++) to[m] = half(8 * m + 2 * t) | half(8 * m + 2 * t + 1) << 16;
}

namespace emu {

// An mma of ROWS rows by 8 columns over HALVES runs of 16 bytes. Lane 4g+t holds
// word t of a's rows g and g+8 and of b's column g, for each run, and gets the
// sums of those rows with columns 2t and 2t+1.
template <int ROWS, int HALVES, class Sum, class Dot> static void mma(Sum *c, const uint32_t *a, const uint32_t *b, Dot dot) {
  constexpr int SIDES = ROWS / 8, A_WORDS = SIDES * HALVES;
  uint32_t words[A_WORDS + HALVES];
  memcpy(words, a, 4 * A_WORDS);
  memcpy(words + A_WORDS, b, 4 * HALVES);
  const Mailbox &box = exchange(words);
  int g = lane() / 4, t = lane() % 4;
  for (int i = 0; i < 2 * SIDES; i++) {
    Sum sum = c[i];
    for (int half = 0; half < HALVES; half++) {
      for (int word = 0; word < 4; word++) {
        sum = dot(box[4 * g + word][half * SIDES + i / 2], box[4 * (2 * t + i % 2) + word][A_WORDS + half], sum);
      }
    }
    c[i] = sum;
  }
}

constexpr auto dot_bytes = [](uint32_t a, uint32_t b, int sum) { return dot4(a, b, sum); };
constexpr auto dot_halves = [](uint32_t a, uint32_t b, float sum) {
  return sum + from_half(a) * from_half(b) + from_half(a >> 16) * from_half(b >> 16);
};
constexpr auto dot_bfloats = [](uint32_t a, uint32_t b, float sum) {
  return sum + __uint_as_float(a << 16) * __uint_as_float(b << 16) + __uint_as_float(a >> 16 << 16) * __uint_as_float(b >> 16 << 16);
};

} // namespace emu

static inline void mma_m8n8k16_s8(int *c, uint32_t a, uint32_t b) { emu::mma<8, 1>(c, &a, &b, emu::dot_bytes); }
static inline void mma_m16n8k8_f16(float *c, const uint32_t *a, uint32_t b) { emu::mma<16, 1>(c, a, &b, emu::dot_halves); }
static inline void mma_m16n8k16_s8(int *c, const uint32_t *a, uint32_t b) { emu::mma<16, 1>(c, a, &b, emu::dot_bytes); }
static inline void mma_m16n8k32_s8(int *c, const uint32_t *a, const uint32_t *b) { emu::mma<16, 2>(c, a, b, emu::dot_bytes); }
static inline void mma_m16n8k16_f16(float *c, const uint32_t *a, const uint32_t *b) { emu::mma<16, 2>(c, a, b, emu::dot_halves); }
static inline void mma_m16n8k16_bf16(float *c, const uint32_t *a, const uint32_t *b) { emu::mma<16, 2>(c, a, b, emu::dot_bfloats); }
