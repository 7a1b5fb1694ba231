#include "system/sensors.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "system/attributes.h"
#include "system/chips.h"
#include "system/linux/amd_sensors.h"
#include "system/topology.h"

namespace ochre::system {
namespace {

bool is_asleep(const Path& device) {
  return read_line(device / "power/runtime_status").value_or("").starts_with("suspend");
}

// How long a card must be left alone to fall asleep. Empty for one that never has, such as one that drives a screen.
std::optional<std::chrono::milliseconds> time_to_sleep(const Path& device) {
  constexpr std::chrono::milliseconds margin(2000);
  const int64_t delay = read_integer(device / "power/autosuspend_delay_ms").value_or(-1);
  const bool has_slept = read_integer(device / "power/runtime_suspended_time") > 0;
  if (read_line(device / "power/control") != "auto" || !has_slept || delay < 0) return std::nullopt;
  return std::chrono::milliseconds(delay) + margin;
}

}  // namespace

// The library would describe the real machine, so another root has none unless it is named.
void Sensors::open_nvml() {
  const char* named = std::getenv("OCHRE_NVML_LIBRARY");
  if (nvml_ || !nvml_problem_.empty() || (named == nullptr && root_ != "/")) return;
  try {
    nvidia_devices_ = nvml_.emplace(named != nullptr ? named : "libnvidia-ml.so.1").devices();
  } catch (const Error& error) {
    nvml_problem_ = error.what();
  }
}

const Nvml::Device* Sensors::nvidia_device(const std::string& pci_address) const {
  const auto found = std::ranges::find(nvidia_devices_, pci_address, &Nvml::Device::pci_address);
  return found != nvidia_devices_.end() ? &*found : nullptr;
}

Readings Sensors::read(const std::string& pci_address) {
  const Path device = pci_folder(root_, pci_address);
  if (read_line(device / "vendor") == "0x1002") return read_amd_sensors(device);
  open_nvml();
  const Nvml::Device* card = nvidia_device(pci_address);
  return card != nullptr && nvml_ ? nvml_->read(*card) : Readings();
}

// Each reading starts a card's countdown to sleep afresh. So an idle card is not read until that would have run out,
// or until its memory in use changes.
Readings Sensors::read_gently(const std::string& pci_address) {
  const Path device = pci_folder(root_, pci_address);
  Readings quiet = read_amd_memory(device);
  quiet.activity = is_asleep(device) ? Activity::asleep : Activity::resting;
  Rest& rest = rests_[pci_address];
  if (quiet.activity == Activity::asleep) rest = {};
  if (quiet.activity == Activity::asleep || (Clock::now() < rest.end && quiet.used_bytes == rest.used_bytes))
    return quiet;
  const Readings readings = read(pci_address);
  const auto delay = time_to_sleep(device);
  rest = delay && readings.load_percent == 0 ? Rest{Clock::now() + *delay, quiet.used_bytes} : Rest();
  return readings;
}

// Once, since the system's lists of names are long.
const CardStatus& Sensors::identify(const PresentGpu& gpu) {
  const auto [entry, is_new] = identities_.try_emplace(gpu.address, CardStatus{gpu.vendor, gpu.address});
  if (is_new) {
    const Topology topology = read_topology(root_);
    const ComputeNode* node = topology.find(gpu.address);
    entry->second.name = product_name(root_, gpu);
    entry->second.integrated = node != nullptr && is_integrated_chip(node->target);
  }
  return entry->second;
}

std::vector<CardStatus> Sensors::survey() {
  const std::vector<PresentGpu> present = present_gpus(root_);
  // Starting NVML wakes its cards. It may also find some that the bus does not show, as under WSL.
  const auto count_nvidia = [&](bool asleep) {
    return std::ranges::count_if(present, [&](const PresentGpu& gpu) {
      return gpu.vendor == Vendor::nvidia && is_asleep(pci_folder(root_, gpu.address)) == asleep;
    });
  };
  if (count_nvidia(false) > 0 || count_nvidia(true) == 0) open_nvml();

  std::vector<CardStatus> cards;
  cards.reserve(nvidia_devices_.size() + present.size());
  for (const Nvml::Device& device : nvidia_devices_) cards.push_back({Vendor::nvidia, device.pci_address, device.name});
  for (const PresentGpu& gpu : present) {
    if (gpu.vendor == Vendor::amd) {
      CardStatus& card = cards.emplace_back(identify(gpu));
      if (bound_driver(root_, gpu) != "amdgpu")
        card.problem = "the amdgpu driver does not run this card; see `ochre doctor`";
    } else if (nvidia_devices_.empty()) {
      cards.emplace_back(identify(gpu)).problem = nvml_problem_;
    }
  }
  std::ranges::stable_sort(cards, {}, &CardStatus::pci_address);

  const bool has_amd = std::ranges::find(cards, Vendor::amd, &CardStatus::vendor) != cards.end();
  const std::vector<Holder> holders = has_amd ? amd_holders(root_) : std::vector<Holder>();
  for (CardStatus& card : cards) {
    card.readings = read_gently(card.pci_address);
    const Nvml::Device* device = nvidia_device(card.pci_address);
    if (device != nullptr && nvml_ && card.readings.activity == Activity::awake)
      card.holders = nvml_->holders(*device, root_);
    std::ranges::copy_if(holders, std::back_inserter(card.holders),
                         [&](const Holder& holder) { return holder.pci_address == card.pci_address; });
    std::ranges::stable_sort(card.holders, std::greater(), [](const Holder& holder) {
      return holder.card_bytes.value_or(0) + holder.host_bytes.value_or(0);
    });
  }
  return cards;
}

}  // namespace ochre::system
