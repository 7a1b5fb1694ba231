#pragma once

#include <nlohmann/json.hpp>

#include <array>
#include <string_view>

#include "text/chats/turns.h"

namespace ochre {

// The reasoning effort levels that a template has, found by rendering it with each standard level.
class EffortLevels {
 public:
  static constexpr std::array<std::string_view, 7> standard_levels = {"none", "minimal", "low", "medium",
                                                                      "high", "xhigh",   "max"};

  EffortLevels(std::string_view template_source, const TemplateTraits& traits, const ProbeRenderer& render);

  // Replaces a standard `reasoning_effort` in the template's `variables` by the nearest level that the template has,
  // and by the higher one on a tie. Any other value is left unchanged.
  void map_to_nearest(nlohmann::ordered_json& variables) const;

 private:
  std::string_view variable_name_;  // empty if the template reads no effort
  // The template's spelling of each standard level, or empty if it lacks the level.
  std::array<std::string_view, standard_levels.size()> spellings_;
  bool has_thinking_switch_ = false;  // `enable_thinking` changes the prompt
  bool requires_thinking_ = false;    // the template rejects a level when `enable_thinking` is false
};

}  // namespace ochre
