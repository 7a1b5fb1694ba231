#pragma once

// The searching encoders: each chooses the fields of one span of a layout.
#include <bit>

#include "base/numbers.h"
#include "weights/group_search.h"
#include "weights/unpacked.h"

namespace ochre {

inline float as_finite_half(float value) {
  return from_half(to_half(std::clamp(value, -largest_half, largest_half)));
}

inline uint32_t scale_entry(Line line) {
  return to_half(line.slope) | uint32_t{to_half(line.min)} << 16;
}

template <LayoutId id>
void write_codes(const float* weights, Line line, uint8_t* codes) {
  const Quad inverse = ratio(every_lane(1), every_lane(line.slope));
  for (int i = 0; i < layout_of(id).group; i += 4)
    Levels<id>::write_codes((load_quad(weights + i) + line.min) * inverse, codes + i);
}

// For a layout whose span is one group.
template <LayoutId id>
void search_group(const float* weights, const float* importance, const Fields& into) {
  constexpr Layout layout = layout_of(id);
  Group<id> group;
  group.load(weights, importance);
  Line line;
  if constexpr (layout.scale == Scale::power) {
    // The extreme weight lands from 4 up to 64 units, where the largest level is 12.
    const int power = std::isnormal(group.extreme()) ? std::ilogb(group.extreme()) + 123 : 0;
    const Quad slopes = Quad{1, 2, 4, 8} * power_scale(std::max(power, 0)) * layout.unit();
    Best best;
    best.offer(group.error(group.moments(slopes), slopes), slopes);
    line = best.line();
    into.scales[0] = std::bit_cast<uint32_t>(line.slope / layout.unit()) >> 23;
  } else {
    line = group.best_line();
    line = {as_finite_half(line.slope), as_finite_half(line.min)};
    into.scales[0] = scale_entry(line);
  }
  write_codes<id>(weights, line, into.codes);
}

// For a layout whose groups have integer terms of `term_bits`, which are signed unless there are minimums.
template <LayoutId id, int term_bits>
class SpanSearch {
  static constexpr Layout layout = layout_of(id);
  static constexpr int groups = layout.span / layout.group;
  static constexpr float least_term = layout.has_min() ? 0 : -(1 << (term_bits - 1));
  static constexpr float most_term = least_term + (1 << term_bits) - 1;

 public:
  static void search(const float* weights, const float* importance, const Fields& into) {
    SpanSearch span(weights, importance);
    for (int round = 0; round < (term_bits < 6 ? 2 : 1); ++round) {
      span.choose_terms();
      span.refit_units();
    }
    span.write(weights, into);
  }

 private:
  // The units start where the extreme group needs the extreme term.
  SpanSearch(const float* weights, const float* importance) {
    Line extreme;
    for (int index = 0; index < groups; ++index) {
      const int at = index * layout.group;
      groups_[index].load(weights + at, importance == nullptr ? nullptr : importance + at);
      const Line line = wanted_[index] = groups_[index].best_line();
      if (std::abs(line.slope) > std::abs(extreme.slope)) extreme.slope = line.slope;
      extreme.min = std::max(extreme.min, line.min);
    }
    set_units(extreme.slope / (layout.has_min() ? most_term : least_term), extreme.min / most_term);
  }

  void set_units(float slope, float min) { units_ = {as_finite_half(slope), as_finite_half(min)}; }

  // The four terms around a value.
  static Quad terms_near(float value, float unit) {
    const Quad exact = clamped(ratio(every_lane(value), every_lane(unit)), least_term + 1, most_term - 1);
    return clamped(rounded(exact - 1.5F) + lane_numbers, least_term, most_term);
  }

  // The nearest term is often not the best, since the codes move with it.
  void choose_terms() {
    for (int index = 0; index < groups; ++index) {
      const Group<id>& group = groups_[index];
      const Quad scales = terms_near(wanted_[index].slope, units_.slope);
      const Quad mins = layout.has_min() ? terms_near(wanted_[index].min, units_.min) : Quad{};
      Best best;
      for (int lane = 0; lane < (layout.has_min() ? 4 : 1); ++lane) {
        const Quad slopes = scales * units_.slope;
        const Quad min = every_lane(mins[lane] * units_.min);
        best.offer(group.error(group.moments(slopes, min), slopes, min), scales, every_lane(mins[lane]));
      }
      terms_[index] = best.line();
    }
  }

  Line line(int index) const { return {units_.slope * terms_[index].slope, units_.min * terms_[index].min}; }

  // Least squares, with the terms and codes held.
  void refit_units() {
    double slopes = 0, mixed = 0, mins = 0, slope_goal = 0, min_goal = 0;
    for (int index = 0; index < groups; ++index) {
      const Group<id>& group = groups_[index];
      const Moments sums = group.moments(every_lane(line(index).slope), every_lane(line(index).min));
      const double scale = terms_[index].slope, min = terms_[index].min;
      slopes += scale * scale * sums.squares[0];
      mixed += scale * min * sums.levels[0];
      mins += min * min * group.total_cost;
      slope_goal += scale * sums.products[0];
      min_goal += min * group.weighted_sum;
    }
    if (const double spread = slopes * mins - mixed * mixed; spread > 1e-4 * slopes * mins) {
      set_units((slope_goal * mins - min_goal * mixed) / spread, (slope_goal * mixed - min_goal * slopes) / spread);
    } else if (mins == 0 && slopes > 0) {
      set_units(slope_goal / slopes, 0);
    }
  }

  void write(const float* weights, const Fields& into) const {
    into.scales[0] = scale_entry(units_);
    std::fill_n(into.terms, layout.span / strip_columns, 0);
    for (int index = 0; index < groups; ++index) {
      const uint32_t scale = static_cast<uint8_t>(static_cast<int>(terms_[index].slope));
      const uint32_t min = static_cast<int>(terms_[index].min) << (layout.terms == Terms::nibbles ? 4 : 8);
      into.terms[index / layout.strip_groups()] |= (scale | min) << 8 * (index % layout.strip_groups());
      write_codes<id>(weights + index * layout.group, line(index), into.codes + index * layout.group);
    }
  }

  std::array<Group<id>, groups> groups_;
  std::array<Line, groups> wanted_;  // by each group, were it free
  std::array<Line, groups> terms_;
  Line units_;
};

}  // namespace ochre
