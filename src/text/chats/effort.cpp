#include "text/chats/effort.h"

#include <algorithm>
#include <optional>
#include <string>

namespace ochre {
namespace {

// Indices in EffortLevels::standard_levels.
constexpr size_t none_index = 0, low_index = 2, medium_index = 3, high_index = 4;

}  // namespace

EffortLevels::EffortLevels(std::string_view template_source, const TemplateTraits& traits,
                           const ProbeRenderer& render) {
  for (const std::string_view name : {"reasoning_effort", "reasoning_strength", "thinking_effort"}) {
    if (variable_name_.empty() && template_source.find(name) != std::string_view::npos) variable_name_ = name;
  }
  if (variable_name_.empty()) return;
  if (traits.reasoning_syntax == &channels) {
    // The template prints any value, and the harmony format defines these three.
    for (const size_t index : {low_index, medium_index, high_index}) spellings_[index] = standard_levels[index];
    return;
  }

  const std::vector<Turn> probe_turns = {Turn("user", "Qx1")};
  const auto render_level = [&](std::string_view level, bool enables_thinking) {
    return render(probe_turns, {{variable_name_, level}, {"enable_thinking", enables_thinking}});
  };
  constexpr std::string_view unknown_level = "qx_level";
  const std::optional<std::string> fallback = render_level(unknown_level, true);
  for (size_t index = none_index + 1; index < standard_levels.size(); ++index) {
    const std::optional<std::string> text = render_level(standard_levels[index], true);
    if (!text || text == fallback) continue;
    spellings_[index] = standard_levels[index];
    requires_thinking_ |= !render_level(standard_levels[index], false);
  }
  const bool has_levels = !std::ranges::all_of(spellings_, &std::string_view::empty);
  if (!has_levels) {
    std::copy(standard_levels.begin() + 1, standard_levels.end(), spellings_.begin() + 1);
  } else if (fallback) {
    // What an unknown value gives is the template's default level, which is the most usual one that it does not name.
    for (const size_t index : {medium_index, high_index, low_index}) {
      if (!spellings_[index].empty()) continue;
      spellings_[index] = standard_levels[index];
      break;
    }
  }

  for (const std::string_view spelling : {"none", "off", "no_think"}) {
    const std::optional<std::string> text = render_level(spelling, false);
    if (!text || text == render_level(unknown_level, false)) continue;
    spellings_[none_index] = spelling;
    break;
  }
  has_thinking_switch_ =
      render(probe_turns, {{"enable_thinking", true}}) != render(probe_turns, {{"enable_thinking", false}});
}

void EffortLevels::map_to_nearest(nlohmann::ordered_json& variables) const {
  const nlohmann::ordered_json& effort = member_of(variables, "reasoning_effort");
  if (variable_name_.empty() || !effort.is_string()) return;
  size_t requested_index =
      std::ranges::find(standard_levels, effort.get_ref<const std::string&>()) - standard_levels.begin();
  if (requested_index == standard_levels.size()) return;

  const bool enables_thinking = variables["enable_thinking"] != false;
  const bool overrides_none = enables_thinking && requested_index == none_index;
  if (!enables_thinking && requires_thinking_) requested_index = none_index;
  variables.erase("reasoning_effort");
  if (requested_index == none_index && !enables_thinking && has_thinking_switch_ && spellings_[none_index].empty())
    return;

  const auto get_distance = [&](size_t index) {
    return std::max(index, requested_index) - std::min(index, requested_index);
  };
  std::optional<size_t> nearest_index;
  for (size_t index = overrides_none ? none_index + 1 : none_index; index < spellings_.size(); ++index) {
    if (spellings_[index].empty()) continue;
    if (!nearest_index || get_distance(index) <= get_distance(*nearest_index)) nearest_index = index;
  }
  if (!nearest_index) return;
  if (*nearest_index == none_index) variables["enable_thinking"] = false;
  variables.emplace(std::string(variable_name_), spellings_[*nearest_index]);
}

}  // namespace ochre
