#include "plan/plan.h"

#include <algorithm>
#include <unordered_set>

namespace ochre {

Plan Plan::range(int first, int last) const {
  Plan part{.widths = widths, .steps = {steps.begin() + first, steps.begin() + last}};
  for (const int cut : cuts) {
    if (cut >= first && cut < last) part.cuts.push_back(cut - first);
  }
  if (last == std::ssize(steps)) part.draft_steps = draft_steps;
  return part;
}

std::vector<const Step*> Plan::all_steps() const {
  std::vector<const Step*> found;
  for (const std::vector<Step>* list : {&steps, &draft_steps}) {
    for (const Step& step : *list) found.push_back(&step);
  }
  return found;
}

std::vector<Matrix> Plan::matrices() const {
  std::vector<Matrix> found;
  std::unordered_set<Matrix> seen;
  for (const Step* step : all_steps()) {
    for (const Matrix& matrix : uses_of(*step).matrices) {
      if (seen.insert(matrix).second) found.push_back(matrix);
    }
  }
  return found;
}

bool Plan::has_host_experts() const {
  return std::ranges::any_of(all<Experts>(), &Experts::on_host);
}

const Attend& Plan::keeper_of(const Attend& attend) const {
  const Attend* keeper = &attend;
  if (attend.borrows > 0) {
    const std::vector<const Attend*> attends = all<Attend>();
    keeper = *(std::ranges::find(attends, keeper) - attend.borrows);
  }
  return *keeper;
}

std::vector<const Attend*> Plan::keepers(bool in_window) const {
  std::vector<const Attend*> found = all<Attend>();
  std::erase_if(found, [&](const Attend* each) { return each->borrows > 0 || (each->window > 0) != in_window; });
  return found;
}

int Plan::window() const {
  int longest = 0;
  for (const Attend* attend : all<Attend>()) longest = std::max(longest, attend->window);
  return longest;
}

uint64_t Plan::weight_bytes_of(const Step& step) {
  uint64_t bytes = 0;
  const auto* experts = std::get_if<Experts>(&step);
  for (const Matrix& matrix : uses_of(step).matrices) {
    bytes += std::holds_alternative<Embed>(step) ? matrix->row_bytes()
             : experts != nullptr                ? matrix->bytes() / experts->routing.experts * experts->routing.used
                                                 : matrix->bytes();
  }
  return bytes;
}

uint64_t Plan::weight_bytes_per_token() const {
  uint64_t bytes = 0;
  for (const Step& step : steps) bytes += weight_bytes_of(step);
  return bytes;
}

uint64_t Plan::cache_bytes_per_position() const {
  uint64_t bytes = 0;
  for (const Attend* attend : all<Attend>()) bytes += attend->window > 0 ? 0 : attend->bytes_per_position();
  return bytes;
}

uint64_t Plan::cache_bytes_of(const Step& step, int position) const {
  if (const auto* net = std::get_if<DeltaNet>(&step))
    return 2 * sizeof(float) * net->value_heads * net->head_state_floats();
  const auto* attend = std::get_if<Attend>(&step);
  if (attend == nullptr) return 0;
  return uint64_t{1} * keeper_of(*attend).bytes_per_position() * (position + 1 - attend->first_seen(position));
}

uint64_t Plan::cache_bytes_per_token(int position) const {
  uint64_t bytes = 0;
  for (const Step& step : steps) bytes += cache_bytes_of(step, position);
  return bytes;
}

uint64_t Plan::state_bytes() const {
  uint64_t bytes = 0;
  for (const DeltaNet* net : all<DeltaNet>()) bytes += sizeof(float) * net->value_heads * net->head_state_floats();
  return bytes;
}

}  // namespace ochre
