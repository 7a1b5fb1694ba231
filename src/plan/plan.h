#pragma once

#include <cstdint>
#include <vector>

#include "plan/steps.h"

namespace ochre {

// A whole model, or a run of its layers. One that does not start with Embed takes hidden rows. One that does not end
// with Score returns them, and so does one with a draft.
struct Plan {
  std::vector<int> widths;
  std::vector<Step> steps;
  // For each layer and then for Score, the first place in `steps` from its start on where the plan may be cut in two.
  // Nothing but the hidden buffer crosses such a place.
  std::vector<int> cuts;
  // A model's own head for guessing ahead, if it is wanted. It takes hidden rows as well as tokens, and ends with
  // Score.
  std::vector<Step> draft_steps;

  int hidden_width() const { return widths[hidden_buffer]; }
  bool embeds() const { return std::holds_alternative<Embed>(steps.front()); }
  bool scores() const { return std::holds_alternative<Score>(steps.back()); }
  bool returns_hidden() const { return !scores() || !draft_steps.empty(); }
  // The steps from `first` up to but not including `last`. The draft goes with Score.
  Plan range(int first, int last) const;

  // The draft's come last.
  std::vector<const Step*> all_steps() const;
  template <class Kind>
  std::vector<const Kind*> all() const {
    std::vector<const Kind*> found;
    for (const Step* step : all_steps()) {
      if (const auto* each = std::get_if<Kind>(step)) found.push_back(each);
    }
    return found;
  }
  // Each distinct matrix once, in order of first use.
  std::vector<Matrix> matrices() const;
  // The step whose cache this one reads: itself, unless it borrows.
  const Attend& keeper_of(const Attend& attend) const;
  // The steps that keep pages of their own, with a window or without.
  std::vector<const Attend*> keepers(bool in_window) const;
  bool has_host_experts() const;
  // The longest of any step, or zero.
  int window() const;

  // Bytes of weights that decoding one token reads, as stored in the file.
  uint64_t weight_bytes_per_token() const;
  static uint64_t weight_bytes_of(const Step& step);
  // Of the steps with no window.
  uint64_t cache_bytes_per_position() const;
  // Bytes of the cache and of recurrent state that decoding a token at this position reads and writes.
  uint64_t cache_bytes_per_token(int position) const;
  uint64_t cache_bytes_of(const Step& step, int position) const;
  // Of one sequence's recurrent state.
  uint64_t state_bytes() const;
};

}  // namespace ochre
