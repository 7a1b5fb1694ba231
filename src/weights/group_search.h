#pragma once

// Finds the scale, and the minimum, under which a group of weights rounds with the least weighted squared error.
//
// A guess at the scale decides the codes, and for given codes the best scale is a least-squares solution. The error is
// too rough a function of the guess to descend on, so a spread of guesses is tried, four at a time, one in each lane.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <tuple>

#include "weights/layout.h"
#include "weights/quad.h"

namespace ochre {

// The values that a layout's codes stand for.
template <LayoutId id>
struct Levels {
  static constexpr Layout layout = layout_of(id);
  static constexpr int codes = 1 << layout.bits;
  static constexpr bool is_signed_table = layout.has_table() && layout.value(0) == 0;
  static constexpr float lowest = layout.value(is_signed_table ? codes - 1 : 0);
  static constexpr float highest = layout.value(is_signed_table ? codes / 2 - 1 : codes - 1);

  // A table's entries are integers, so the nearest changes only at halves. A cell is the span between two of those.
  struct Cells {
    uint8_t code[512] = {};
    float level[512] = {};

    constexpr Cells() {
      for (int cell = 0; cell < 512; ++cell) {
        const auto miss = [&](int each) { return 4 * layout.value(each) - (2 * cell - 511); };
        for (int each = 1; each < codes; ++each) {
          if (miss(each) * miss(each) < miss(code[cell]) * miss(code[cell])) code[cell] = each;
        }
        level[cell] = layout.value(code[cell]);
      }
    }
  };

  static IntegerQuad cell(Quad values) {
    return __builtin_convertvector(clamped(values, lowest, highest) * 2 + 256, IntegerQuad);
  }

  static const Cells& cells() {
    static constexpr Cells all;
    return all;
  }

  static Quad nearest(Quad values) {
    if constexpr (layout.has_table()) {
      const IntegerQuad at = cell(values);
      const float* level = cells().level;
      return Quad{level[at[0]], level[at[1]], level[at[2]], level[at[3]]};
    } else {
      return rounded(clamped(values, lowest, highest));
    }
  }

  static void write_codes(Quad values, uint8_t* into) {
    if constexpr (layout.has_table()) {
      const IntegerQuad at = cell(values);
      for (int lane = 0; lane < 4; ++lane) into[lane] = cells().code[at[lane]];
    } else {
      const auto four =
          __builtin_convertvector(__builtin_convertvector(nearest(values), IntegerQuad) + layout.zero, ByteQuad);
      std::memcpy(into, &four, sizeof four);
    }
  }
};

// A weight is `slope * level - min`.
struct Line {
  float slope = 0;
  float min = 0;
};

// The least of the errors offered, with what gave it.
class Best {
 public:
  void offer(Quad errors, Quad slopes, Quad mins = Quad{}) {
    const auto better = errors < errors_;
    errors_ = better ? errors : errors_;
    slopes_ = better ? slopes : slopes_;
    mins_ = better ? mins : mins_;
  }

  Line line() const {
    int best = 0;
    for (int lane = 1; lane < 4; ++lane) best = errors_[lane] < errors_[best] ? lane : best;
    return {slopes_[best], mins_[best]};
  }

 private:
  Quad errors_ = every_lane(INFINITY);
  Quad slopes_{};
  Quad mins_{};
};

// Weighted sums over a group, of its levels, their squares, and their products with the weights.
struct Moments {
  Quad levels{};
  Quad squares{};
  Quad products{};
};

template <LayoutId id>
class Group {
  static constexpr Layout layout = layout_of(id);
  static constexpr int size = layout.group;
  using Level = Levels<id>;

 public:
  // Without `importance`, every error costs the same. Counting those of large weights for more raised the KL divergence
  // of a real model, whose busiest columns have small weights.
  void load(const float* weights, const float* importance) {
    Quad cost_sums{}, weight_sums{};
    for (int i = 0; i < size; i += 4) {
      const Quad four = load_quad(weights + i);
      const Quad cost = importance == nullptr ? every_lane(1) : load_quad(importance + i);
#pragma GCC unroll 64
      for (int lane = 0; lane < 4; ++lane) {
        weights_[i + lane] = every_lane(four[lane]);
        costs_[i + lane] = every_lane(cost[lane]);
      }
      cost_sums += cost;
      weight_sums += cost * four;
    }
    total_cost = layout.has_min() ? lane_sum(cost_sums) : 0;
    weighted_sum = layout.has_min() ? lane_sum(weight_sums) : 0;
    std::tie(least_, most_) = range_of<size>(weights);
  }

  float extreme() const { return most_ > -least_ ? most_ : least_; }

  Moments moments(Quad slopes, Quad mins = Quad{}) const {
    const Quad inverses = ratio(every_lane(1), slopes);
    Moments sums;
#pragma GCC unroll 4
    for (int i = 0; i < size; ++i) {
      const Quad level = Level::nearest((layout.has_min() ? weights_[i] + mins : weights_[i]) * inverses);
      const Quad weighted = costs_[i] * level;
      if constexpr (layout.has_min()) sums.levels += weighted;
      sums.squares += weighted * level;
      sums.products += weighted * weights_[i];
    }
    return sums;
  }

  // Less the error of a group of zeros, which no choice changes.
  Quad error(const Moments& sums, Quad slopes, Quad mins = Quad{}) const {
    const Quad plain = slopes * (slopes * sums.squares - 2 * sums.products);
    if constexpr (!layout.has_min()) return plain;
    return plain + mins * (mins * total_cost + 2 * (weighted_sum - slopes * sums.levels));
  }

  // With up to 16 even levels and no minimum, a few guesses come close.
  Line best_line() const {
    Best best;
    if constexpr (layout.bits == 2 && !layout.has_min()) {
      solve(extreme() / Quad{1, 2.2F, 3, -2.4F}, Quad{}, best);  // the first two are exact for ternary models
      return best.line();
    }
    if constexpr (layout.bits == 3) {
      solve(extreme() / Quad{-3.5F, -3.8F, -4.1F, -4.5F}, Quad{}, best);
      solve(extreme() / Quad{-3.2F, -4.9F, 2.9F, 3.4F}, Quad{}, best);
      return best.line();
    }
    if constexpr (id == LayoutId::int4_g32) {
      solve(extreme() / Quad{-7.3F, -7.7F, -8.05F, -8.45F}, Quad{}, best);
      solve(extreme() / Quad{-6.9F, -8.9F, 6.9F, 7.3F}, Quad{}, best);
      return best.line();
    }
    layout.has_min() ? guess_ranges(best) : guess_scales(best);
    // Around the best so far, by a small part of a step at the farthest level.
    for (const float reach : {0.12F, 0.04F}) {
      const auto [slope, min] = best.line();
      const Quad nudge = (lane_numbers - 1.5F) * reach;
      if constexpr (layout.has_min()) {
        solve(every_lane(slope), min + slope * nudge, best);
      } else {
        solve(slope + slope * nudge / (Level::codes / 2.0F), Quad{}, best);
      }
    }
    return best.line();
  }

  float total_cost;
  float weighted_sum;

 private:
  void solve(Quad slopes, Quad mins, Best& best) const {
    const Moments sums = moments(slopes, mins);
    if constexpr (layout.has_min()) {
      const Quad spread = total_cost * sums.squares - sums.levels * sums.levels;
      const Quad solved = ratio(total_cost * sums.products - weighted_sum * sums.levels, spread);
      // Levels that are all alike fix no slope. Under a second level, neither field can be negative.
      slopes = spread > 1e-4F * total_cost * sums.squares && solved > 0 ? solved : slopes;
      mins = (slopes * sums.levels - weighted_sum) / total_cost;
      if constexpr (layout.two_level()) {
        slopes = mins < 0 ? ratio(sums.products, sums.squares) : slopes;
        mins = mins < 0 ? Quad{} : mins;
      }
    } else {
      slopes = ratio(sums.products, sums.squares);
    }
    best.offer(error(sums, slopes, mins), slopes, mins);
  }

  // The extreme weight lands near either end of the levels, from some way inside it to a step or so outside.
  void guess_scales(Best& best) const {
    const auto sweep = [&](float end, float inside, int quads) {
      const float outside = 1 + 1.2F / (layout.has_table() ? Level::codes / 2.0F : std::abs(end));
      const float step = (outside - inside) / (4 * quads - 1);
      for (int quad = 0; quad < quads; ++quad)
        solve(extreme() / (end * (inside + step * (lane_numbers + 4.0F * quad))), Quad{}, best);
    };
    sweep(Level::lowest, 0.8F, layout.bits > 4 ? 5 : 3);
    if (layout.bits <= 4) sweep(Level::highest, 0.85F, 2);
  }

  // Each end of the levels lies a little inside or outside the weights' own.
  void guess_ranges(Best& best) const {
    const float least = layout.two_level() ? std::min(least_, 0.0F) : least_;
    const float step = (most_ - least) / Level::highest;
    constexpr Quad insets = {-0.35F, 0, 0.3F, 0.65F};
    for (const float inset : {-0.6F, -0.25F, 0.0F, 0.3F, 0.65F}) {
      const Quad starts = least + step * insets;
      solve((most_ - step * inset - starts) / Level::highest, -starts, best);
    }
  }

  std::array<Quad, size> weights_;
  std::array<Quad, size> costs_;
  float least_;
  float most_;
};

}  // namespace ochre
