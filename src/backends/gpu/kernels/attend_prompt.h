#pragma once

// Flash attention for consecutive prompt rows of one sequence. A workgroup has up to 128 slots of one head, and walks
// the cache a page at a time. A page that a slot does not see changes none of its bits, so chunking cannot matter.
#include "backends/gpu/kernels/softmax.h"

namespace ochre::gpu {

// The softmax and the weighted values of 16 slots, for some of a head's values.
template <int size>
class QueryTile {
 public:
  static constexpr int value_count = lane_pairs <= 4 ? (size < 128 ? size : 128) : least_prompt_values(size);
  struct Page {
    Octet keys[size / 8][page_keys];
    Octet values[page_keys / 8][value_count];
  };

  DEVICE void load(const Attention& attention, int head, int first_slot) {
    first_slot_ = first_slot;
#pragma unroll
    for (int a = 0; a < lane_rows; ++a) {
      const float* query = head_values(attention, least(first_slot + row_of(a), attention.slot_count - 1), head);
#pragma unroll
      for (int k = 0; k < size / 16; ++k) {
#pragma unroll
        for (int p = 0; p < lane_pairs; ++p) {
          const int at = 16 * k + 2 * pair_of(p);
          const auto pair = *reinterpret_cast<const Vector<float, 2>*>(query + least(at, attention.head_size - 2));
          const float inside = at < attention.head_size ? 1 : 0;  // a product, so that the load needs no branch
          queries_[k].pairs[a][p] = half_pair(within_half(pair.x * inside), within_half(pair.y * inside));
        }
      }
      highest_[a] = lowest_finite;
    }
  }

  // Slot 0 of the pass sees the page's keys up to `last_key`, which may be negative or past the page.
  DEVICE void add(const Page& page, int last_key, int window) {
    constexpr int key_tiles = page_keys / 16;
    last_key += first_slot_;
    if (last_key + 15 < 0 || last_key - window >= page_keys - 1) return;
    Sums<float> scores[key_tiles] = {};
#pragma unroll
    for (int k = 0; k < size / 16; ++k) {
#pragma unroll
      for (int j = 0; j < key_tiles; ++j)
        multiply(scores[j], queries_[k], load_right(&page.keys[2 * k][16 * j], page_keys));
    }
#pragma unroll
    for (int a = 0; a < lane_rows; ++a) {
      if (last_key < page_keys - 1 || last_key + 15 >= window) {
        for_columns(scores, a, [&](float& score, int key) {
          const unsigned age = last_key + row_of(a) - key;
          score = age < static_cast<unsigned>(window) ? score : lowest_score;
        });
      }
      float highest = highest_[a];
      for_columns(scores, a, [&](float score, int) { highest = larger_float(highest, score); });
      highest = reduce_row(highest, larger_float);
      const float fade = exp2(highest_[a] - highest);
      highest_[a] = highest;
      total_[a] *= fade;
      for_columns(scores, a, [&](float& score, int) { total_[a] += score = exp2(score - highest); });
      for_columns(outputs_, a, [&](float& output, int) { output *= fade; });
    }
#pragma unroll
    for (int j = 0; j < key_tiles; ++j) {
      const HalfLeft weights = as_left(scores[j]);
#pragma unroll
      for (int v = 0; v < value_count / 16; ++v) {
        multiply(outputs_[v], weights, load_right(&page.values[2 * j][16 * v], value_count));
      }
    }
  }

  DEVICE void store(const AttendArguments& arguments, int head, int first_value) {
    const Attention& attention = arguments.attention;
#pragma unroll
    for (int a = 0; a < lane_rows; ++a) {
      const float share = 1 / total_with_sink(attention, head, highest_[a], reduce_row(total_[a], plus));
      const int64_t slot = first_slot_ + row_of(a);
      if (slot >= attention.slot_count) continue;
      float* output = arguments.output + (slot * attention.heads + head) * attention.head_size + first_value;
      for_columns(outputs_, a, [&](float value, int at) {
        if (first_value + at < attention.head_size) output[at] = value * share;
      });
    }
  }

 private:
  template <int count, class Visit>
  static DEVICE void for_columns(Sums<float> (&tiles)[count], int a, Visit visit) {
#pragma unroll
    for (int j = 0; j < count; ++j) {
#pragma unroll
      for (int b = 0; b < lane_columns; ++b) visit(tiles[j].at[a][b], 16 * j + column_of(b));
    }
  }

  HalfLeft queries_[size / 16];
  Sums<float> outputs_[value_count / 16] = {};
  float highest_[lane_rows];
  float total_[lane_rows] = {};  // this lane's part
  int first_slot_;
};

// Late slots have the most work, so they start first.
template <int size>
DEVICE void attend_prompt(const AttendArguments& arguments) {
  using Tile = QueryTile<size>;
  constexpr int sides = size / Tile::value_count;
  constexpr int wave_tiles = prompt_tile / 16 / (common_threads / wave_size);
  constexpr int key_copies = size / 8 * page_keys / common_threads;
  constexpr int value_copies = key_copies / sides;
  auto& page = shared<typename Tile::Page>();
  const Attention& attention = arguments.attention;
  const int first_value = group_index() % sides * Tile::value_count;
  const int head = group_index() / sides % attention.heads;
  const int run = divide_up(attention.slot_count, arguments.group_slots) - 1 - group_index() / sides / attention.heads;
  if (run < 0) return;
  const int kv_head = head / (attention.heads / attention.kv_heads);
  const Slot start = attention.slots[0];
  const int first_slot = run * arguments.group_slots;
  const int end_slot = least(first_slot + arguments.group_slots, attention.slot_count);
  const int first_page = first_seen(attention, start.position + first_slot) / page_keys;
  const int last_page = (start.position + end_slot - 1) / page_keys;

  Tile tiles[wave_tiles];
  const int own_slot = first_slot + 16 * wave_tiles * uniform(thread_index() / wave_size);
#pragma unroll
  for (int i = 0; i < wave_tiles; ++i) tiles[i].load(attention, head, own_slot + 16 * i);
  Octet keys[key_copies];
  Octet values[value_copies];
  const auto fetch = [&](int index) __attribute__((always_inline)) {
    char* cached = cached_head(attention, attention.page_table[start.table + index], kv_head);
    const int thread = thread_index() / 32 * 32 + fresh_lane();
    CachedKeys(attention, cached, size).load_all(keys, [&](int i) { return thread + i * common_threads; });
    CachedValues(attention, cached, size).load_all(values, [&](int i) {
      const int at = thread + i * common_threads;
      return at / Tile::value_count * size + first_value + at % Tile::value_count;
    });
  };
  constexpr bool looks_ahead = size <= 128;  // larger heads leave no registers for it
  if (looks_ahead) fetch(first_page);
#pragma unroll 1
  for (int index = first_page; index <= last_page; ++index) {
    if (!looks_ahead) fetch(index);
    barrier();
#pragma unroll
    for (int i = 0; i < key_copies; ++i) {
      const int at = thread_index() + i * common_threads;
      page.keys[at / page_keys][at % page_keys] = keys[i];
      if (i < value_copies) page.values[at / Tile::value_count][at % Tile::value_count] = values[i];
    }
    barrier();
    if (looks_ahead && index < last_page) fetch(index + 1);
    if (own_slot >= end_slot) continue;
#pragma unroll
    for (int i = 0; i < wave_tiles; ++i) tiles[i].add(page, start.position - index * page_keys, attention.window);
  }
  if (own_slot >= end_slot) return;
#pragma unroll
  for (int i = 0; i < wave_tiles; ++i) tiles[i].store(arguments, head, first_value);
}

}  // namespace ochre::gpu
