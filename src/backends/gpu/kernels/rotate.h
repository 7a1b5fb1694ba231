#pragma once

// The start of attention: head norms, rotation, and the write to the cache.
#include "backends/gpu/kernels/cache.h"

namespace ochre::gpu {

DEVICE float* head_values(const Attention& attention, int slot, int head) {
  return attention.heads_in + (int64_t{slot} * attention.input_width + head * attention.head_size);
}

DEVICE float inverse_root(float squares, int count, float epsilon) {
  return inverse_sqrt(fused(reduce_32(squares, plus), reciprocal(count), epsilon));
}

// Returns zero, or NaN if a value is not finite. A cached value must be finite, as later sequences multiply stale ones
// by zero, so its key carries the fault.
template <int share>
DEVICE float store_values(const AttendArguments& arguments, float (&values)[share], char* cached, int key) {
  const Attention& attention = arguments.attention;
  const int lane = fresh_lane();
  float squares = 0;
  float fault = 0;
#pragma unroll
  for (int i = 0; i < share; ++i) {
    squares = fused(lane + 32 * i < attention.head_size ? values[i] : 0, values[i], squares);
    fault = fused(values[i], 0, fault);
  }
  if (const NormWeights norm = arguments.turning.value_norm; norm.weights != nullptr) {
    const float scale = inverse_root(squares, attention.head_size, norm.epsilon);
#pragma unroll
    for (int i = 0; i < share; ++i) values[i] *= scale * norm.weights[least(lane + 32 * i, attention.head_size - 1)];
  }
#pragma unroll
  for (float& value : values) value = __builtin_isnan(value) ? 0 : value;
  CachedValues(attention, cached, attention.padded_size).store(key, values, attention.head_size);
  return fault;
}

// The transform of `plan/spreading.h`, over 32 lanes. A partner may differ in lower bits of its index too, so `place`
// is what is left of this lane's index once the higher steps are taken out.
template <int step = 4>
DEVICE float spread(float value, uint32_t lane, uint32_t place) {
  const bool is_second = (place >> step & 1) != 0;
  value = as<float>(partner<step>(as<uint32_t>(value))) + (is_second ? -value : value);
  if constexpr (step == 0) {
    return value * (1 / __builtin_sqrtf(cache_group));
  } else {
    const uint32_t difference = partner<step>(lane) ^ lane;
    return spread<step - 1>(value, lane, is_second ? place ^ difference : place);
  }
}

// Weighs a head and rotates it into `line`, a pair at a time. Returns this lane's sum of squares, of the elements from
// `first_normed` on, or NaN if one is not finite. No load stands behind a branch, so that they all wait together.
template <int size>
DEVICE float turn_pairs(const AttendArguments& arguments, const float* input, const float* norm, int first_normed,
                        int position, float* line) {
  const Turning& turning = arguments.turning;
  const auto* factors = reinterpret_cast<const Vector<float, 2>*>(turning.factors) + int64_t{position} * turning.pairs;
  const float* weights = norm != nullptr ? norm : input;
  const unsigned last_pair = arguments.attention.head_size / 2 - 1;
  const unsigned lane = fresh_lane();
  Vector<float, 2> turned[size / 64];
  unsigned places[size / 64][2];
  float squares = 0;
#pragma unroll
  for (int i = 0; i < size / 64; ++i) {
    // Past the rotated pairs, neighbours stand still together.
    const unsigned pair = least(lane + 32 * i, last_pair);
    const bool turns = pair < static_cast<unsigned>(turning.pairs);
    const bool is_apart = turns && turning.adjacent == 0;
    places[i][0] = is_apart ? pair : 2 * pair;
    places[i][1] = places[i][0] + (is_apart ? turning.pairs : 1);
    float weighted[2];
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const int normed = places[i][side] - first_normed;
      const float plain = input[places[i][side]];
      const float weight = weights[static_cast<unsigned>(larger(normed, 0))];
      weighted[side] = plain * (norm != nullptr && normed >= 0 ? weight : 1);
      squares = fused(normed >= 0 && lane + 32 * i <= last_pair ? plain : 0, plain, squares);
    }
    const Vector<float, 2> factor = factors[turns ? pair : 0];
    const float cosine = fused(factor.x, turns, !turns);
    const float sine = factor.y * turns;
    turned[i] = {weighted[0] * cosine - weighted[1] * sine, weighted[1] * cosine + weighted[0] * sine};
    squares = fused(turned[i].x, 0, fused(turned[i].y, 0, squares));
  }
  run_barrier();
#pragma unroll
  for (int i = 0; i < size / 64; ++i) {
    line[places[i][0]] = turned[i].x;
    line[places[i][1]] = turned[i].y;
  }
  run_barrier();
  return squares;
}

// 32 lanes call this, with a `line` of shared memory to themselves. A key head goes to the cache with its values. A
// query head goes to `query`, which may be where it came from, and is padded with zeros to `query_size`.
template <int largest_size>
DEVICE void turn_head(const AttendArguments& arguments, int slot, const Slot& place, int head, float* line,
                      float* query, int query_size) {
  constexpr int share = largest_size / 32;
  const Attention& attention = arguments.attention;
  const Turning& turning = arguments.turning;
  const bool is_query = head < attention.heads;
  const bool has_values = !is_query && (largest_size <= 256 || attention.latent == 0);
  const NormWeights query_norm = turning.query_norm;
  const NormWeights key_norm = turning.key_norm;
  const float* norm = is_query ? query_norm.weights : key_norm.weights;
  const int first_normed = is_query || largest_size <= 256 ? 0 : attention.head_size - attention.value_size;
  const float* input = head_values(attention, slot, head);
  const float* value_input = input + (has_values ? attention.kv_heads * attention.head_size : 0);
  int lane = fresh_lane();
  float values[share];
#pragma unroll
  for (int i = 0; i < share; ++i) values[i] = value_input[least<unsigned>(lane + 32 * i, attention.head_size - 1)];
  float squares = turn_pairs<largest_size>(arguments, input, norm, first_normed, place.position, line);

  const int key = static_cast<unsigned>(place.position) % page_keys;
  const int page = attention.window < no_window ? place.window_page : place.page;
  char* cached = cached_head(attention, page, is_query ? 0 : head - attention.heads);
  if (has_values) squares += store_values(arguments, values, cached, key);
  const float root =
      inverse_root(squares, attention.head_size - first_normed, is_query ? query_norm.epsilon : key_norm.epsilon);
  const float norm_scale = norm != nullptr || __builtin_isnan(root) ? root : 1;
  lane = fresh_lane();
  float turned[share];
#pragma unroll
  for (int i = 0; i < share; ++i) {
    const int at = least(lane + 32 * i, attention.head_size - 1);
    turned[i] = line[at] * (at >= first_normed ? norm_scale : 1);
  }
  if (attention.key_type != CacheType::f16 && attention.latent == 0) {
    // The values circle through their registers, so that one copy of the loop serves.
#pragma unroll 1
    for (int turn = 0; turn < share; ++turn) {
      const float done = spread(turned[0], lane, lane);
#pragma unroll
      for (int i = 1; i < share; ++i) turned[i - 1] = turned[i];
      turned[share - 1] = done;
    }
  }
  if (!is_query) return CachedKeys(attention, cached, attention.padded_size).store(key, turned, attention.head_size);

  float scale = log2_e;
  if (turning.sharpening != 0) {
    const int periods = place.position / turning.sharpening_period;
    scale += turning.sharpening * log2(1 + periods);
  }
#pragma unroll
  for (int i = 0; i < share; ++i) {
    const int at = lane + 32 * i;
    if (at < query_size) query[at] = at < attention.head_size ? turned[i] * (scale * turning.scale) : 0;
  }
}

// 32 lanes for each head of each slot.
template <int largest_size>
DEVICE void rotate(const AttendArguments& arguments) {
  const Attention& attention = arguments.attention;
  const unsigned task = static_cast<unsigned>(group_index() * common_threads + thread_index()) / 32;
  const unsigned heads = attention.heads + arguments.turning.key_heads;
  const int slot = task / heads;
  const int head = task % heads;
  if (slot >= attention.slot_count) return;
  turn_head<largest_size>(arguments, slot, Slot(attention.slots[slot]), head,
                          shared<float[common_threads / 32][largest_size]>()[thread_index() / 32],
                          head_values(attention, slot, head), attention.head_size);
}

}  // namespace ochre::gpu
