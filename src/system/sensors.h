#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "system/gpus.h"
#include "system/nvml.h"

namespace ochre::system {

struct CardStatus {
  Vendor vendor;
  std::string pci_address;
  std::string name;
  bool integrated = false;
  std::string problem;  // why it has no sensors, with the cure
  Readings readings;
  std::vector<Holder> holders;  // the largest first
};

// Reads the cards through sysfs and NVML, with no GPU runtime. NVML comes from OCHRE_NVML_LIBRARY if that is set.
class Sensors {
 public:
  explicit Sensors(Path root) : root_(std::move(root)) {}

  // Every card, in order of address. One that sleeps is not woken, and one that is idle is allowed to fall asleep.
  std::vector<CardStatus> survey();
  // A card that the caller keeps awake. All is unknown if there is none at that address.
  Readings read(const std::string& pci_address);

 private:
  using Clock = std::chrono::steady_clock;

  struct Rest {
    Clock::time_point end;
    std::optional<uint64_t> used_bytes;
  };

  const CardStatus& identify(const PresentGpu& gpu);
  Readings read_gently(const std::string& pci_address);
  void open_nvml();
  const Nvml::Device* nvidia_device(const std::string& pci_address) const;

  Path root_;
  // By address.
  std::map<std::string, CardStatus> identities_;
  std::map<std::string, Rest> rests_;
  std::optional<Nvml> nvml_;
  std::string nvml_problem_;
  std::vector<Nvml::Device> nvidia_devices_;
};

}  // namespace ochre::system
