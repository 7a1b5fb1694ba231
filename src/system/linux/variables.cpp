// What the runtimes will make of their variables. They apply them themselves; this only explains the outcome.
#include <algorithm>
#include <cstdlib>
#include <format>
#include <optional>

#include "system/chips.h"
#include "system/fields.h"
#include "system/machine.h"

namespace ochre {
namespace {

using Nodes = std::vector<const ComputeNode*>;

struct Variable {
  std::string name;
  std::string value;

  std::string text() const { return std::format("{}={}", name, value); }
  Finding fault(Verdict verdict, const std::string& what, std::string cure) const {
    return {verdict, std::format("{} {}", text(), what), std::move(cure), "unset " + name};
  }
};

std::optional<Variable> first_set(std::initializer_list<std::string> names) {
  for (const std::string& name : names) {
    if (const char* value = std::getenv(name.c_str())) return Variable{name, without_controls(value)};
  }
  return std::nullopt;
}

// An item is an index, or a start of one card's UUID alone.
const ComputeNode* named_by(std::string item, const Nodes& nodes) {
  std::erase(item, ' ');
  if (const auto index = whole_number(item)) return *index < nodes.size() ? nodes[*index] : nullptr;
  std::ranges::transform(item, item.begin(), [](unsigned char letter) { return std::toupper(letter); });
  const auto matches = [&](const ComputeNode* node) {
    return item.size() > 4 && node->unique_id != 0 && std::format("GPU-{:016X}", node->unique_id).starts_with(item);
  };
  return std::ranges::count_if(nodes, matches) == 1 ? *std::ranges::find_if(nodes, matches) : nullptr;
}

// The list ends at the first item that names no card, or one for the second time.
Nodes filtered(const Nodes& nodes, const Variable& filter) {
  Nodes kept;
  for (const std::string& item : items_of(filter.value)) {
    const ComputeNode* node = named_by(item, nodes);
    if (node == nullptr || std::ranges::count(kept, node) > 0) break;
    kept.push_back(node);
  }
  return kept;
}

std::optional<std::string> overriding_chip(const Variable& version) {
  const std::vector<std::string> parts = items_of(version.value, '.');
  if (parts.size() != 3) return std::nullopt;
  const auto major = whole_number(parts[0]), minor = whole_number(parts[1]), stepping = whole_number(parts[2]);
  if (!major || !minor || !stepping || *major > 63 || *minor > 255 || *stepping > 255) return std::nullopt;
  return chip_name(*major, *minor, *stepping);
}

Finding check_override(const Variable& version, const PresentGpu& gpu, const std::string& hardware) {
  const std::string cure = "ochre needs no override";
  const std::optional<std::string> chip = overriding_chip(version);
  if (!chip) return version.fault(Verdict::failed, "is not of the form 11.0.0, so the runtime finds no card", cure);
  if (hardware.empty() || *chip == hardware) return {Verdict::ok, version.text()};
  const std::string pretence = std::format("makes the {} at {} pass for a {}", hardware, gpu.address, *chip);
  if (!generic_target(hardware).empty() && generic_target(hardware) == generic_target(*chip))
    return version.fault(Verdict::warning, pretence, cure);
  return version.fault(Verdict::unsafe, pretence + ", whose code it cannot run", cure);
}

Finding check_hip_variables(const Machine& machine, const PresentGpu& gpu, bool is_listed) {
  const ComputeNode* own = machine.topology.find(gpu.address);
  Nodes nodes;
  for (const ComputeNode& node : machine.topology.gpus) {
    if (is_reachable(machine, node)) nodes.push_back(&node);
  }
  const auto number = machine.topology.cpu_nodes + (std::ranges::find(nodes, own) - nodes.begin());

  std::string set;
  for (const auto& filter :
       {first_set({"ROCR_VISIBLE_DEVICES"}), first_set({"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"})}) {
    if (!filter) continue;
    nodes = filtered(nodes, *filter);
    const bool hides =
        own != nullptr ? std::ranges::count(nodes, own) == 0 : filter->value.empty() || filter->value == "-1";
    if (hides && !is_listed) {
      std::string what = "hides the card";
      if (filter->name.starts_with("CUDA")) what += ", since HIP reads that variable too";
      if (!set.empty()) what += std::format(" (it counts among those that {} leaves)", set);
      return filter->fault(Verdict::withheld, what, "show it again");
    }
    set += (set.empty() ? "" : ", ") + filter->text();
  }
  if (const auto version =
          first_set({std::format("HSA_OVERRIDE_GFX_VERSION_{}", number), "HSA_OVERRIDE_GFX_VERSION"})) {
    Finding finding = check_override(*version, gpu, own != nullptr ? own->target : "");
    if (finding.verdict != Verdict::ok) return finding;
    set += (set.empty() ? "" : ", ") + finding.detail;
  }
  return {Verdict::ok, set.empty() ? "none set" : set};
}

}  // namespace

Finding check_variables(const Machine& machine, const PresentGpu& gpu, bool is_listed) {
  if (gpu.vendor == Vendor::amd) return check_hip_variables(machine, gpu, is_listed);
  // CUDA numbers cards by their speed, which sysfs does not tell.
  const std::optional<Variable> filter = first_set({"CUDA_VISIBLE_DEVICES"});
  if (!filter) return {Verdict::ok, "none set"};
  if (is_listed) return {Verdict::ok, filter->text()};
  return filter->fault(Verdict::withheld, "may be what hides the card", "show every card");
}

}  // namespace ochre
