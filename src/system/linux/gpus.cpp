#include "system/gpus.h"

#include <algorithm>
#include <cstring>
#include <format>

#include "system/fields.h"

namespace ochre {
namespace {

constexpr unsigned amd_id = 0x1002;
constexpr unsigned nvidia_id = 0x10DE;

// A vendor's line is followed by one for each of its devices, after a tab.
std::string name_in_pci_ids(const Path& list, unsigned vendor, uint64_t device) {
  const std::string heading = std::format("{:04x}  ", vendor);
  const std::string entry = std::format("\t{:04x}  ", device);
  bool under_heading = false;
  for (const std::string& line : read_lines(list)) {
    if (under_heading && line.starts_with(entry)) return without_controls(line.substr(entry.size()));
    if (!line.starts_with('\t') && !line.starts_with('#')) under_heading = line.starts_with(heading);
  }
  return "";
}

}  // namespace

std::vector<PresentGpu> present_gpus(const Path& root) {
  constexpr unsigned display_class = 0x03;
  constexpr unsigned accelerator_class = 0x12;  // Instinct cards
  std::vector<PresentGpu> gpus;
  for (const Path& device : system::entries_of(root / "sys/bus/pci/devices")) {
    const uint64_t kind = read_number(device / "class").value_or(0) >> 16;
    if (kind != display_class && kind != accelerator_class) continue;
    const std::optional<uint64_t> vendor = read_number(device / "vendor");
    const std::string address = without_controls(device.filename().string());
    if (vendor == amd_id) gpus.push_back({Vendor::amd, address});
    if (vendor == nvidia_id) gpus.push_back({Vendor::nvidia, address});
  }
  std::ranges::sort(gpus, {}, &PresentGpu::address);
  return gpus;
}

std::string bound_driver(const Path& root, const PresentGpu& gpu) {
  std::error_code unbound;
  const Path driver = std::filesystem::read_symlink(pci_folder(root, gpu.address) / "driver", unbound);
  return without_controls(driver.filename().string());
}

std::string product_name(const Path& root, const PresentGpu& gpu) {
  const Path folder = pci_folder(root, gpu.address);
  const std::optional<uint64_t> device = read_number(folder / "device");
  const bool amd = gpu.vendor == Vendor::amd;
  std::string name = amd ? read_attribute(folder / "product_name") : nvidia_field(root, gpu, "Model:");
  if (!device) return name.empty() ? std::format("{} GPU", vendor_name(gpu.vendor)) : name;
  // One id covers several Radeons, which differ in revision.
  const std::string key = std::format("{:04X},\t{:02X},", *device, read_number(folder / "revision").value_or(0));
  for (const char* list : {"opt/amdgpu/share/libdrm/amdgpu.ids", "usr/share/libdrm/amdgpu.ids"}) {
    if (name.empty() && amd) name = read_field(root / list, key);
  }
  for (const char* list : {"usr/share/hwdata/pci.ids", "usr/share/misc/pci.ids"}) {
    if (name.empty()) name = name_in_pci_ids(root / list, amd ? amd_id : nvidia_id, *device);
  }
  return name.empty() ? std::format("{} device {:04x}", vendor_name(gpu.vendor), *device) : name;
}

std::string nvidia_field(const Path& root, const PresentGpu& gpu, std::string_view key) {
  return read_field(root / "proc/driver/nvidia/gpus" / gpu.address / "information", key);
}

std::string kernel_release(const Path& root) {
  return read_attribute(root / "proc/sys/kernel/osrelease");
}

bool is_at_least(const std::string& release, const char* least) {
  return strverscmp(release.c_str(), least) >= 0;
}

}  // namespace ochre
