#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace ochre {

enum class Vendor : uint8_t { amd, nvidia };

constexpr const char* vendor_name(Vendor vendor) {
  return vendor == Vendor::amd ? "AMD" : "NVIDIA";
}

// A graphics card or accelerator on the PCI bus, whether or not its driver works.
struct PresentGpu {
  Vendor vendor;
  std::string address;  // "0000:03:00.0"
};

// The folder that stands for "/": OCHRE_SYSROOT if that is set, so that tests can describe a machine.
Path system_root();

std::vector<PresentGpu> present_gpus(const Path& root);

Path pci_folder(const Path& root, const std::string& address);
// As sysfs spells it. Takes any letter case, and a domain of up to eight digits or none.
std::optional<std::string> to_pci_address(std::string_view text);
// "amdgpu", "nvidia", "vfio-pci". Empty if no driver has the card.
std::string bound_driver(const Path& root, const PresentGpu& gpu);
// From the driver or the system's lists of ids, and failing those "AMD device 744c".
std::string product_name(const Path& root, const PresentGpu& gpu);
// A line of what NVIDIA's driver tells about a card: "Model:", "Device Minor:".
std::string nvidia_field(const Path& root, const PresentGpu& gpu, std::string_view key);

// The version of Linux, and so of its amdgpu driver. Empty if unknown.
std::string kernel_release(const Path& root);
// Compares the numbers in two releases: "6.17.0-19-generic" is at least "6.17.0-8".
bool is_at_least(const std::string& release, const char* least);

}  // namespace ochre
