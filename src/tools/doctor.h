#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/gpu/cards.h"

namespace ochre {

// Of every check, in order.
std::vector<std::string_view> doctor_checks();

struct Examination {
  gpu::Card card;
  std::vector<Finding> findings;    // of the first checks, up to the one that stops the rest
  std::optional<double> bandwidth;  // bytes a second
  std::optional<Finding> vulkan;    // of a test kernel there, if Vulkan has the card

  bool passed() const { return !findings.back().stops(); }
  bool runs_on_vulkan() const { return vulkan && !vulkan->stops(); }
  bool is_ready() const { return passed() || runs_on_vulkan(); }
  std::string_view last_check() const { return doctor_checks()[findings.size() - 1]; }
};

// Examines the cards that `wanted` names, or all. A withheld card counts as failed if it was named or no other is
// usable. `progress` is called with each new finding but that of Vulkan, since a bad card can hang the next check.
using ExaminationWatcher = std::function<void(const Examination&)>;
std::vector<Examination> examine_cards(const std::string& wanted, const ExaminationWatcher& progress);

}  // namespace ochre
