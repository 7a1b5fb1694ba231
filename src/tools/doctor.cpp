#include "tools/doctor.h"

#include <algorithm>

#include "backends/gpu/bandwidth.h"
#include "backends/gpu/code_objects.h"
#include "backends/gpu/stream.h"
#include "base/error.h"
#include "engine/device_choice.h"
#include "engine/gpus.h"
#include "plan/checks.h"
#include "system/fields.h"
#include "system/runtimes.h"

namespace ochre {
namespace {

Finding from_runtime(const gpu::Card& card, const std::string& message, const char* cure = nullptr) {
  if (message.find("out of memory") != std::string::npos)
    return {Verdict::failed, message, "end the programs that hold the card's memory", "ochre monitor --once"};
  if (cure != nullptr) return {Verdict::failed, message, cure};
  return {Verdict::failed, message, "reboot, and if it happens again see what the driver logs",
          system::driver_log_command(card.vendor)};
}

Finding load_code(const gpu::Card& card, const gpu::Gpu& gpu) {
  try {
    gpu::Stream stream(gpu, gpu::Route::native);
    try {
      stream.load("common");
    } catch (const Error& error) {
      const char* cure = card.vendor == Vendor::amd ? "install a newer HIP runtime" : "install a newer driver";
      return from_runtime(card, error.what(), gpu.target == card.target ? cure : "drop the override");
    }
    return {Verdict::ok, stream.target() + " loads"};
  } catch (const Error& error) {
    return from_runtime(card, error.what());
  }
}

// The first of the checks of one format's products that fails.
std::optional<Check> wrong_product(const gpu::Gpu& gpu, gpu::Route route) {
  ThreadPool pool(1);
  const auto make = [&](const Plan& plan, const Capacity& capacity) {
    return make_gpu_backend(gpu, plan, capacity, pool, {.route = route});
  };
  std::optional<Check> wrong;
  Checks(make, pool, false, [&](const Check& check) {
    if (!wrong && !check.passed()) wrong = check;
  }).projection("Q8_0");
  return wrong;
}

Finding run_kernels(const gpu::Card& card, const gpu::Gpu& gpu) {
  const std::optional<Check> wrong = wrong_product(gpu, gpu::Route::native);
  if (!wrong) return {Verdict::ok, "matrix products match the reference"};
  if (!wrong->fault.empty()) return from_runtime(card, wrong->fault);
  const std::string detail = std::format("the card's results are wrong ({})", wrong->describe());
  if (!wrong_product(gpu, gpu::Route::portable)) {
    return {Verdict::warning, detail + ", but right on the slower portable route, which ochre takes by itself",
            "report the output of this", "ochre verify --device " + gpu.name};
  }
  return {Verdict::failed, detail, "undo any overclock or undervolt, and test the card",
          (gpu.is_vulkan() ? "ochre verify --device " : "ochre stress --device ") + gpu.name};
}

Finding measure(const gpu::Card& card, const gpu::Gpu& gpu, std::optional<double>& bandwidth) {
  try {
    bandwidth = gpu::measure_bandwidth(gpu);
  } catch (const DeviceError& error) {
    return from_runtime(card, error.what());
  } catch (const Error& error) {
    return {Verdict::warning, error.what()};
  }
  const std::string detail = std::format("{:.{}f} GB/s", *bandwidth / 1e9, *bandwidth < 1e10 ? 2 : 0);
  constexpr const char* setting = "power_dpm_force_performance_level";
  const std::string level = read_attribute(pci_folder(system_root(), card.pci_address) / setting);
  if (level != "low" && !level.starts_with("profile_min")) return {Verdict::ok, detail};
  return {Verdict::warning, std::format("{}, with the clocks held at the level '{}'", detail, level), "release them",
          std::format("echo auto | sudo tee {}", (pci_folder("/", card.pci_address) / setting).string())};
}

Examination examine(const gpu::Card& card, bool may_be_withheld, const ExaminationWatcher& progress) {
  Examination result{card};
  if (card.vulkan && !card.is_withheld()) result.vulkan = run_kernels(card, *card.vulkan);
  const auto add = [&](Finding finding) {
    if (finding.verdict == Verdict::withheld && !may_be_withheld) finding.verdict = Verdict::failed;
    result.findings.push_back(std::move(finding));
    progress(result);
    return result.passed();
  };
  // The last of a usable card's findings only says that the build has code for it, which is loaded here instead.
  for (const Finding& finding : std::span(card.findings).first(card.findings.size() - (card.is_usable() ? 1 : 0))) {
    if (!add(finding)) return result;
  }
  if (card.gpu && add(load_code(card, *card.gpu)) && add(run_kernels(card, *card.gpu)))
    add(measure(card, *card.gpu, result.bandwidth));
  return result;
}

}  // namespace

std::vector<std::string_view> doctor_checks() {
  std::vector<std::string_view> names(gpu::card_checks.begin(), gpu::card_checks.end());
  names.insert(names.end(), {"test kernel", "bandwidth"});
  return names;
}

std::vector<Examination> examine_cards(const std::string& wanted, const ExaminationWatcher& progress) {
  const std::vector<gpu::Card> cards = find_cards(true);
  std::vector<Examination> results;
  if (leaves_choice(wanted)) {
    const bool has_other = std::ranges::any_of(cards, &gpu::Card::is_usable);
    for (const gpu::Card& card : cards) results.push_back(examine(card, has_other, progress));
  } else {
    for (const gpu::Card* card : named_cards(cards, wanted)) results.push_back(examine(*card, false, progress));
  }
  return results;
}

}  // namespace ochre
