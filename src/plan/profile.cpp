#include "plan/profile.h"

#include <format>

namespace ochre {
namespace {

// "4096 -> 4096+1024 Q4_K/Q6_K"
std::string shapes_of(const Step& step) {
  const std::vector<Matrix> matrices = uses_of(step).matrices;
  std::string rows;
  std::string types;
  for (const Matrix& matrix : matrices) {
    rows += std::format("{}{}", rows.empty() ? "" : "+", matrix->rows());
    if (!types.ends_with(matrix->type->name))
      types += std::format("{}{}", types.empty() ? "" : "/", matrix->type->name);
  }
  if (std::holds_alternative<Experts>(step)) return types;
  return std::format("{} -> {} {}", matrices[0]->columns(), rows, types);
}

}  // namespace

std::string kind_of(const Step& step) {
  using Text = std::string;
  return std::visit(
      Overloaded{
          [](const Embed&) -> Text { return "embed"; },
          [&](const Project& each) { return (each.combine == Combine::gate ? "gate " : "project ") + shapes_of(step); },
          [&](const ProjectHeads&) { return "heads " + shapes_of(step); },
          [](const Blend&) -> Text { return "blend"; },
          [](const Hadamard&) -> Text { return "hadamard"; },
          [](const Attend& each) -> Text { return each.window > 0 ? "attend in a window" : "attend"; },
          [](const DeltaNet&) -> Text { return "delta net"; },
          [&](const Experts& each) { return (each.on_host ? "host experts " : "experts ") + shapes_of(step); },
          [&](const Score&) { return "score " + shapes_of(step); },
      },
      step);
}

}  // namespace ochre
