#pragma once

// Attention. Scores have a position in each lane and results have a dimension in each lane, so both are the same small
// matrix product, and a query's sums do not depend on the queries beside it.
#include <limits>

#include "backends/cpu/kernels/pages.h"

HWY_BEFORE_NAMESPACE();
namespace ochre::cpu::HWY_NAMESPACE {

constexpr int most_queries = 6;

inline void prepare_head(const float* head, int size, const Norm& norm, float scale, const Rotation& rotation,
                         const float* HWY_RESTRICT factors, Head& into) {
  const int first = norm ? size - static_cast<int>(norm.weights.size()) : 0;
  for (int at = 0; at < first; ++at) into.values[at] = head[at] * scale;
  const NormedRow normed(head + first, size - first, norm);
  for (int at = first; at < size; at += lanes) {
    store_some(normed.load(at - first) * hn::Set(f32, scale), into.values + at, size - at);
  }
  if (factors == nullptr) return;
  const auto rotate = [factors](int pair, float& a, float& b) {
    const float cosine = factors[2 * pair];
    const float sine = factors[2 * pair + 1];
    const float turned = a * cosine - b * sine;
    b = a * sine + b * cosine;
    a = turned;
  };
  const int pairs = rotation.pairs();
  if (rotation.pairing == Pairing::adjacent) {
    for (int pair = 0; pair < pairs; ++pair) rotate(pair, into.values[2 * pair], into.values[2 * pair + 1]);
  } else {
    for (int pair = 0; pair < pairs; ++pair) rotate(pair, into.values[pair], into.values[pair + pairs]);
  }
}

template <class T>
struct Rows {
  T* start;
  size_t stride;

  HWY_INLINE T* operator[](int row) const { return start + row * stride; }
  HWY_INLINE Rows from(int row, int column) const { return {start + row * stride + column, stride}; }
};

// sums[query][..] += factors[query][k] * halves[k][..], for each k below `depth` in turn. `fresh` sums start at zero.
template <int queries, int vectors>
HWY_INLINE void add_columns(Rows<const float> factors, Rows<const uint16_t> halves, int depth, bool fresh,
                            Rows<float> sums) {
  Floats held[queries][vectors];
#pragma GCC unroll 64
  for (int index = 0; index < queries * vectors; ++index) {
    held[index / vectors][index % vectors] =
        fresh ? hn::Zero(f32) : hn::Load(f32, sums[index / vectors] + index % vectors * lanes);
  }
  for (int k = 0; k < depth; ++k) {
    Floats items[vectors];
#pragma GCC unroll 64
    for (int vector = 0; vector < vectors; ++vector) {
      items[vector] = load_as_floats<hwy::float16_t>(halves[k] + vector * lanes);
    }
#pragma GCC unroll 64
    for (int index = 0; index < queries * vectors; ++index) {
      Floats& sum = held[index / vectors][index % vectors];
      sum = hn::MulAdd(hn::Set(f32, factors[index / vectors][k]), items[index % vectors], sum);
    }
  }
#pragma GCC unroll 64
  for (int index = 0; index < queries * vectors; ++index) {
    hn::Store(held[index / vectors][index % vectors], f32, sums[index / vectors] + index % vectors * lanes);
  }
}

// The same over `width` columns, rounded up to whole vectors, for `count` queries.
template <int queries = most_queries>
void add_product(int count, Rows<const float> factors, Rows<const uint16_t> halves, int depth, int width, bool fresh,
                 Rows<float> sums) {
  if constexpr (queries > 1) {
    if (count < queries) return add_product<queries - 1>(count, factors, halves, depth, width, fresh, sums);
  }
  constexpr int vectors = has_32_registers || queries <= 2 ? 4 : 2;
  int at = 0;
  for (; at + (vectors - 1) * lanes < width; at += vectors * lanes) {
    add_columns<queries, vectors>(factors, halves.from(0, at), depth, fresh, sums.from(0, at));
  }
  for (; at < width; at += lanes) add_columns<queries, 1>(factors, halves.from(0, at), depth, fresh, sums.from(0, at));
}

// Turns the scores from `begin` on into exp(score - peak), which is zero outside the reach.
HWY_INLINE void exponentiate(float* scores, int begin, Reach reach, Attended& into) {
  constexpr float lowest = -std::numeric_limits<float>::infinity();
  std::fill(scores + begin, scores + reach.first, lowest);
  std::fill(scores + reach.end, scores + round_up(reach.end, lanes), lowest);
  Floats peaks = hn::Set(f32, -1e38F);  // finite, so that seeing nothing gives zeros
  for (int at = begin; at < reach.end; at += lanes) peaks = hn::Max(peaks, hn::Load(f32, scores + at));
  peaks = hn::MaxOfLanes(f32, peaks);
  Floats total = hn::Zero(f32);
  for (int at = begin; at < reach.end; at += lanes) {
    const Floats weight = exp_of_negative(hn::Load(f32, scores + at) - peaks);
    hn::Store(weight, f32, scores + at);
    total += weight;
  }
  into.peak = hn::GetLane(peaks);
  into.total = hn::ReduceSum(f32, total);
}

inline void attend_together(const Segment& segment, const Head* queries, const Reach* reaches, int count,
                            Attended* into) {
  const int begin = std::min(reaches[0].first / page_positions, segment_pages - 1) * page_positions;
  const int longest = reaches[count - 1].end;
  alignas(64) float scores[most_queries * segment_positions];
  for (int first = begin; first < longest; first += panel_width) {
    const uint16_t* keys = segment.keys[first / page_positions] + first % page_positions * segment.key_size;
    add_product(count, {queries->values, sizeof(Head) / sizeof(float)}, {keys, panel_width}, segment.key_size,
                std::min(longest - first, panel_width), true, {scores + first, segment_positions});
  }
  for (int query = 0; query < count; ++query) {
    exponentiate(scores + query * segment_positions, begin, reaches[query], into[query]);
  }

  // A query drops out where its positions end: a zero weight would not hide a NaN left in the cache.
  const int size = segment.value_size;
  const Rows<const float> weights{scores, segment_positions};
  const Rows<float> results{into->values, sizeof(Attended) / sizeof(float)};
  for (int first = begin, query = 0; first < longest;) {
    while (reaches[query].end <= first) ++query;
    const int slot = first % page_positions;
    const int depth = std::min(reaches[query].end - first, page_positions - slot);
    for (int panel = 0; panel < size; panel += panel_width) {
      const size_t width = std::min(panel_width, size - panel);
      const uint16_t* values = segment.values[first / page_positions] + panel * page_positions + slot * width;
      add_product(count - query, weights.from(query, first), {values, width}, depth, width, first == begin,
                  results.from(query, panel));
    }
    first += depth;
  }
}

inline void attend(const Segment& segment, const Head* queries, const Reach* reaches, int count, Attended* into) {
  const int together = divide_up(count, divide_up(count, most_queries));
  for (int first = 0; first < count; first += together) {
    attend_together(segment, queries + first, reaches + first, std::min(together, count - first), into + first);
  }
}

}  // namespace ochre::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
