#pragma once

// The only folder that names an instruction or a target. Each vendor's file gives:
//   wave_size, thread_index(), group_index(), barrier(), shared<T>()
//   run_barrier()        a barrier for an aligned run of 32 lanes; wave_barrier() is for a whole wave
//   has_scalar_loads     whether load_common, of one address for 32 lanes, has a queue of its own
//   partner<step>(v)     v of a lane in the other half of this lane's aligned run of 2 << step lanes
//   uniform(v)           v, which is the same in 32 neighbouring lanes; a hint
//   dot4(a, b, c)        c plus the products of four signed bytes
//   dot2(a, b, c)        c plus the products of two halves, in fp32
//   biased_halves<p>(q)  bytes 2p and 2p + 1 of q, as the halves 1024 + byte
//   look_up<n>(t, w)     the bytes of t that the low nibbles of w pick, and those that the high ones pick; each < n
//   has_dot2             whether dot2 is one instruction
//   from_e4m3(q)         four E4M3 bytes as halves; a file that has no instruction for it leaves it to this one
//   load_once(p)         a wide load that need not stay in the nearest cache; it sees the workgroup's own writes
//   load_common(p)       a load of data that no kernel of this launch writes, from a uniform address
//   warm(p)              starts bringing p into the cache that load_common reads
//   settle(v)            finishes v before any later load starts; AMD's compiler would otherwise gather all of an
//                        unrolled loop's loads first, and run out of registers
//   fresh(v)             v; NVIDIA's compiler then works out anew what depends on it, and keeps no register for that
//   reread(arguments)    the kernel's argument, loaded anew; AMD's compiler would hold all of it in scalar registers
//   exp2(x), log2(x)     the hardware's approximations; exp2(0) is 1, and exp2(-infinity) is 0
//   reciprocal(x), inverse_sqrt(x)  likewise, to the last bit or two, for x of a normal size
//
// Each tile file gives a wave's 16 x 16 product, sums[i][j] += left[i][k] * right[j][k] over 16 values of k.
// A lane holds the sums of rows row_of(a), a < lane_rows, and columns column_of(b), b < lane_columns. The lanes that
// share a row are partners at steps first_row_step to last_row_step. column_rank numbers the columns so that
// every lane's first come first, then every lane's second, and so on.
//   halves  load_left and load_right read shared memory laid out [octet of k][line]. HalfLeft::pairs[a][p] holds
//           k = 2 * pair_of(p) and the next; as_left turns sums into a left operand.
//   bytes   ByteLeft::quads[a][q] and ByteRight::quads[n][q] hold four k from 4 * quad_of(q) on, of row_of(a) and of
//           right_line(n). A tile file may also multiply two of each at once, which is 32 values of k.
// Some tile files have more:
//   multiply_nibbles  as for bytes, but each word has eight signed nibbles
//   multiply_e5m2     each operand is a lane's octet of k, in E5M2
//   multiply_sparse   a lane's 16 values of k, of which the right operand keeps two in four and names their places
//
// The OCHRE_*_ROUTE macros name what each file chose, for `ochre isa-grid`.

#include "backends/gpu/arch/vectors.h"

#ifdef __NVPTX__
#include "backends/gpu/arch/nvidia.h"
#else
#include "backends/gpu/arch/amd.h"
#endif

// The portable route (OCHRE_PORTABLE) uses no matrix instructions and no DPP.
#if defined(OCHRE_PORTABLE)
#include "backends/gpu/arch/tile_dot.h"
#elif defined(__NVPTX__)
#include "backends/gpu/arch/tile_nvidia.h"
#elif defined(__GFX12__)
#include "backends/gpu/arch/tile_rdna4.h"
#elif defined(__GFX11__)
#include "backends/gpu/arch/tile_rdna3.h"
#elif defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx9_4_generic__)
#include "backends/gpu/arch/tile_cdna.h"
#else
#include "backends/gpu/arch/tile_dot.h"
#endif

#ifdef OCHRE_SPARSE_TILE_ROUTE
#define OCHRE_HAS_COMPACT_TILES true
#else
#define OCHRE_HAS_COMPACT_TILES false
#define OCHRE_E5M2_TILE_ROUTE OCHRE_HALF_TILE_ROUTE
#define OCHRE_SPARSE_TILE_ROUTE OCHRE_HALF_TILE_ROUTE
#endif

namespace ochre::gpu {

// Whether there are `multiply_e5m2` and `multiply_sparse`, and `multiply_nibbles`.
constexpr bool has_compact_tiles = OCHRE_HAS_COMPACT_TILES;
#ifdef OCHRE_HAS_NIBBLE_TILE
constexpr bool has_nibble_tile = true;
#else
constexpr bool has_nibble_tile = false;
#endif

// Folds `value` over partners at the given steps. With a commutative `fold`, every lane gets the same bits.
template <int first_step, int last_step, class T, class Fold>
DEVICE T reduce(T value, Fold fold) {
  value = fold(value, __builtin_bit_cast(T, partner<first_step>(__builtin_bit_cast(uint32_t, value))));
  if constexpr (first_step < last_step) value = reduce<first_step + 1, last_step>(value, fold);
  return value;
}

#ifndef OCHRE_CONVERTS_E4M3
DEVICE HalfQuad from_e4m3(uint32_t quad) {
  const auto pair = [](uint32_t high_bytes) {
    return as<HalfPair>((high_bytes >> 1 & 0x3F803F80) | (high_bytes & 0x80008000)) * Half{256};
  };
  return {pair(quad << 8), pair(quad)};
}
#endif

// For tiles that have nothing better.
template <class Left>
DEVICE void multiply(Sums<int>& sums, const Left (&lefts)[2], const ByteRight (&rights)[2]) {
  multiply(sums, lefts[0], rights[0]);
  multiply(sums, lefts[1], rights[1]);
}

constexpr auto plus = [](auto a, auto b) { return a + b; };
constexpr auto larger = [](auto a, auto b) { return __builtin_elementwise_max(a, b); };
constexpr auto larger_float = [](float a, float b) { return __builtin_fmaxf(a, b); };

// The thread's index among 32, worked out anew. What depends on it is then not kept in registers from an earlier use.
DEVICE int fresh_lane() {
  auto bits = as<float>(fresh(thread_index()));
  settle(bits);
  return as<uint32_t>(bits) % 32;
}

// Over 32 neighbouring lanes, which is a whole wave or half of one.
template <class T, class Fold>
DEVICE T reduce_32(T value, Fold fold) {
  return reduce<0, 4>(value, fold);
}

DEVICE int sum_32(int value) {
#ifdef __NVPTX__
  return __nvvm_redux_sync_add(value, ~0U);
#else
  return reduce_32(value, plus);
#endif
}

DEVICE uint32_t largest_32(uint32_t value) {
#ifdef __NVPTX__
  return __nvvm_redux_sync_umax(value, ~0U);
#else
  return reduce_32(value, larger);
#endif
}

// Over the lanes that share a row of a tile.
template <class T, class Fold>
DEVICE T reduce_row(T value, Fold fold) {
  return reduce<first_row_step, last_row_step>(value, fold);
}

}  // namespace ochre::gpu
