#pragma once

#include "backends/gpu/arch/vectors.h"

#define LAUNCH_LIMITS(threads, resident_groups) __attribute__((launch_bounds(threads, resident_groups)))

// Data that is const would go to constant memory, which serves a wave one address at a time.
#undef DEVICE_DATA
#define DEVICE_DATA __attribute__((device))

#define OCHRE_DOT_ROUTE "dp4a"
#define OCHRE_PAIR_ROUTE "fma"
#define OCHRE_LANE_ROUTE "shuffle"

namespace ochre::gpu {

constexpr int wave_size = 32;
constexpr bool has_scalar_loads = false;
constexpr bool has_dot2 = false;

DEVICE int thread_index() {
  return __nvvm_read_ptx_sreg_tid_x();
}

DEVICE int group_index() {
  return __nvvm_read_ptx_sreg_ctaid_x();
}

DEVICE int lane_index() {
  return thread_index() % wave_size;
}

DEVICE void barrier() {
  __syncthreads();
}

DEVICE void run_barrier() {
  __nvvm_bar_warp_sync(~0U);
}

DEVICE void wave_barrier() {
  run_barrier();
}

template <class T>
DEVICE T& shared() {
  SHARED_STORAGE(T, storage);
  return storage;
}

template <int step>
DEVICE uint32_t partner(uint32_t value) {
  return __nvvm_shfl_sync_bfly_i32(~0U, value, 1 << step, 31);
}

DEVICE int uniform(int value) {
  return value;
}

DEVICE int dot4(uint32_t a, uint32_t b, int sum) {
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

DEVICE float dot2(HalfPair a, HalfPair b, float sum) {
  return fused(a.y, b.y, fused(a.x, b.x, sum));
}

template <int pair>
DEVICE HalfPair biased_halves(uint32_t quad) {
  return as<HalfPair>(__nvvm_prmt(quad, 0x64646464, 0x4140 + 0x0202 * pair));
}

// An instruction takes one constant. A second is moved into a register anew for each use, unless the assembler cannot
// tell that it is one: grids have no depth, so this adds zero.
DEVICE uint32_t held(uint32_t constant) {
  return constant + __nvvm_read_ptx_sreg_ctaid_z() * thread_index();
}

// Here the selectors are the nibbles of half a word.
template <int entries>
DEVICE QuadPair look_up(Piece table, uint32_t nibbles) {
  const uint32_t codes = entries == 8 ? nibbles : nibbles & 0x77777777;
  const uint32_t sides = (nibbles >> 1 & 0x44444444) | held(0x32103210);
  const auto four = [&](int shift) -> uint32_t {
    const uint32_t first = __nvvm_prmt(held(table.x), table.y, codes >> shift);
    if constexpr (entries == 8) return first;
    return __nvvm_prmt(first, __nvvm_prmt(held(table.z), table.w, codes >> shift), sides >> shift);
  };
  return {static_cast<uint32_t>(__nvvm_prmt(four(0), four(16), 0x6420)),
          static_cast<uint32_t>(__nvvm_prmt(four(0), four(16), 0x7531))};
}

#if __CUDA_ARCH__ >= 890
#define OCHRE_FP8_ROUTE "fp8 conversion, fma"
#define OCHRE_CONVERTS_E4M3

DEVICE HalfQuad from_e4m3(uint32_t quad) {
  const auto pair = [](uint16_t bytes) {
    uint32_t halves;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(bytes));
    return as<HalfPair>(halves);
  };
  const HalfPair low = pair(quad);
  const HalfPair high = pair(quad >> 16);
  return {{low.x, high.x}, {low.y, high.y}};
}
#else
#define OCHRE_FP8_ROUTE "shifts, fma"
#endif

DEVICE Piece load_once(const Piece* from) {
  uint32_t x, y, z, w;
  asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
               : "l"(from));
  return {x, y, z, w};
}

template <class Words>
  requires(sizeof(Words) < sizeof(Piece))
DEVICE Words load_once(const Words* from) {
  Words words;
#pragma unroll
  for (unsigned i = 0; i < sizeof(Words) / 4; ++i) {
    uint32_t word;
    asm volatile("ld.global.nc.L1::no_allocate.u32 %0, [%1];"
                 : "=r"(word)
                 : "l"(reinterpret_cast<const uint32_t*>(from) + i));
    words[i] = word;
  }
  return words;
}

template <class T>
DEVICE T load_common(const T* from) {
  return *from;
}

DEVICE void warm(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" : : "l"(address));
}

DEVICE void settle(float& /*value*/) {}

DEVICE int fresh(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

template <class Arguments>
DEVICE const Arguments& reread(const Arguments& arguments) {
  return arguments;
}

DEVICE float exp2(float x) {
  return __nvvm_ex2_approx_ftz_f(x);
}

DEVICE float reciprocal(float x) {
  return __nvvm_rcp_approx_ftz_f(x);
}

DEVICE float inverse_sqrt(float x) {
  return __nvvm_rsqrt_approx_ftz_f(x);
}

DEVICE float log2(float x) {
  return __nvvm_lg2_approx_f(x);
}

}  // namespace ochre::gpu
