#pragma once

#include "backends/gpu/arch/vectors.h"

#define LAUNCH_LIMITS(threads, resident_groups) __attribute__((amdgpu_flat_work_group_size(32, threads)))

namespace ochre::gpu {

#ifdef __GFX9__
constexpr int wave_size = 64;
#else
constexpr int wave_size = 32;
#endif

constexpr bool has_scalar_loads = wave_size == 32;

DEVICE int thread_index() {
  return __builtin_amdgcn_workitem_id_x();
}

DEVICE int group_index() {
  return __builtin_amdgcn_workgroup_id_x();
}

DEVICE int lane_index() {
  return thread_index() % wave_size;
}

DEVICE void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

DEVICE void run_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

DEVICE void wave_barrier() {
  run_barrier();
}

template <class T>
DEVICE T& shared() {
  SHARED_STORAGE(T, storage);
  return storage;
}

#ifdef OCHRE_PORTABLE
#define OCHRE_LANE_ROUTE "ds_bpermute"
constexpr int direct_steps = 0;
#else
#define OCHRE_LANE_ROUTE "DPP"
constexpr int direct_steps = 5;
#endif

// Within a row of 16 lanes, DPP reaches lanes l ^ 1, l ^ 2, l ^ 7 and l ^ 15 without a trip through shared memory.
template <int step>
DEVICE uint32_t partner(uint32_t value) {
  if constexpr (step >= direct_steps) {
    return __builtin_amdgcn_ds_bpermute(4 * (lane_index() ^ 1 << step), value);
  } else if constexpr (step < 4) {
    constexpr int control = step == 0 ? 0xB1 : step == 1 ? 0x4E : step == 2 ? 0x141 : 0x140;
    return __builtin_amdgcn_update_dpp(0U, value, control, 0xF, 0xF, true);
  } else {
#ifdef __GFX9__
    return __builtin_amdgcn_ds_swizzle(value, 0x401F);
#else
    return __builtin_amdgcn_permlanex16(value, value, 0x76543210, 0xFEDCBA98, false, false);
#endif
  }
}

DEVICE int uniform(int value) {
  return wave_size == 32 ? __builtin_amdgcn_readfirstlane(value) : value;
}

#if defined(__gfx1010__) || defined(__gfx10_1_generic__) || defined(__gfx9_generic__)
#define OCHRE_DOT_ROUTE "multiply-add"
#define OCHRE_PAIR_ROUTE "fma"
constexpr bool has_dot2 = false;

DEVICE int dot4(uint32_t a, uint32_t b, int sum) {
#pragma unroll
  for (int shift = 0; shift < 32; shift += 8) sum += static_cast<int8_t>(a >> shift) * static_cast<int8_t>(b >> shift);
  return sum;
}

DEVICE float dot2(HalfPair a, HalfPair b, float sum) {
  return fused(a.y, b.y, fused(a.x, b.x, sum));
}
#else
#define OCHRE_PAIR_ROUTE "dot2"
constexpr bool has_dot2 = true;

DEVICE int dot4(uint32_t a, uint32_t b, int sum) {
#if defined(__GFX11__) || defined(__GFX12__)
#define OCHRE_DOT_ROUTE "mixed-sign dot4"
  return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
#else
#define OCHRE_DOT_ROUTE "dot4"
  return __builtin_amdgcn_sdot4(a, b, sum, false);
#endif
}

DEVICE float dot2(HalfPair a, HalfPair b, float sum) {
  return __builtin_amdgcn_fdot2(a, b, sum, false);
}
#endif

template <int pair>
DEVICE HalfPair biased_halves(uint32_t quad) {
  return as<HalfPair>(__builtin_amdgcn_perm(0x64646464, quad, 0x04010400 + 0x00020002 * pair));
}

template <int entries>
DEVICE QuadPair look_up(Piece table, uint32_t nibbles) {
  const auto quad = [&](uint32_t codes) {
    const uint32_t first = __builtin_amdgcn_perm(table.y, table.x, codes & 0x07070707);
    if constexpr (entries == 8) return first;
    return __builtin_amdgcn_perm(__builtin_amdgcn_perm(table.w, table.z, codes & 0x07070707), first,
                                 (codes >> 1 & 0x04040404) | 0x03020100);
  };
  return {quad(nibbles), quad(nibbles >> 4)};
}

// CDNA3 converts another kind of E4M3.
#if defined(__GFX12__) && !defined(OCHRE_PORTABLE)
#define OCHRE_FP8_ROUTE "fp8 conversion, " OCHRE_PAIR_ROUTE
#define OCHRE_CONVERTS_E4M3

DEVICE HalfQuad from_e4m3(uint32_t quad) {
  const Vector<float, 2> low = __builtin_amdgcn_cvt_pk_f32_fp8(quad, false);
  const Vector<float, 2> high = __builtin_amdgcn_cvt_pk_f32_fp8(quad, true);
  return {as<HalfPair>(__builtin_amdgcn_cvt_pkrtz(low.x, high.x)),
          as<HalfPair>(__builtin_amdgcn_cvt_pkrtz(low.y, high.y))};
}
#else
#define OCHRE_FP8_ROUTE "shifts, " OCHRE_PAIR_ROUTE
#endif

template <class Words>
DEVICE Words load_once(const Words* from) {
  return __builtin_nontemporal_load(from);
}

// The constant address space lets a uniform address use the scalar unit, which costs no vector registers.
template <class T>
DEVICE T load_common(const T* from) {
  return *(const __attribute__((address_space(4))) T*)from;
}

DEVICE void warm(const void* /*address*/) {}

DEVICE void settle(float& value) {
  asm volatile("" : "+v"(value) : : "memory");
}

DEVICE int fresh(int value) {
  return value;
}

template <class Arguments>
DEVICE const Arguments& reread(const Arguments& arguments) {
#ifdef __AMDGCN__
  (void)arguments;
  auto* place = __builtin_amdgcn_kernarg_segment_ptr();
  asm volatile("" : "+s"(place));
  return *(const Arguments*)place;
#else
  return arguments;  // NOLINT(bugprone-return-const-ref-from-parameter): a kernel's arguments outlive it
#endif
}

DEVICE float exp2(float x) {
  return __builtin_amdgcn_exp2f(x);
}

DEVICE float reciprocal(float x) {
  return __builtin_amdgcn_rcpf(x);
}

DEVICE float inverse_sqrt(float x) {
  return __builtin_amdgcn_rsqf(x);
}

DEVICE float log2(float x) {
  return __builtin_amdgcn_logf(x);
}

}  // namespace ochre::gpu
