#pragma once

// How work is cut up. What is here fixes the order of additions, and so the bits of every result: it may depend on a
// step's shape, but never on the batch or the card.
#include <algorithm>

#include "backends/device/records.h"
#include "plan/plan.h"

namespace ochre::gpu {

// Blocks in each slice of a decode product. Enough strands to fill a large card, but no more: each costs an addition.
// `sharers` is how many matrices' strands one workgroup has.
inline int slice_blocks(int64_t rows, int blocks, int sharers) {
  constexpr int wanted_strands = 4096;
  return divide_up(
      blocks, std::min<int>(std::max<int>(wanted_strands / divide_up(rows, band_rows), 2), most_strands / sharers));
}

inline bool is_thin(LayoutId layout, int rows) {
  return layout_of(layout).is_plain() && rows <= 1024;
}

inline bool is_wide(const Attend& attend) {
  static_assert(widest_key == largest_head && widest_value == largest_value);
  return attend.latent > 0 || attend.head_size > 256;
}

inline int padded_head(const Attend& attend) {
  if (is_wide(attend)) return round_up(attend.head_size, cache_group);
  return attend.head_size <= 64 ? 64 : attend.head_size <= 128 ? 128 : 256;
}

// Of one page and head.
inline int page_key_bytes(const Attend& attend) {
  return page_keys * cached_bytes(attend.key_type, padded_head(attend));
}

inline int page_bytes(const Attend& attend) {
  return page_key_bytes(attend) +
         (attend.latent > 0 ? 0 : page_keys * cached_bytes(attend.value_type, padded_head(attend)));
}

// Decode workgroups for one split of one slot.
inline int head_teams(const Attend& attend) {
  return attend.kv_heads * divide_up(attend.heads / attend.kv_heads, is_wide(attend) ? wide_queries : group_heads);
}

// A whole head is staged by the workgroup that has it, so it must be of whole groups.
inline int whole_pages(const Attend& attend) {
  return is_wide(attend) || attend.head_size % group_weights != 0 ? 0 : most_whole_pages;
}

// The most that a row's window touches.
inline int window_pages(const Attend& attend) {
  return attend.window / page_keys + 2;
}

inline int attention_splits(const Attend& attend) {
  // As many as an H100 holds at once.
  const int wanted_groups = is_wide(attend) ? 384 : attend.head_size > 128 ? 132 : 264;
  const int splits = std::clamp(wanted_groups / head_teams(attend), 4, most_splits);
  return attend.window > 0 ? std::min(splits, window_pages(attend)) : splits;
}

}  // namespace ochre::gpu
