#include "engine/first_use.h"

#include <algorithm>
#include <cctype>
#include <chrono>
#include <optional>

#include "backends/cpu/backend.h"
#include "backends/gpu/experiments.h"
#include "base/error.h"
#include "base/log.h"
#include "engine/gpus.h"
#include "plan/checks.h"
#include "system/gpus.h"

namespace ochre {
namespace {

// A verdict file is this description of what was checked, and then one line: "passed", or what failed. Any other
// content, from another version too, only means that the check runs again.
std::string describe_meeting(const gpu::Gpu& gpu, gpu::Route route, const Plan& plan) {
  std::string text = std::format("ochre-verdict 1\ncard {} {}\ndriver {} {}\nbuild {} {:x}\nroute {}\nkernels",
                                 gpu.target, gpu.description, gpu.driver_version, kernel_release(system_root()),
                                 OCHRE_VERSION, fingerprint_of(gpu, route), gpu::route_name(route));
  for (const std::string& kernel : Checks::subjects_of(plan)) text += " " + kernel;
  return text + "\n";
}

std::optional<std::string> recall(const Path& path, const std::string& meeting) {
  if (std::error_code absent; !std::filesystem::is_regular_file(path, absent)) return std::nullopt;
  const std::string stored = read_file(path);
  if (!stored.starts_with(meeting) || stored.size() < meeting.size() + 2) return std::nullopt;
  return stored.substr(meeting.size(), stored.size() - meeting.size() - 1);
}

void remember(const Path& path, const std::string& text) {
  try {
    std::filesystem::create_directories(path.parent_path());
    write_file(path, text);
  } catch (const std::runtime_error& error) {
    log("warning: the check will run at every start, since its result cannot be kept: {}", error.what());
  }
}

struct Mismatch {
  std::string what;
  bool is_fault = false;  // the runtime stopped the check, so no result was wrong
};

std::optional<Mismatch> mismatch(const gpu::Gpu& gpu, gpu::Route route, const Plan& plan, ThreadPool& pool) {
  constexpr std::string_view passed = "passed";
  const std::string meeting = describe_meeting(gpu, route, plan);
  const Path path = state_folder() / "verdicts" / std::format("{:016x}", std::hash<std::string>()(meeting));
  if (const std::optional<std::string> verdict = recall(path, meeting))
    return *verdict == passed ? std::nullopt : std::optional(Mismatch{*verdict});

  const auto start = std::chrono::steady_clock::now();
  std::optional<Check> failed;
  const auto checks_on = [&](gpu::Route taken) {
    const auto make = [&, taken](const Plan& small, const Capacity& capacity) {
      return make_gpu_backend(gpu, small, capacity, pool,
                              {.route = taken, .graphs = false, .make_host_experts = cpu::host_experts()});
    };
    return Checks(make, pool, false, [&](const Check& check) {
      if (!failed && !check.passed()) failed = check;
    });
  };
  checks_on(gpu::code_route(route)).kernels_of(plan);
  Checks own = checks_on(route);
  gpu::check_experiment(route, own);
  // An error from the runtime, such as a lack of memory, may pass; only a finished comparison is kept.
  if (!failed || failed->fault.empty())
    remember(path, std::format("{}{}\n", meeting, failed ? failed->describe() : passed));
  if (failed) return failed->fault.empty() ? Mismatch{failed->describe()} : Mismatch{failed->fault, true};
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  log("first use: this model's {} kernels match the reference on {} ({:.1f} s)", gpu::route_name(route), gpu.name,
      taken.count());
  return std::nullopt;
}

}  // namespace

gpu::Route proven_route(const gpu::Gpu& gpu, gpu::Route wanted, const Plan& plan, ThreadPool& pool) {
  const std::optional<Mismatch> first = mismatch(gpu, wanted, plan, pool);
  if (!first) return wanted;
  const bool has_other = wanted == gpu::Route::native && has_portable_route(gpu);
  const std::optional<Mismatch> wrong = has_other ? mismatch(gpu, gpu::Route::portable, plan, pool) : first;
  if (!wrong) {
    log("warning: the {} kernels {} on {} ({}); taking the slower portable route",
        gpu.is_vulkan() ? "native" : gpu.target, first->is_fault ? "do not run" : "are wrong", gpu.name, first->what);
    return gpu::Route::portable;
  }
  if (first->is_fault) throw DeviceError("{}", first->what);
  throw DeviceError(
      "{} ({}) gives wrong results on the {} route ({}); pass --device cpu, and report the output of "
      "`ochre verify`. To check again, delete {}",
      gpu.name, gpu.description, gpu::route_name(has_other ? gpu::Route::portable : wanted), wrong->what,
      (state_folder() / "verdicts").string());
}

Path tuning_path(const gpu::Gpu& gpu, std::string_view subject) {
  std::string name = std::format("{}-{}-{}", gpu.target, gpu.description, subject);
  std::ranges::replace_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '-');
  return state_folder() / "tuning" / (name + ".txt");
}

std::shared_ptr<gpu::Geometry> tuned_geometry(const gpu::Gpu& gpu, gpu::Route route) {
  if (gpu.is_vulkan()) return nullptr;
  auto geometry = std::make_shared<gpu::Geometry>(gpu::default_geometry(gpu, route));
  geometry->load(tuning_path(gpu, gpu::route_name(gpu::code_route(route))));
  return geometry;
}

}  // namespace ochre
