#include "backends/device/staging.h"

namespace ochre::gpu {
namespace {

// Whether one launch of the step writes the whole of its output, in aligned runs of 32.
bool can_stage(const Step& step, int width) {
  if (const auto* project = std::get_if<Project>(&step)) {
    return project->combine != Combine::join || project->parts[0].matrix->rows() == width;
  }
  if (const auto* experts = std::get_if<Experts>(&step)) return !experts->on_host;
  if (const auto* blend = std::get_if<Blend>(&step)) return blend->length == width;
  return !std::holds_alternative<Embed>(step) && !std::holds_alternative<ProjectHeads>(step);
}

}  // namespace

ProductInput product_input(const Step& step) {
  if (const auto* project = std::get_if<Project>(&step)) return {project->input, &project->norm};
  if (const auto* experts = std::get_if<Experts>(&step)) return {experts->input, &experts->norm};
  if (const auto* score = std::get_if<Score>(&step)) return {score->input, &score->input_norm()};
  return {};
}

std::map<const Step*, Staging> plan_staging(const Plan& plan) {
  std::map<const Step*, Staging> stagings;
  for (const std::vector<Step>* steps : {&plan.steps, &plan.draft_steps}) {
    struct Content {
      const Step* writer = nullptr;
      const Norm* staged = nullptr;
    };
    std::vector<Content> contents(plan.widths.size());
    for (const Step& step : *steps) {
      Staging& own = stagings[&step];
      if (const auto [buffer, norm] = product_input(step); buffer != no_buffer) {
        auto& [writer, staged] = contents[buffer];
        if (staged == nullptr && writer != nullptr && can_stage(*writer, plan.widths[buffer])) {
          stagings[writer].after = norm;
        } else if (staged == nullptr || *staged != *norm) {
          own.before = norm;
        }
        staged = norm;
      }
      if (const BufferId output = uses_of(step).output; output != no_buffer) contents[output] = {&step};
    }
  }
  return stagings;
}

}  // namespace ochre::gpu
