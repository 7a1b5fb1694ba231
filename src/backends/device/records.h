#pragma once

// What lies in a card's memory during a pass, whichever back end runs it. Freestanding.
// A "slot" is a row of the batch; "row" here means a row of a matrix.
#include <stdint.h>

#include "backends/device/packing.h"
#include "plan/draw.h"

namespace ochre::gpu {

constexpr int page_keys = 64;
constexpr int decode_slots = 16;  // the most in one decode pass
constexpr int few_slots = 4;      // that one workgroup of the lighter tile kernel serves
constexpr int most_strands = 16;
constexpr int group_heads = 8;  // query heads that one decode workgroup serves
constexpr int most_splits = 64;
constexpr int most_whole_pages = 4;  // up to here, merging takes longer than splitting saves
constexpr int widest_key = 576;
constexpr int widest_value = 512;
constexpr int wide_queries = 16;
constexpr int delta_size = 128;
constexpr int delta_state_floats = delta_size * (delta_size + 9);
constexpr Token not_finite = -1;

// Everything that changes from one pass to the next, so that recorded launches can be replayed.
struct alignas(16) Slot {
  Token token;
  int32_t position;
  int32_t table;  // where the sequence's pages start in the page table
  int32_t page;   // the one that holds `position`
  int32_t window_page;
  int32_t run;  // the slots from this one on that continue one sequence; zero if it continues the slot before
  int32_t state_before;
  int32_t state_after;  // negative: none
};

struct Picked {
  int32_t expert;
  float weight;
};

struct Choice {
  SamplerSettings settings;
  int32_t wanted;
  int32_t position;
  int32_t first_adjustment;
  int32_t adjustment_count;
  int32_t masked;
};

// 128 activations as int8, in groups of 32: value = scale * code.
struct alignas(16) StagedBlock {
  int8_t codes[block_weights];
  float scales[block_groups];
  float sums[block_groups];  // of the codes
};

// A buffer's slots, made ready for the product that reads them next, by the kernel that wrote them. Values are already
// multiplied by the norm's weights. The division by the root mean square is left to the product's last step, since no
// workgroup of the writer sees a whole slot. Padding is zero.
struct Staged {
  StagedBlock* blocks;  // [slot][block]; null: nothing is staged
  float* values;        // [slot][block][128], for float weights
  float* squares;       // [slot][block][4], sums over a group before the norm's weights
  const float* norm;    // may be null
  int32_t width;
  float epsilon;
};

// Slots as halves, each scaled by a power of two so that none overflows.
struct Narrowed {
  uint16_t* halves;  // [slot][blocks * 128]
  float* scales;     // [slot]; undoes the power of two, and divides by the root mean square
};

}  // namespace ochre::gpu
