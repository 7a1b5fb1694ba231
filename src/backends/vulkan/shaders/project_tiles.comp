#version 460
// The prompt product on cooperative matrices. Subgroups stand in pairs, which share their rows and halve the slots.
#define ARGUMENTS PromptArguments
#include "common.glsl"
#include "tiles.glsl"
#include "prompt_product.glsl"

const int slot_tiles = run_slots / 2 / tile;
const int row_tiles = prompt_rows / (256 / subgroup_size / 2) / tile;

Sums sums[slot_tiles][row_tiles];

int first_slot(int i) { return (int(gl_SubgroupID & 1) * slot_tiles + i) * tile; }
int first_row(int j) { return (int(gl_SubgroupID >> 1) * row_tiles + j) * tile; }

// A byte in the low bits of the half 1024 adds itself to that.
uvec4 widened(Strip strip, int octet) {
  if (!is_integer) {
    const vec4 low = weights_of(strip, 2 * octet);
    const vec4 high = weights_of(strip, 2 * octet + 1);
    return nearest_halves(low.xzyw, high.xzyw);
  }
  const uvec4 codes = codes_of(strip) * code_step;
  const f16vec2 slope = f16vec2(slope_of(strip));
  const f16vec2 offset = f16vec2(-offset_of(strip));
  uvec4 words;
  [[unroll]] for (int i = 0; i < 4; ++i) {
    const uint biased = codes[2 * octet + i / 2] >> 8 * (i & 1) & 0x00FF00FFu | 0x64006400u;
    precise f16vec2 exact = unpackFloat2x16(biased) - f16vec2(float(1024 + code_zero));
    precise f16vec2 weights = has_min ? fma(exact, slope, offset) : exact * slope;
    words[i] = packFloat2x16(weights);
  }
  return words;
}

void clear_sums() {
  [[unroll]] for (int i = 0; i < slot_tiles; ++i) {
    [[unroll]] for (int j = 0; j < row_tiles; ++j) sums[i][j] = Sums(0);
  }
}

void multiply_step() {
  if (first_slot(0) >= slot_count) return;
  [[unroll]] for (int octet = 0; octet < rolled(4); octet += tile_octets) {
    Right rights[row_tiles];
    [[unroll]] for (int j = 0; j < row_tiles; ++j)
      coopMatLoad(rights[j], weight_lines, first_row(j) * line_octets + octet, line_octets, by_columns);
    [[unroll]] for (int i = 0; i < rolled(slot_tiles); ++i) {
      Left left;
      coopMatLoad(left, slot_lines, first_slot(i) * line_octets + octet, line_octets, by_rows);
      [[unroll]] for (int j = 0; j < row_tiles; ++j) sums[i][j] = coopMatMulAdd(left, rights[j], sums[i][j]);
    }
  }
}

// Which lane has which element is the driver's secret, so each tile passes through shared memory. Only constants index
// the sums, which keeps them in registers while the long part of the loop stays rolled.
void store_sums() {
  const int lane = int(gl_SubgroupInvocationID);
  const int own = int(gl_SubgroupID) * tile * tile;
  [[dont_unroll]] for (int turn = 0; turn < slot_tiles * row_tiles; ++turn) {
    [[unroll]] for (int i = 0; i < rolled(slot_tiles * row_tiles); ++i) {
      if (i == turn) coopMatStore(sums[i / row_tiles][i % row_tiles], results, own, tile, by_rows);
    }
    meet_lanes();
    const int slot = first_slot(over(turn, row_tiles)) + over(lane, tile);
    const int row = first_row(modulo(turn, row_tiles)) + modulo(lane, tile);
    store_results(ivec3(slot, row, own + lane),
                  ivec3(subgroup_size / tile, 0, subgroup_size), tile * tile / subgroup_size);
    meet_lanes();
  }
}
