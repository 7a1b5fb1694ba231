#pragma once

// What comes before and after a product.
#include "backends/cpu/kernels/weights.h"

HWY_BEFORE_NAMESPACE();
namespace ochre::cpu::HWY_NAMESPACE {

constexpr int strip_vectors = strip_columns / lanes;
constexpr int largest_activation = 127;

inline void prepare_floats(const float* row, int columns, const Norm& norm, std::byte* strips, int block_rows) {
  const NormedRow normed(row, columns, norm);
  for (int at = 0; at < round_up(columns, strip_columns); at += lanes) {
    FloatStrip& strip = reinterpret_cast<FloatStrip*>(strips)[at / strip_columns * block_rows];
    hn::StoreU(normed.load(at), f32, strip.values + at % strip_columns);
  }
}

template <LayoutId id>
void prepare_integers(const float* row, int columns, const Norm& norm, std::byte* strips, int block_rows) {
  constexpr SpanShape shape = span_shape(id);
  static_assert(shape.shares_nibbles() ? !shape.has_min() : shape.step == 1 && shape.group <= strip_columns);
  constexpr int groups = shape.strip_groups();
  const NormedRow normed(row, columns, norm);
  for (int index = 0; index < columns / strip_columns; ++index) {
    Floats values[strip_vectors];
    Ints peak_bits = hn::Zero(i32);  // compared as integers, so that a NaN wins and reaches the logits
#pragma GCC unroll 64
    for (int vector = 0; vector < strip_vectors; ++vector) {
      values[vector] = normed.load(index * strip_columns + vector * lanes);
      peak_bits = hn::Max(peak_bits, hn::BitCast(i32, hn::Abs(values[vector])));
    }
    const auto peak = hwy::BitCastScalar<float>(hn::ReduceMax(i32, peak_bits));
    const Floats inverse = hn::Set(f32, largest_activation / std::max(peak, 1e-30F));

    IntegerStrip& strip = reinterpret_cast<IntegerStrip*>(strips)[index * block_rows];
    const float unit = peak * (1.0F / largest_activation);
    strip.scale = unit * (shape.step * shape.unit()) / (1 << index % shape.slab_strips() * shape.bits);
#pragma GCC unroll 64
    for (int group = 0; group < groups; ++group) {
      Ints total = hn::Zero(i32);
#pragma GCC unroll 64
      for (int vector = group * strip_vectors / groups; vector < (group + 1) * strip_vectors / groups; ++vector) {
        const Ints codes = hn::NearestInt(values[vector] * inverse);
        hn::StoreU(hn::DemoteTo(narrow<int8_t>, codes), narrow<int8_t>, strip.codes + vector * lanes);
        total += codes;
      }
      const int sum = hn::ReduceSum(i32, total);
      if constexpr (shape.shares_nibbles()) {
        const int place = index % (shape.span / strip_columns);
        float& start = (&strip - place * block_rows)->start;
        start = (place == 0 ? 0 : start) - unit * sum * shape.zero;
      } else if constexpr (shape.has_min()) {
        static_assert(code_zero(shape) == 0);
        strip.sums[group] = unit * sum;
      } else {
        strip.offsets[group] = int64_t{sum} * -code_zero(shape);  // wide: a strip that is not finite has any sum
      }
    }
  }
}

HWY_INLINE Floats gated(const Gating& gating, Floats gate, Floats value) {
  const Floats one = hn::Set(f32, 1);
  const Floats limit = hn::Set(f32, gating.limit);
  gate = hn::IfThenElse(gate > limit, limit, gate);
  value = hn::IfThenElse(hn::Abs(value) > limit, hn::CopySign(limit, value), value) + hn::Set(f32, gating.lift);
  const Floats x = gate * (hn::Set(f32, gating.slope) + hn::Set(f32, gating.cubic) * gate * gate);
  const Floats decay = exp_of_negative(hn::Neg(hn::Abs(x)));
  return gate * hn::IfThenElse(x < hn::Zero(f32), decay, one) / (one + decay) * value;
}

inline void finish(const float* first, const float* second, int rows, const Destination& to) {
  for (int row = 0; row < rows; ++row) {
    for (int at = 0; at < to.width; at += lanes) {
      const int count = to.width - at;
      float* output = to.output + row * to.stride + at;
      Floats result = hn::LoadU(f32, first + row * tile_rows + at);
      if (to.biases[0] != nullptr) result += load_some(to.biases[0] + at, count);
      if (to.combine == Combine::gate) {
        Floats factor = second != nullptr ? hn::LoadU(f32, second + row * tile_rows + at) : load_some(output, count);
        if (to.biases[1] != nullptr) factor += load_some(to.biases[1] + at, count);
        result = gated(to.gating, result, factor);
      }
      if (to.combine == Combine::residual) result += load_some(output, count);
      store_some(result, output, count);
    }
  }
}

inline void blend(const Blend& step, const float* from, float* to) {
  const NormedRow normed(from, step.length, step.norm);
  for (int at = 0; at < step.length; at += lanes) {
    const Floats sum = step.adds ? normed.load(at) + load_some(to + at, step.length - at) : normed.load(at);
    store_some(sum * hn::Set(f32, step.scale), to + at, step.length - at);
  }
}

inline void hadamard(const Hadamard& step, const float* from, float* to) {
  const NormedRow normed(from, step.width(), step.norm);
  const int run = step.turns > 1 ? step.head_size : step.width();
  for (int first = 0; first < step.width(); first += run) {
    for (int at = 0, source = step.source_of(first); at < run; at += lanes)
      store_some(normed.load(source + at), to + first + at, run - at);
  }
  const float scale = 1 / std::sqrt(static_cast<float>(step.block));
  const float* signs = step.signs.data();
  for (float* block = to; block < to + step.width(); block += step.block, signs += step.block) {
    for (int i = 0; i < step.block && !step.undoes; ++i) block[i] *= signs[i] * scale;
    for (int gap = 1; gap < step.block; gap *= 2) {
      for (float* low = block; low < block + step.block; low += 2 * gap) {
        for (int i = 0; i < gap; ++i) {
          const float difference = low[i] - low[gap + i];
          low[i] += low[gap + i];
          low[gap + i] = difference;
        }
      }
    }
    for (int i = 0; i < step.block && step.undoes; ++i) block[i] *= signs[i] * scale;
  }
}

}  // namespace ochre::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
