#pragma once

// Attention for decode rows, which is bound by reading the cache. A workgroup has one split of one key head, and serves
// up to eight of its query heads from a single read. If there are several splits, a second launch merges them.
#include "backends/gpu/kernels/softmax.h"

namespace ochre::gpu {

DEVICE float dot_octet(Octet halves, const float* floats, float sum) {
  const auto* fours = reinterpret_cast<const Vector<float, 4>*>(floats);
  const Vector<float, 4> low = fours[0];
  const Vector<float, 4> high = fours[1];
#pragma unroll
  for (int i = 0; i < 8; ++i) sum = fused(halves[i], i < 4 ? low[i % 4] : high[i % 4], sum);
  return sum;
}

// Turns the workgroup's queries, and writes every key of this pass that falls in its pages. Other workgroups may write
// the same bytes, but none depends on that.
template <int size, class Memory>
DEVICE void turn_heads(const AttendArguments& arguments, Memory& memory, int slot, int kv_head, int first_head,
                       int head_count, int first_page, int end_page) {
  const Attention& attention = arguments.attention;
  const int tasks = head_count + (arguments.turning.key_heads > 0 ? attention.slot_count : 0);
#pragma unroll 1
  for (int task = uniform(thread_index() / 32); task < tasks; task += common_threads / 32) {
    const bool is_query = task < head_count;
    const int from = is_query ? slot : task - head_count;
    const Slot place = attention.slots[from];
    const int page = static_cast<unsigned>(place.position) / page_keys;
    if (!is_query && (place.table != attention.slots[slot].table || page < first_page || page >= end_page)) continue;
    turn_head<size>(reread(arguments), from, place, is_query ? first_head + task : attention.heads + kv_head,
                    memory.parts[task % group_heads], memory.queries[task % group_heads], size);
  }
}

// Each run of 32 threads takes 32 values of a head at a time.
template <int size, class Memory>
DEVICE void finish_heads(const AttendArguments& arguments, const Memory& memory, int slot, int first_head,
                         int head_count, int split) {
  const Attention& attention = arguments.attention;
#pragma unroll 1
  for (unsigned task = thread_index() / 32 * 32 + fresh_lane(); task < head_count * unsigned{size};
       task += common_threads) {
    const int head = first_head + task / size;
    const int at = task % size;
    const Vector<float, 2> softmax = memory.softmaxes[task / size];
    float sum = 0;
#pragma unroll
    for (int part = 0; part < common_threads; part += size) sum += memory.sums[task / size][part + at];
    if (arguments.merges != 0) {
      const int entry = (slot * attention.heads + head) * arguments.splits.value + split;
      if (at == 0) reinterpret_cast<Vector<float, 2>*>(arguments.partial_scores)[entry] = softmax;
      arguments.partial_values[int64_t{entry} * size + at] = sum;
    } else if (at < attention.head_size) {
      AttendedColumn(arguments, slot, head * attention.head_size + at, head).finish({softmax.x, softmax.y, sum});
    }
  }
}

// For each page, a thread scores a quarter of one key, then weighs some keys of one value. Between the two, 32 lanes
// for each query head keep its softmax. The loops over heads stay rolled: a step runs this
// code once, and fetching it took longer than running it.
template <int size, class Memory>
DEVICE void attend_split(const AttendArguments& arguments, Memory& memory, int slot, int kv_head, int first_head,
                         int head_count, int split) {
  constexpr int share = size / 32;  // octets of keys, and of values, for each thread
  const Attention& attention = arguments.attention;
  const Slot place = attention.slots[slot];
  const Splits splits(arguments, place.position);
  if (!splits.has(split)) return;
  const int first_page = splits.first(split);
  const int end_page = splits.end(split);

  const int thread = thread_index();
  const int key_part = thread / page_keys;
  const int value_part = thread / size;
  const int own_head = thread / 32;
  const auto page_at = [&](int index) {
    const int page = attention.page_table[place.table + least(index, end_page - 1)];
    return cached_head(attention, page, kv_head);
  };
  // Quantised codes wait in these as they are, and are widened just before use.
  Piece keys[share];
  Piece values[share];
  const auto value_line = [&](int i) { return (value_part * share + i) * size + thread % size; };
  const auto fetch_keys = [&](char* page) {
    const CachedKeys from(attention, page, size);
    const auto line = [&](int i) { return (key_part * share + i) * page_keys + thread % page_keys; };
    if (from.type != CacheType::f16) return from.fetch_codes(keys, line);
#pragma unroll
    for (int i = 0; i < share; ++i) keys[i] = load_once(from.codes<Piece>() + line(i));
  };
  const auto fetch_values = [&](char* page) {
    const CachedValues from(attention, page, size);
    if (from.type == CacheType::f16) {
#pragma unroll
      for (int i = 0; i < share; ++i) values[i] = load_once(from.codes<Piece>() + value_line(i));
    } else {
#pragma unroll
      for (int i = 0; i < share; ++i) values[i] = from.fetch_codes(value_line(i));
    }
  };
  char* page = page_at(first_page);
  turn_heads<size>(arguments, memory, slot, kv_head, first_head, head_count, first_page, end_page);
  barrier();
  fetch_keys(page);
  fetch_values(page);

  float highest = lowest_score;
  float total = 0;
#pragma unroll 1
  for (int index = first_page; index < end_page; ++index) {
    const CachedValues cached_values(attention, page, size);
    const bool carries_scales = attention.value_type != CacheType::f16 && thread < size / 4;
    const Octet value_scales = carries_scales ? cached_values.scales<Octet>()[thread] : 0;
    if (attention.key_type != CacheType::f16) {
#pragma unroll
      for (Piece& key : keys) key = as<Piece>(CachedKeys(attention, page, size).widen(key));
    }
    page = page_at(index + 1);
#pragma unroll 1
    for (int head = 0; head < head_count; ++head) {
      float score[2] = {};
#pragma unroll
      for (int i = 0; i < share; ++i) {
        score[i % 2] = dot_octet(as<Octet>(keys[i]), &memory.queries[head][8 * (key_part * share + i)], score[i % 2]);
      }
      memory.parts[head][thread] = score[0] + score[1];
    }
    if (index + 1 < end_page) fetch_keys(page);
    barrier();
    if (carries_scales) memory.value_scales[thread] = value_scales;
    if (own_head < head_count) {
      float scores[2];
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int key = thread % 32 + 32 * i;
        const float* parts = &memory.parts[own_head][key];
        const float score = (parts[0] + parts[page_keys]) + (parts[2 * page_keys] + parts[3 * page_keys]);
        const unsigned age = place.position - index * page_keys - key;
        scores[i] = age < static_cast<unsigned>(attention.window) ? score : lowest_score;
      }
      const float before = highest;
      highest = larger_float(before, reduce_32(larger_float(scores[0], scores[1]), larger_float));
      const float fade = exp2(before - highest);
      total *= fade;
#pragma unroll
      for (int i = 0; i < 2; ++i) total += memory.weights[own_head][thread % 32 + 32 * i] = exp2(scores[i] - highest);
      if (thread % 32 == 0) memory.fades[own_head] = fade;
    }
    barrier();
    if (attention.value_type != CacheType::f16) {
#pragma unroll
      for (int i = 0; i < share; ++i) {
        values[i] =
            as<Piece>(cached_values.widen(values[i], value_line(i), memory.value_scales[value_line(i) / cache_group]));
      }
    }
#pragma unroll 1
    for (int head = 0; head < head_count; ++head) {
      float sums[2] = {index > first_page ? memory.sums[head][thread] * memory.fades[head] : 0};
#pragma unroll
      for (int i = 0; i < share; ++i) {
        sums[i % 2] = dot_octet(as<Octet>(values[i]), &memory.weights[head][8 * (value_part * share + i)], sums[i % 2]);
      }
      memory.sums[head][thread] = sums[0] + sums[1];
    }
    if (index + 1 < end_page) fetch_values(page);
  }

  if (own_head < head_count) memory.softmaxes[own_head] = {highest, reduce_32(total, plus)};
  barrier();
  finish_heads<size>(reread(arguments), memory, slot, first_head, head_count, split);
}

// The split is the slowest index, so that the workgroups with nothing to do come last, or are not launched.
template <int size>
DEVICE void attend_decode(const AttendArguments& arguments) {
  struct alignas(16) Memory {
    float queries[group_heads][size];
    float parts[group_heads][common_threads];
    float sums[group_heads][common_threads];
    float weights[group_heads][page_keys];
    Octet value_scales[size / 4];
    Vector<float, 2> softmaxes[group_heads];  // the highest score and the total weight
    float fades[group_heads];
  };
  auto& memory = shared<Memory>();
  const auto [past_team, team] = arguments.head_teams.divide(group_index());
  const auto [past_head, kv_head] = arguments.kv_heads.divide(past_team);
  const auto [split, slot] = arguments.slots.divide(past_head);
  const int skipped = team * arguments.team_heads;
  const int first_head = kv_head * arguments.sharing + skipped;
  const int count = least(arguments.sharing - skipped, arguments.team_heads);
  attend_split<size>(arguments, memory, slot, kv_head, first_head, count, split);
}

}  // namespace ochre::gpu
