#pragma once

// For tiles in which a lane keeps one row, as all of AMD's do: our left operand is the instruction's B.
#include "backends/gpu/arch/vectors.h"

namespace ochre::gpu {

constexpr int lane_rows = 1;
constexpr int lane_columns = 256 / wave_size;
constexpr int first_row_step = 4;
constexpr int last_row_step = wave_size == 32 ? 4 : 5;

DEVICE int row_of(int /*a*/) {
  return lane_index() % 16;
}

// Which run of 16 lanes this one is in.
DEVICE int lane_run() {
  return lane_index() / 16;
}

}  // namespace ochre::gpu
