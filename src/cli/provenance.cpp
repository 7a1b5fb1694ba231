#include "cli/provenance.h"

#include <nlohmann/json.hpp>

#include <regex>
#include <set>

#include "backends/gpu/cards.h"
#include "backends/gpu/code_objects.h"
#include "backends/vulkan/backend.h"
#include "base/process.h"
#include "base/program.h"
#include "cli/json.h"
#include "hub/checksum.h"
#include "system/fields.h"
#include "system/platform.h"
#include "tools/inspect.h"
#include "tools/isa_grid.h"
#include "tools/statistics.h"

namespace ochre::cli {
namespace {

// What follows the numbers of a release is free text, and in a kernel built at home often a name.
std::string numbers_of(std::string release) {
  release.resize(std::min(release.find_first_not_of("0123456789.-"), release.size()));
  while (release.ends_with('-') || release.ends_with('.')) release.pop_back();
  return release;
}

// A back end's target names any route but the native one.
Json routes_of(const gpu::Gpu& gpu, const std::string& taken) {
  const auto* named = std::ranges::find_if(gpu::route_names, [&](auto name) { return taken.find(name) != taken.npos; });
  Json routes = {{"route", named != gpu::route_names.end() ? *named : gpu::route_name(gpu::Route::native)}};
  const bool is_portable = routes["route"] == gpu::route_name(gpu::Route::portable);
  if (gpu.is_vulkan()) return routes;
  const IsaGrid grid = isa_grid();
  const auto target =
      std::ranges::find(grid.targets, gpu::find_code_target(gpu.target, gpu::Route::native), &IsaTarget::name);
  if (is_portable || target == grid.targets.end()) return routes;
  const Routes names = target->routes.value_or(Routes());
  for (size_t step = 0; step < isa_steps.size(); ++step) routes[isa_steps[step].key] = names[step];
  return routes;
}

}  // namespace

Json describe_file(const gguf::File& file) {
  std::set<Path> parts;
  for (const gguf::Tensor& tensor : file.tensors) parts.insert(tensor.file->path());
  hub::Checksum checksum(hub::Checksum::sha256);
  for (const Path& part : parts) checksum.add_file(part);
  return {{"type", model_label(file)}, {"bytes", file.tensor_bytes()}, {"sha256", checksum.finish()}};
}

Json describe_system() {
  const Platform platform = read_platform(system_root());
  return {{"processor", processor_name()},
          {"kernel", or_null(numbers_of(platform.kernel))},
          {"distribution", or_null(platform.distribution)},
          {"container", !platform.container.empty()},
          {"wsl", platform.is_wsl},
          {"power_profile", or_null(read_attribute(system_root() / "sys/firmware/acpi/platform_profile"))}};
}

Json describe_variables() {
  constexpr std::string_view prefixes[] = {"AMD_", "CUDA_",  "DEBUG_CLR_", "GPU_", "HIP_",
                                           "HSA_", "OCHRE_", "ROCM_",      "ROCR_"};
  const std::regex setting(R"(-?\d{0,3}((\.\d{1,2}){2}|(,\d{1,2}){0,15}))");
  std::map<std::string, std::string> found;
  for (const std::string_view text : environment()) {
    if (std::ranges::none_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); })) continue;
    const size_t end = text.find('=');
    const std::string_view value = text.substr(end + 1);
    const std::string_view name = text.substr(0, end);
    // Longer numbers, and those with more dots, may be addresses or secrets.
    const bool is_setting = std::regex_match(value.begin(), value.end(), setting);
    found.emplace(name, is_setting ? value : "(set)");
  }
  return found;
}

Json describe_device(const Stage& stage, const std::string& target) {
  Json device = {{"name", stage.device},
                 {"description", stage.description},
                 {"target", target},
                 {"layers", stage.end_layer - stage.first_layer}};
  if (!stage.gpu) return device;
  const Path root = system_root();
  const Vendor vendor = stage.gpu->target.starts_with("sm_") ? Vendor::nvidia : Vendor::amd;
  std::string driver = bound_driver(root, {vendor, stage.gpu->pci_address});
  if (const std::string release = numbers_of(read_attribute(root / "sys/module" / driver / "version"));
      !release.empty())
    driver += " " + release;
  device["memory_bytes"] = stage.gpu->memory_bytes;
  device["driver"] = or_null(driver);
  device["runtime"] =
      stage.gpu->is_vulkan() ? vulkan::version_text(*stage.gpu) : gpu::version_text(vendor, stage.gpu->driver_version);
  device["performance_level"] =
      or_null(read_attribute(pci_folder(root, stage.gpu->pci_address) / "power_dpm_force_performance_level"));
  device["routes"] = routes_of(*stage.gpu, target);
  return device;
}

Json describe_sensors(std::span<const system::Readings> readings) {
  using system::Readings;
  const auto mean = [&](std::optional<double> Readings::* field) {
    Moments moments;
    for (const Readings& each : readings) {
      if (const std::optional<double> value = each.*field) moments.add(*value);
    }
    return moments.count() > 0 ? Json(moments.mean()) : Json();
  };
  const auto highest = [&](system::Temperature Readings::* field) {
    std::optional<double> most;
    for (const Readings& each : readings) most = std::max(most, (each.*field).celsius);
    return or_null(most);
  };
  return {{"core_mhz", mean(&Readings::core_mhz)},
          {"memory_mhz", mean(&Readings::memory_mhz)},
          {"watts", mean(&Readings::watts)},
          {"junction_celsius", highest(&Readings::junction)},
          {"edge_celsius", highest(&Readings::edge)}};
}

}  // namespace ochre::cli
