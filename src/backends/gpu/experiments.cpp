#include "backends/gpu/experiments.h"

#include <algorithm>

#include "backends/gpu/code_objects.h"
#include "base/error.h"
#include "base/log.h"
#include "weights/format.h"

namespace ochre::gpu {
namespace {

// One line for each kernel of `kernels/experiments_kernels.h`.
struct Experiment {
  Route route;
  Phase phase;
  std::string_view format;  // one of those in its layout
  int largest_activation;   // of the whole numbers that it does not round
  double tolerance;

  LayoutId layout() const { return find_format(format)->layout; }
};

constexpr Experiment experiments[] = {
    {Route::w4a4, Phase::prompt, "IU4", 7, 1e-5},
    {Route::int8_prefill, Phase::prompt, "Q1_0", 127, 0.01},
    {Route::int8_prefill, Phase::prompt, "Q2_0", 127, 0.01},
    {Route::int8_prefill, Phase::prompt, "Q2_0_g128", 127, 0.01},
    {Route::int8_prefill, Phase::prompt, "Q4_0", 127, 0.015},
    {Route::int8_prefill, Phase::prompt, "Q8_0", 127, 0.015},
    {Route::dot2_f16, Phase::decode, "F16", 127, 1e-5},
};

}  // namespace

std::string experimental_kernel(Route route, LayoutId layout, Phase phase) {
  const auto serves = [&](const Experiment& each) {
    return each.route == route && each.phase == phase && each.layout() == layout;
  };
  if (std::ranges::none_of(experiments, serves)) return "";
  return std::format("{}_{}",
                     route == Route::w4a4       ? "nibbles"
                     : route == Route::dot2_f16 ? "dot2"
                                                : "bytes",
                     layout_name(layout));
}

void require_hardware(const Gpu* gpu, Route route) {
  if (!is_experiment(route)) return;
  const std::string_view target = gpu == nullptr || gpu->is_vulkan() ? "" : code_target_for(gpu->target, route);
  const std::string_view family = family_of(target, route);
  const bool has_dot2 = target.starts_with("gfx") && target != "gfx9-generic" && !target.starts_with("gfx101") &&
                        target != "gfx10-1-generic";
  const auto [has_it, needs] =
      route == Route::w4a4 ? std::pair(family.starts_with("rdna"), "the 4-bit matrix instructions of RDNA3 or RDNA4")
      : route == Route::dot2_f16 ? std::pair(has_dot2, "AMD's dot2 instruction")
                                 : std::pair(family != "plain", "int8 matrix instructions");
  if (has_it) return;
  throw Error("the route {} needs {}, which ochre cannot use on {}; leave out --route", route_name(route), needs,
              gpu == nullptr ? "the CPU" : std::format("{} ({})", gpu->name, gpu->target));
}

void announce_experiment(Route route, const Plan& plan) {
  if (!is_experiment(route)) return;
  int served = 0;
  int all = 0;
  for (const Project* project : plan.all<Project>()) {
    for (const Project::Part& part : project->parts) {
      const auto serves = [&](const Experiment& each) {
        return each.route == route && each.layout() == format_of(*part.matrix).layout;
      };
      served += std::ranges::any_of(experiments, serves);
      ++all;
    }
  }
  log("warning: the experimental route {} takes {} of the layers' {} matrices, and may cost accuracy",
      route_name(route), served, all);
}

void check_experiment(Route route, Checks& checks) {
  for (const Experiment& each : experiments) {
    if (each.route == route) checks.coarse_projection(each.format, each.phase, each.largest_activation, each.tolerance);
  }
}

}  // namespace ochre::gpu
