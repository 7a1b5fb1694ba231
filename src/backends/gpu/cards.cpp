#include "backends/gpu/cards.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "backends/gpu/code_objects.h"
#include "backends/gpu/driver/driver.h"
#include "backends/gpu/survey.h"
#include "base/error.h"
#include "system/chips.h"
#include "system/fields.h"
#include "system/machine.h"
#include "system/memory_pools.h"

namespace ochre::gpu {
namespace {

constexpr int hip_version(int major, int minor) {
  return major * 10'000'000 + minor * 100'000;
}

Finding check_runtime(const Machine& machine, const Card& card, const Listing& listing) {
  if (card.gpu) {
    const std::string version = version_text(card.vendor, card.gpu->driver_version);
    const std::string detail = std::format("{}, from {}", version, without_controls(card.gpu->driver->library));
    if (card.target != "gfx1151" || card.gpu->driver_version >= hip_version(7, 2)) return {Verdict::ok, detail};
    return {Verdict::warning, detail + ", is older than AMD supports on gfx1151", "install ROCm 7.2 or later"};
  }
  if (!listing.is_installed) return missing_runtime(machine.platform, card.vendor, listing.fault);
  if (card.vendor == Vendor::nvidia) {
    if (!listing.gpus.empty()) return {Verdict::withheld, "CUDA lists other cards, but not this one"};
    return {Verdict::failed, listing.fault, "reboot if the driver was just updated, and see what it says",
            "nvidia-smi"};
  }
  if (machine.platform.is_wsl) return missing_runtime(machine.platform, card.vendor, listing.fault);
  return {Verdict::failed, listing.gpus.empty() ? listing.fault : "HIP lists other cards, but not this one",
          std::format("install a runtime new enough for {}, and see what it logs",
                      card.target.empty() ? "the chip" : card.target),
          "AMD_LOG_LEVEL=3 ochre devices"};
}

// A build has only the targets that it is given, so the other cards' are named too.
std::string targets_of(const std::vector<Card>& cards) {
  std::set<std::string> targets;
  for (const Card& card : cards) targets.insert(buildable_target(card.target));
  std::string list;
  for (const std::string& target : targets) list += (list.empty() ? "" : ",") + target;
  return list;
}

Finding check_code(const Card& card, const Gpu& gpu, const std::string& all_targets) {
  const std::string_view built = find_code_target(gpu.target, Route::native);
  if (built.empty()) {
    const std::string detail = describe_missing_code(gpu.target, Route::native);
    if (gpu.target != card.target && !find_code_target(card.target, Route::native).empty())
      return {Verdict::failed, detail, std::format("drop the override, since it has those for the {}", card.target)};
    if (buildable_target(card.target).empty()) return {Verdict::failed, detail, "ochre does not support that chip"};
    return {Verdict::failed, detail, "build them", std::format("OCHRE_TARGETS={} ./ochre doctor", all_targets)};
  }
  if (built.ends_with("generic") && gpu.driver_version < hip_version(6, 4))
    return {Verdict::failed, std::format("the kernels for {} are too new for this runtime", built),
            "install HIP 6.4 or later"};
  return {Verdict::ok, std::string(built)};
}

void examine(const Machine& machine, const Listing& listing, const std::string& all_targets, Card& card) {
  const PresentGpu place{card.vendor, card.pci_address};
  const auto add = [&](const Finding& finding) {
    card.findings.push_back(finding);
    return finding.verdict < Verdict::withheld;
  };
  for (const auto check : {check_driver, check_device_nodes, check_access}) {
    Finding finding = check(machine, place);
    // Sandboxes hide much of /sys and /dev, and that must not veto a runtime that works.
    if (card.gpu && finding.verdict >= Verdict::withheld)
      finding = {Verdict::ok, "not visible from here, but the runtime works"};
    if (!add(finding)) return;
  }
  if (add(check_variables(machine, place, card.gpu.has_value())) && add(check_runtime(machine, card, listing)) &&
      card.gpu)
    add(check_code(card, *card.gpu, all_targets));
}

Card describe(const Machine& machine, const PresentGpu& place, const std::optional<Gpu>& gpu) {
  Card card{.vendor = place.vendor, .pci_address = place.address, .gpu = gpu};
  if (const ComputeNode* node = machine.topology.find(place.address)) {
    card.target = node->target;
    card.compute_units = node->compute_units;
    if (!node->target.empty()) card.integrated = is_integrated_chip(node->target);
  }
  if (gpu) {
    card.description = gpu->description;
    card.memory_bytes = gpu->memory_bytes;
    card.integrated = gpu->integrated;
    if (card.target.empty()) card.target = gpu->target;
  } else if (const std::optional<Pools> pools = read_pools(machine.root, place.address)) {
    card.memory_bytes = pools->vram.total;
  }
  if (card.description.empty())
    card.description = machine.platform.is_wsl ? "the GPU that Windows shares" : product_name(machine.root, place);
  if (card.integrated == true) {
    if (const auto shared = shared_memory(machine.root, place.address, UINT64_MAX, gpu ? gpu->memory_bytes : 0)) {
      card.memory_bytes = shared->total;
      card.memory_advice = shared->advice;
    }
  }
  return card;
}

// The bus, and what stands in for it where a sandbox or WSL2 hides it.
std::vector<PresentGpu> known_places(const Machine& machine, bool any_is_listed) {
  std::vector<PresentGpu> places = present_gpus(machine.root);
  if (places.empty()) {
    for (const ComputeNode& node : machine.topology.gpus) places.push_back({Vendor::amd, node.address});
  }
  if (!places.empty() || any_is_listed || !machine.platform.is_wsl || !windows_shares_gpu(machine.root)) return places;
  return {{is_there(machine.root / "usr/lib/wsl/lib/libcuda.so.1") ? Vendor::nvidia : Vendor::amd, ""}};
}

}  // namespace

std::string Card::problem() const {
  const std::string which =
      pci_address.empty() ? description : std::format("the {} GPU at {}", vendor_name(vendor), pci_address);
  return std::format("{} is unusable: {}", which, findings.back().describe());
}

std::vector<std::string> Card::warnings() const {
  std::vector<std::string> lines;
  for (const Finding& finding : findings) {
    if (finding.verdict == Verdict::warning || finding.verdict == Verdict::unsafe) lines.push_back(finding.describe());
  }
  return lines;
}

std::vector<Card> cards() {
  const Machine machine;
  const Listing hip = list_gpus(Vendor::amd);
  // A described machine does not get the real one's NVIDIA cards.
  const bool may_have_cuda =
      machine.root == "/" || std::ranges::count(present_gpus(machine.root), Vendor::nvidia, &PresentGpu::vendor) > 0;
  const Listing cuda = may_have_cuda ? list_gpus(Vendor::nvidia) : Listing{{}, "CUDA was not tried", false};

  std::vector<Card> found;
  found.reserve(hip.gpus.size() + cuda.gpus.size());
  for (const Gpu& gpu : hip.gpus) found.push_back(describe(machine, {Vendor::amd, gpu.pci_address}, gpu));
  for (const Gpu& gpu : cuda.gpus) found.push_back(describe(machine, {Vendor::nvidia, gpu.pci_address}, gpu));
  for (const PresentGpu& place : known_places(machine, !found.empty())) {
    const auto is_same = [&](const Card& card) {
      return card.vendor == place.vendor && card.pci_address == place.address;
    };
    if (std::ranges::none_of(found, is_same)) found.push_back(describe(machine, place, std::nullopt));
  }
  const std::string all_targets = targets_of(found);
  for (Card& card : found) examine(machine, card.vendor == Vendor::amd ? hip : cuda, all_targets, card);
  return found;
}

std::string named_library_fault() {
  if (std::getenv("OCHRE_HIP_LIBRARY") == nullptr) return "";
  return list_gpus(Vendor::amd).fault + "; correct or unset OCHRE_HIP_LIBRARY";
}

std::string version_text(Vendor vendor, int version) {
  if (vendor == Vendor::nvidia) return std::format("CUDA {}.{}", version / 1000, version % 1000 / 10);
  return std::format("HIP {}.{}", version / hip_version(1, 0), version / hip_version(0, 1) % 100);
}

const char* runtime_name(Vendor vendor) {
  return vendor == Vendor::amd ? "HIP" : "CUDA";
}

}  // namespace ochre::gpu
