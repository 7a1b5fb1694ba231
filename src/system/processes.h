#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

namespace ochre::system {

// A process that holds memory of one card.
struct Holder {
  std::string pci_address;
  int pid = 0;
  std::optional<std::string> name;
  std::optional<uint64_t> card_bytes;
  std::optional<uint64_t> host_bytes;     // of the host's memory that the card has mapped for it (GTT)
  std::optional<uint64_t> evicted_bytes;  // asked for on the card, and moved to the host
};

// Of every amdgpu card. Other users' processes appear only if they compute, or if the caller is root.
std::vector<Holder> amd_holders(const Path& root);

// The name of a process that a driver has numbered. In a container that number may be the host's, so it is trusted only
// if the process has a device open whose path starts with `device`.
std::optional<std::string> name_of_driver_pid(const Path& root, int pid, std::string_view device);

// This process's memory that the driver has moved from the card to the host. Empty if the driver does not say.
std::optional<uint64_t> evicted_bytes(const std::string& pci_address);

}  // namespace ochre::system
