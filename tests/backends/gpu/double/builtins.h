#pragma once

// AMD's builtins for the host, from the instruction set manuals' descriptions. Include it before any kernel, so that
// the product's own arch/ files compile on top of it. Functions that wait are never inlined: their caller's address
// tells whether all the lanes came from one place.
#include <cmath>
#include <cstring>

#include "backends/gpu/double/lanes.h"

#define DEVICE inline
#define DEVICE_DATA const
#define SHARED_STORAGE(type, name) type& name = *static_cast<type*>(ochre::test::lane_shared(sizeof(type)))
#define KERNEL(name, Arguments, threads, resident_groups)                                                       \
  static void name##_body(const Arguments& arguments);                                                          \
  extern "C" __attribute__((visibility("default"))) const ochre::test::Kernel ROUTED(name) = {                  \
      [](const void* arguments) { name##_body(*static_cast<const Arguments*>(arguments)); }, sizeof(Arguments), \
      ochre::gpu::wave_size, threads};                                                                          \
  static void name##_body(const Arguments& arguments)

#include "backends/gpu/arch/vectors.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
namespace ochre::gpu {

#ifdef __GFX9__
#define OCHRE_DOUBLE_WAVE 64
#else
#define OCHRE_DOUBLE_WAVE 32
#endif

#define WAITS __attribute__((noinline, convergent)) inline
#define CALLER __builtin_return_address(0)

// What the lanes of a meeting offered, by lane.
template <class T>
struct Offers {
  const test::Offer* offers;

  Offers(int lanes, const void* site, const T& own) : offers(test::lane_meeting(lanes, site, &own, sizeof own)) {
    static_assert(sizeof(T) <= sizeof(test::Offer));
  }
  const T& operator[](int lane) const { return *reinterpret_cast<const T*>(&offers[lane]); }
};

inline int __builtin_amdgcn_workitem_id_x() {
  return test::lane_thread();
}
inline int __builtin_amdgcn_workgroup_id_x() {
  return test::lane_group();
}
inline void __builtin_amdgcn_fence(int /*order*/, const char* /*scope*/) {}
// Kernels wait through the `barrier` macro of kernels.cpp, which knows their line.
void __builtin_amdgcn_s_barrier();
inline float __builtin_amdgcn_exp2f(float x) {
  return std::exp2(x);
}
inline float __builtin_amdgcn_rcpf(float x) {
  return 1 / x;
}
inline float __builtin_amdgcn_rsqf(float x) {
  return 1 / std::sqrt(x);
}
inline float __builtin_amdgcn_logf(float x) {
  return std::log2(x);
}

WAITS void __builtin_amdgcn_wave_barrier() {
  Offers(32, CALLER, 0);
}

WAITS void meet_wave() {
  Offers(OCHRE_DOUBLE_WAVE, CALLER, 0);
}

WAITS int __builtin_amdgcn_readfirstlane(int value) {
  return Offers(32, CALLER, value)[0];
}

WAITS uint32_t __builtin_amdgcn_update_dpp(uint32_t /*old*/, uint32_t value, int control, int, int, bool) {
  const int lane = test::lane_thread() % 32;
  const int source = control == 0x140   ? lane ^ 15
                     : control == 0x141 ? lane ^ 7
                                        : (lane & ~3) | (control >> 2 * (lane % 4) & 3);
  return Offers(32, CALLER, value)[source];
}

WAITS uint32_t __builtin_amdgcn_permlanex16(uint32_t /*old*/, uint32_t value, uint32_t low, uint32_t high, bool, bool) {
  const int lane = test::lane_thread() % 32;
  return Offers(32, CALLER, value)[(~lane & 16) | ((uint64_t{high} << 32 | low) >> 4 * (lane % 16) & 15)];
}

WAITS uint32_t __builtin_amdgcn_ds_swizzle(uint32_t value, int pattern) {
  return Offers(32, CALLER, value)[((test::lane_thread() & pattern & 31) | (pattern >> 5 & 31)) ^ (pattern >> 10 & 31)];
}

WAITS uint32_t __builtin_amdgcn_ds_bpermute(int address, uint32_t value) {
  // Only an exchange between the halves of a wave needs both of them.
  const int lanes = (address / 4 ^ test::lane_thread()) % 64 >= 32 && OCHRE_DOUBLE_WAVE == 64 ? 64 : 32;
  return Offers(lanes, CALLER, value)[address / 4 % lanes];
}

inline uint32_t __builtin_amdgcn_perm(uint32_t high, uint32_t low, uint32_t selectors) {
  uint32_t result = 0;
  for (int i = 0; i < 32; i += 8) result |= ((uint64_t{high} << 32 | low) >> 8 * (selectors >> i & 7) & 0xFF) << i;
  return result;
}

inline float e4m3_value(uint8_t byte) {
  const int exponent = byte >> 3 & 15;
  const float size =
      (byte & 0x7F) == 0x7F ? NAN : std::ldexp((byte & 7) + (exponent > 0 ? 8 : 0), exponent - 9 - (exponent > 0));
  return byte >= 0x80 ? -size : size;
}

inline Vector<float, 2> __builtin_amdgcn_cvt_pk_f32_fp8(uint32_t quad, bool high) {
  return {e4m3_value(quad >> 16 * high), e4m3_value(quad >> (16 * high + 8))};
}

// Only exact values are converted, so the direction of rounding does not matter.
inline HalfPair __builtin_amdgcn_cvt_pkrtz(float first, float second) {
  return half_pair(first, second);
}

inline int __builtin_amdgcn_sdot4(uint32_t a, uint32_t b, int sum, bool /*clamp*/) {
  if (test::is_broken("dot")) b >>= 8;
  for (int i = 0; i < 32; i += 8) sum += static_cast<int8_t>(a >> i) * static_cast<int8_t>(b >> i);
  return sum;
}

inline int __builtin_amdgcn_sudot4(bool a_signed, uint32_t a, bool b_signed, uint32_t b, int sum, bool clamp) {
  return a_signed && b_signed ? __builtin_amdgcn_sdot4(a, b, sum, clamp) : (__builtin_trap(), 0);
}

inline float __builtin_amdgcn_fdot2(HalfPair a, HalfPair b, float sum, bool /*clamp*/) {
  if (test::is_broken("dot2")) b.x = 0;
  return sum + float{a.x} * float{b.x} + float{a.y} * float{b.y};
}

// D = A * B + C on 16 x 16. Lane l supplies line l % 16 of A and of B; `runs` runs of 16 lanes share out k, and where
// the wave has more, they repeat the first. Element e of a lane's result is D[row(run, e)][l % 16].
template <class Element, int wave, int runs, class Operand, class Sums, class Row>
__attribute__((no_sanitize("address", "undefined"))) Sums matrix_product(const void* site, Operand a, Operand b,
                                                                         Sums sums, Row row) {
  constexpr int count = sizeof(Operand) / sizeof(Element);
  using Sum = decltype(+sums[0]);
  using Wide = Vector<Sum, count>;
  struct Both {
    Operand a, b;
  };
  const auto widen = [](const Operand& operand) {
    return __builtin_convertvector(as<Vector<Element, count>>(operand), Wide);
  };
  const Offers both(wave, site, Both{a, b});
  const int lane = test::lane_thread() % wave;
  if (test::is_broken("matrix")) return sums;
  using Bits = Vector<uint32_t, sizeof(Both) / 4>;
  if (__builtin_reduce_or(as<Bits>(both[lane]) ^ as<Bits>(both[lane % (16 * runs)])) != 0) __builtin_trap();
  for (int e = 0; e < 256 / wave; ++e) {
    Wide products = 0;
    for (int run = 0; run < runs; ++run)
      products += widen(both[16 * run + row(lane / 16, e)].a) * widen(both[16 * run + lane % 16].b);
    for (int k = 0; k < count; ++k) sums[e] += products[k];
  }
  return sums;
}

constexpr auto rdna3_row = [](int run, int e) { return 2 * e + run; };
constexpr auto rdna4_row = [](int run, int e) { return 8 * run + e; };
constexpr auto cdna_row = [](int run, int e) { return 4 * run + e; };

WAITS Vector<float, 8> __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(Vector<Half, 16> a, Vector<Half, 16> b,
                                                                  Vector<float, 8> c) {
  return matrix_product<Half, 32, 1>(CALLER, a, b, c, rdna3_row);
}

WAITS Vector<int, 8> __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(bool, Vector<int, 4> a, bool, Vector<int, 4> b,
                                                                Vector<int, 8> c, bool) {
  return matrix_product<int8_t, 32, 1>(CALLER, a, b, c, rdna3_row);
}

WAITS Vector<float, 8> __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(Octet a, Octet b, Vector<float, 8> c) {
  return matrix_product<Half, 32, 2>(CALLER, a, b, c, rdna4_row);
}

WAITS Vector<int, 8> __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(bool, Vector<int, 2> a, bool, Vector<int, 2> b,
                                                                      Vector<int, 8> c, bool) {
  return matrix_product<int8_t, 32, 2>(CALLER, a, b, c, rdna4_row);
}

template <int words>
Vector<int8_t, 8 * words> signed_nibbles(Vector<int, words> packed) {
  Vector<int8_t, 8 * words> nibbles;
  for (int i = 0; i < 8 * words; ++i) nibbles[i] = static_cast<int8_t>(packed[i / 8] >> 4 * (i % 8) << 4) >> 4;
  return nibbles;
}

WAITS Vector<int, 8> __builtin_amdgcn_wmma_i32_16x16x16_iu4_w32(bool, Vector<int, 2> a, bool, Vector<int, 2> b,
                                                                Vector<int, 8> c, bool) {
  return matrix_product<int8_t, 32, 1>(CALLER, signed_nibbles<2>(a), signed_nibbles<2>(b), c, rdna3_row);
}

WAITS Vector<int, 8> __builtin_amdgcn_wmma_i32_16x16x32_iu4_w32_gfx12(bool, Vector<int, 2> a, bool, Vector<int, 2> b,
                                                                      Vector<int, 8> c, bool) {
  return matrix_product<int8_t, 32, 2>(CALLER, signed_nibbles<2>(a), signed_nibbles<2>(b), c, rdna4_row);
}

WAITS Vector<float, 8> __builtin_amdgcn_wmma_f32_16x16x16_bf8_bf8_w32_gfx12(Vector<int, 2> a, Vector<int, 2> b,
                                                                            Vector<float, 8> c) {
  const auto halves = [](Vector<int, 2> bytes) {
    return as<Octet>(__builtin_convertvector(as<Vector<uint8_t, 8>>(bytes), Vector<uint16_t, 8>) << 8);
  };
  return matrix_product<Half, 32, 2>(CALLER, halves(a), halves(b), c, rdna4_row);
}

// A lane's stored values 2j and 2j + 1 meet two of the elements 4j to 4j + 3 of its run's B, the first at the lower
// place.
WAITS Vector<float, 8> __builtin_amdgcn_swmmac_f32_16x16x32_f16_w32(Octet a, Vector<Half, 16> b, Vector<float, 8> c,
                                                                    int index) {
  Vector<Half, 16> dense = 0;
  for (int e = 0; e < 8; ++e) {
    const int place = index >> 2 * e & 3;
    if (e % 2 == 1 && place <= (index >> (2 * e - 2) & 3) && (a[e] != 0 || a[e - 1] != 0)) __builtin_trap();
    dense[4 * (e / 2) + place] = a[e];
  }
  return matrix_product<Half, 32, 2>(CALLER, dense, b, c, rdna4_row);
}

WAITS Vector<float, 4> __builtin_amdgcn_mfma_f32_16x16x16f16(Vector<Half, 4> a, Vector<Half, 4> b, Vector<float, 4> c,
                                                             int, int, int) {
  return matrix_product<Half, 64, 4>(CALLER, a, b, c, cdna_row);
}

WAITS Vector<int, 4> __builtin_amdgcn_mfma_i32_16x16x16i8(uint32_t a, uint32_t b, Vector<int, 4> c, int, int, int) {
  return matrix_product<int8_t, 64, 4>(CALLER, a, b, c, cdna_row);
}

WAITS Vector<int, 4> __builtin_amdgcn_mfma_i32_16x16x32_i8(int64_t a, int64_t b, Vector<int, 4> c, int, int, int) {
  return matrix_product<int8_t, 64, 4>(CALLER, a, b, c, cdna_row);
}

}  // namespace ochre::gpu
// NOLINTEND(bugprone-reserved-identifier)
