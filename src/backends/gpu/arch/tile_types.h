#pragma once

// A lane's share of a tile. A tile file includes this once it has stated its counts.
#include "backends/gpu/arch/vectors.h"

namespace ochre::gpu {

template <class T>
struct Sums {
  T at[lane_rows][lane_columns];
};

struct HalfLeft {
  HalfPair pairs[lane_rows][lane_pairs];
};

struct ByteLeft {
  uint32_t quads[lane_rows][lane_quads];
};

struct ByteRight {
  uint32_t quads[right_lines][lane_quads];
};

// `as_left` for layouts in which a lane's columns are the very k that it supplies.
template <class T>
DEVICE HalfLeft neighbours_as_left(const Sums<T>& sums) {
  HalfLeft left;
#pragma unroll
  for (int a = 0; a < lane_rows; ++a) {
#pragma unroll
    for (int p = 0; p < lane_columns / 2; ++p) left.pairs[a][p] = half_pair(sums.at[a][2 * p], sums.at[a][2 * p + 1]);
  }
  return left;
}

}  // namespace ochre::gpu
