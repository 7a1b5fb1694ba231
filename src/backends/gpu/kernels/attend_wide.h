#pragma once

// Attention for heads too wide for registers, and for latent keys, in both phases. A workgroup has 16 queries that
// share a key head. They stay in shared memory, and each page passes through it 128 dimensions at a time.
#include "backends/gpu/kernels/softmax.h"
#include "backends/gpu/kernels/stage.h"

namespace ochre::gpu {

constexpr int wide_chunk = 128;
constexpr int wide_copies = wide_chunk / 8 * page_keys / common_threads;
constexpr int wide_value_stride = wide_chunk + 1;  // odd, so that transposing spreads over the banks

struct WideMemory {
  Octet queries[widest_key / 8][wide_queries];
  Octet chunk[page_keys / 8 * wide_value_stride];
  Octet weights[page_keys / 8][wide_queries];
  float scores[wide_queries][page_keys];
  float fades[wide_queries];
  float highest[wide_queries];
  float totals[wide_queries];
};

// Queries are numbered slot * sharing + head among those of the key head. Those past the last repeat it.
struct WideWork {
  unsigned sharing;
  int kv_head;
  int first_query;
  int count;
  int split = 0;
  int first_page;
  int end_page;

  DEVICE explicit WideWork(const AttendArguments& arguments) {
    const Attention& attention = arguments.attention;
    sharing = static_cast<unsigned>(attention.heads) / attention.kv_heads;
    kv_head = static_cast<unsigned>(group_index()) % attention.kv_heads;
    unsigned index = static_cast<unsigned>(group_index()) / attention.kv_heads;
    if (arguments.splits.value == 0) {
      const int all = attention.slot_count * sharing;
      first_query = (divide_up(all, wide_queries) - 1 - index) * wide_queries;
      count = least(all - first_query, wide_queries);
      first_page = first_seen(attention, attention.slots[slot(0)].position) / page_keys;
      end_page = attention.slots[slot(count)].position / page_keys + 1;
      return;
    }
    const unsigned teams = divide_up(sharing, wide_queries);
    const int skipped = index % teams * wide_queries;
    first_query = (index /= teams) % attention.slot_count * sharing + skipped;
    count = least<int>(sharing - skipped, wide_queries);
    split = index / attention.slot_count;
    const Splits splits(arguments, attention.slots[slot(0)].position);
    first_page = splits.first(split);
    end_page = splits.end(split);
  }
  DEVICE int slot(int query) const { return (first_query + least(query, count - 1)) / sharing; }
  DEVICE int head(int query) const { return kv_head * sharing + (first_query + least(query, count - 1)) % sharing; }
};

// 16 lanes narrow each query under a power of two, so that none overflows. Returns what undoes it.
DEVICE float load_wide_queries(const Attention& attention, const WideWork& work, WideMemory& memory) {
  const int own = thread_index() / 16;
  const float* query = head_values(attention, work.slot(own), work.head(own));
  uint32_t largest = 0;
#pragma unroll 4
  for (int at = thread_index() % 16; at < attention.head_size; at += 16)
    largest = larger(largest, magnitude_bits(query[at]));
  const HalfRange range(reduce<0, 3>(largest, larger));
#pragma unroll 4
  for (int at = thread_index() % 16; at < attention.padded_size; at += 16) {
    reinterpret_cast<Half*>(&memory.queries[at / 8][own])[at % 8] =
        static_cast<Half>(at < attention.head_size ? query[at] * range.inverse : 0);
  }
  return range.scale;
}

// A thread's copy i of a chunk of keys. Octets past the end repeat the last.
DEVICE int key_line(int first_octet, int i, int octets) {
  return least(first_octet + (thread_index() + i * common_threads) / page_keys, octets - 1) * page_keys +
         thread_index() % page_keys;
}

DEVICE void score_wide_page(const Attention& attention, char* cached, WideMemory& memory) {
  const int wave = uniform(thread_index() / wave_size);
  const CachedKeys keys(attention, cached, attention.padded_size);
  const int octets = attention.padded_size / 8;
  Sums<float> sums = {};
#pragma unroll 1
  for (int first = 0; first < octets; first += wide_chunk / 8) {
    Octet copied[wide_copies];
    keys.load_all(copied, [&](int i) { return key_line(first, i, octets); });
    barrier();
#pragma unroll
    for (int i = 0; i < wide_copies; ++i) memory.chunk[thread_index() + i * common_threads] = copied[i];
    barrier();
    if (wave >= page_keys / 16) continue;
#pragma unroll 1
    for (int octet = 0; octet < least(octets - first, wide_chunk / 8); octet += 2) {
      multiply(sums, load_left(memory.queries[first + octet], wide_queries),
               load_right(&memory.chunk[octet * page_keys + 16 * wave], page_keys));
    }
  }
  if (wave >= page_keys / 16) return;
#pragma unroll
  for (int a = 0; a < lane_rows; ++a) {
#pragma unroll
    for (int b = 0; b < lane_columns; ++b) memory.scores[row_of(a)][16 * wave + column_of(b)] = sums.at[a][b];
  }
}

// Latent values are the ends of the keys, transposed. Those from `keys_seen` on may be stale faults, and count as zero.
DEVICE void copy_wide_values(const Attention& attention, char* cached, int first, int keys_seen, WideMemory& memory) {
  const bool is_latent = attention.latent != 0;
  const int key = thread_index() % page_keys;
  Octet copied[wide_copies];
  if (is_latent) {
    CachedKeys(attention, cached, attention.padded_size).load_all(copied, [&](int i) {
      return key_line((attention.head_size - attention.value_size + first) / 8, i, attention.padded_size / 8);
    });
  } else {
    CachedValues(attention, cached, attention.padded_size).load_all(copied, [&](int i) {
      const int at = thread_index() + i * common_threads;
      return at / wide_chunk * attention.padded_size + least(first + at % wide_chunk, attention.padded_size - 1);
    });
  }
  if (first > 0) {
    barrier();
  }
#pragma unroll
  for (int i = 0; i < wide_copies; ++i) {
    const int at = thread_index() + i * common_threads;
    if (!is_latent) memory.chunk[at / wide_chunk * wide_value_stride + at % wide_chunk] = copied[i];
    if (!is_latent) continue;
    auto* halves = reinterpret_cast<Half*>(&memory.chunk[key / 8 * wide_value_stride + at / page_keys * 8]);
#pragma unroll
    for (int j = 0; j < 8; ++j) halves[8 * j + key % 8] = key < keys_seen ? Half{copied[i][j]} : Half{0};
  }
  barrier();
}

// 16 lanes keep each query's softmax.
struct WideSoftmax {
  float query_scale;
  int position;
  float highest = lowest_finite;
  float total = 0;

  DEVICE void add(const Attention& attention, int page, WideMemory& memory) {
    const int own = thread_index() / 16;
    float scores[page_keys / 16];
    float most = highest;
#pragma unroll
    for (int i = 0; i < page_keys / 16; ++i) {
      const int key = thread_index() % 16 + 16 * i;
      const unsigned age = position - page * page_keys - key;
      scores[i] = age < static_cast<unsigned>(attention.window) ? memory.scores[own][key] * query_scale : lowest_score;
      most = larger_float(most, scores[i]);
    }
    most = reduce<0, 3>(most, larger_float);
    float sum = 0;
#pragma unroll
    for (int i = 0; i < page_keys / 16; ++i) {
      const int key = thread_index() % 16 + 16 * i;
      const auto weight = static_cast<Half>(exp2(scores[i] - most));
      reinterpret_cast<Half*>(&memory.weights[key / 8][own])[key % 8] = weight;
      sum += weight;
    }
    const float fade = exp2(highest - most);
    highest = most;
    total = fused(total, fade, reduce<0, 3>(sum, plus));
    if (thread_index() % 16 != 0) return;
    memory.fades[own] = fade;
    memory.highest[own] = highest;
    memory.totals[own] = total;
  }
};

DEVICE void attend_in_chunks(const AttendArguments& arguments) {
  constexpr int waves = common_threads / wave_size;
  constexpr int chunk_tiles = wide_chunk / 16 / waves;  // for each wave
  constexpr int tiles = widest_value / 16 / waves;
  auto& memory = shared<WideMemory>();
  const Attention& attention = arguments.attention;
  const WideWork work(arguments);
  if (work.first_page >= work.end_page) return;
  const int wave = uniform(thread_index() / wave_size);
  const Slot last = attention.slots[work.slot(work.count)];
  WideSoftmax softmax{load_wide_queries(attention, work, memory),
                      attention.slots[work.slot(thread_index() / 16)].position};

  Sums<float> outputs[tiles] = {};
#pragma unroll 1
  for (int page = work.first_page; page < work.end_page; ++page) {
    char* cached = cached_head(attention, attention.page_table[last.table + page], work.kv_head);
    score_wide_page(attention, cached, memory);
    barrier();
    softmax.add(attention, page, memory);
    // The sums rotate through their registers, so that one copy of the loop serves every chunk.
#pragma unroll 1
    for (int first = 0; first < widest_value; first += wide_chunk) {
      Sums<float> sums[chunk_tiles];
#pragma unroll
      for (int i = 0; i < tiles; ++i) (i < chunk_tiles ? sums[i] : outputs[i - chunk_tiles]) = outputs[i];
      if (first < attention.value_size) {
        copy_wide_values(attention, cached, first, last.position + 1 - page * page_keys, memory);
#pragma unroll
        for (int i = 0; i < chunk_tiles; ++i) {
#pragma unroll
          for (int a = 0; a < lane_rows; ++a) {
#pragma unroll
            for (float& sum : sums[i].at[a]) sum *= memory.fades[row_of(a)];
          }
#pragma unroll
          for (int octet = 0; octet < page_keys / 8; octet += 2) {
            multiply(sums[i], load_left(memory.weights[octet], wide_queries),
                     load_right(&memory.chunk[octet * wide_value_stride + 16 * (i * waves + wave)], wide_value_stride));
          }
        }
      }
#pragma unroll
      for (int i = 0; i < chunk_tiles; ++i) outputs[tiles - chunk_tiles + i] = sums[i];
    }
  }

  const bool is_whole = arguments.splits.value == 0;
#pragma unroll
  for (int a = 0; a < lane_rows; ++a) {
    const int query = row_of(a);
    if (query >= work.count) continue;
    const int head = work.head(query);
    const int64_t entry =
        (work.slot(query) * attention.heads + head) * (is_whole ? 1 : arguments.splits.value) + work.split;
    const Vector<float, 2> scores = {memory.highest[query], memory.totals[query]};
    if (!is_whole && wave == 0 && column_of(0) == 0)
      reinterpret_cast<Vector<float, 2>*>(arguments.partial_scores)[entry] = scores;
    const float share = is_whole ? 1 / total_with_sink(attention, head, scores.x, scores.y) : 1;
    float* output = is_whole ? arguments.output + entry * attention.value_size
                             : arguments.partial_values + entry * attention.padded_size;
#pragma unroll
    for (int i = 0; i < tiles; ++i) {
#pragma unroll
      for (int b = 0; b < lane_columns; ++b) {
        const int at = 16 * (i * waves + wave) + column_of(b);
        if (at < attention.value_size) output[at] = outputs[i].at[a][b] * share;
      }
    }
  }
}

}  // namespace ochre::gpu
