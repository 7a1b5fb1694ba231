#include "tools/isa_grid.h"

#include <algorithm>
#include <format>

namespace ochre {
namespace {

using Group = std::vector<const IsaTarget*>;

// Targets that agree in `field`, in order of first appearance.
template <class Field>
std::vector<Group> group_by(const IsaGrid& grid, Field IsaTarget::* field) {
  std::vector<Group> groups;
  for (const IsaTarget& target : grid.targets) {
    const auto same = std::ranges::find(groups, target.*field, [&](const Group& group) { return group[0]->*field; });
    (same != groups.end() ? *same : groups.emplace_back()).push_back(&target);
  }
  return groups;
}

bool follows(std::string_view earlier, std::string_view later) {
  return earlier.substr(0, earlier.size() - 1) == later.substr(0, later.size() - 1) &&
         earlier.back() + 1 == later.back();
}

// "gfx906, gfx1030 to gfx1036".
std::string label(const Group& group) {
  std::string text;
  for (size_t first = 0, last = 0; first < group.size(); first = ++last) {
    while (last + 1 < group.size() && follows(group[last]->name, group[last + 1]->name)) ++last;
    text += std::format("{}{}", text.empty() ? "" : ", ", group[first]->name);
    if (last > first) text += std::format("{}{}", last == first + 1 ? ", " : " to ", group[last]->name);
  }
  return text;
}

std::string rule(size_t columns) {
  std::string text = "\n|";
  for (size_t column = 0; column < columns; ++column) text += "---|";
  return text + "\n";
}

}  // namespace

std::string instruction_table(const IsaGrid& grid) {
  std::vector<Group> groups = group_by(grid, &IsaTarget::instructions);
  std::erase_if(groups, [](const Group& group) { return !group[0]->instructions; });
  std::string text = "| Instruction |";
  for (const Group& group : groups) text += std::format(" {} |", label(group));
  text += rule(1 + groups.size());
  for (const std::string_view instruction : grid.instructions) {
    text += std::format("| `{}` |", instruction);
    for (const Group& group : groups) {
      const auto& present = group[0]->instructions;
      text += present && std::ranges::count(*present, instruction) > 0 ? " yes |" : " |";
    }
    text += '\n';
  }
  return text;
}

std::string route_table(const IsaGrid& grid) {
  std::vector<Group> groups = group_by(grid, &IsaTarget::routes);
  std::ranges::stable_partition(groups, [](const Group& group) { return group[0]->routes.has_value(); });
  std::string text = "| Targets |";
  for (const IsaStep& step : isa_steps) text += std::format(" {} |", step.title);
  text += rule(1 + isa_steps.size());
  for (const Group& group : groups) {
    text += std::format("| {} |", label(group));
    for (const std::string_view route : group[0]->routes.value_or(Routes{"no kernels of its own"})) {
      text += route.empty() ? " |" : std::format(" {} |", route);
    }
    text += '\n';
  }
  return text;
}

}  // namespace ochre
