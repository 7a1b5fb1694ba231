#include <algorithm>
#include <format>
#include <utility>

#include "system/fields.h"
#include "system/machine.h"

namespace ochre {
namespace {

// Ubuntu took the fix into two of its own series.
bool suits_gfx1151(const std::string& release) {
  if (release.starts_with("6.14.0-") && release.ends_with("-oem")) return is_at_least(release, "6.14.0-1018");
  if (release.starts_with("6.17.0-") && release.ends_with("-generic")) return is_at_least(release, "6.17.0-19");
  return is_at_least(release, "6.18.4");
}

std::string kernel_upgrade(const Platform& platform) {
  if (!platform.container.empty()) return "";
  if (platform.packages == "dnf") return "sudo dnf upgrade kernel";
  if (platform.packages == "pacman") return "sudo pacman -Syu";
  return platform.distribution == "ubuntu" ? "sudo apt install linux-generic-hwe-$(lsb_release -rs)" : "";
}

Finding without_amdgpu(const Path& root) {
  const std::string absent = "no driver has the card";
  for (const std::string& word : items_of(read_attribute(root / "proc/cmdline"), ' ')) {
    const bool bans = word.find("blacklist=") != std::string::npos && word.find("amdgpu") != std::string::npos;
    if (bans || word == "nomodeset" || word == "amdgpu.modeset=0") {
      return {Verdict::failed, std::format("{}, since Linux was started with {}", absent, word),
              "take that off the kernel's command line, and reboot"};
    }
  }
  if (is_there(root / "sys/module/amdgpu")) {
    return {Verdict::failed, "amdgpu is loaded, but has not taken the card",
            "it most likely needs a newer kernel or linux-firmware, and its log says which",
            "sudo dmesg | grep -i amdgpu"};
  }
  for (const Path& file : system::entries_of(root / "etc/modprobe.d")) {
    const std::vector<std::string> lines = read_lines(file);
    if (std::ranges::find(lines, "blacklist amdgpu") == lines.end()) continue;
    return {Verdict::failed,
            std::format("{}, since /etc/modprobe.d/{} bans amdgpu", absent, without_controls(file.filename().string())),
            "delete that line, and load the driver", "sudo modprobe amdgpu"};
  }
  return {Verdict::failed, absent, "load amdgpu", "sudo modprobe amdgpu"};
}

Finding check_amdgpu(const Machine& machine, const PresentGpu& gpu, const std::string& driver) {
  const std::string& kernel = machine.platform.kernel;
  const ComputeNode* node = machine.topology.find(gpu.address);
  if (node != nullptr && node->target == "gfx1151" && !node->tells_wave_save_size && !kernel.empty() &&
      !suits_gfx1151(kernel)) {
    return {Verdict::unsafe, std::format("Linux {} lacks a fix without which work on gfx1151 crashes or hangs", kernel),
            "boot Linux 6.18.4 or later, or Ubuntu's 6.14.0-1018 (OEM) or 6.17.0-19 (HWE)",
            kernel_upgrade(machine.platform)};
  }
  if (node != nullptr || (driver == "amdgpu" && machine.topology.unreadable_nodes > 0))
    return {Verdict::ok, kernel.empty() ? "amdgpu" : "amdgpu, on Linux " + kernel};
  if (driver.empty()) return without_amdgpu(machine.root);
  if (driver == "radeon") return {Verdict::failed, "the card has the radeon driver, and is too old for HIP"};
  if (driver != "amdgpu") {
    return {Verdict::failed, std::format("the card has the driver {}", driver), "give it to amdgpu"};
  }
  return {Verdict::failed, "amdgpu has the card, but offers no compute on it",
          "the chip is too old or too new for this kernel, or the kernel lacks CONFIG_HSA_AMD, and its log says which",
          "sudo dmesg | grep -i kfd"};
}

Finding check_nvidia(const Machine& machine, const std::string& driver) {
  if (driver == "nvidia") {
    const std::string version = read_attribute(machine.root / "sys/module/nvidia/version");
    return {Verdict::ok, version.empty() ? driver : "nvidia " + version};
  }
  return {
      Verdict::failed, driver.empty() ? "no driver has the card" : std::format("the card has the driver {}", driver),
      "install NVIDIA's own, and reboot",
      machine.platform.distribution == "ubuntu" && machine.platform.container.empty() ? "sudo ubuntu-drivers install"
                                                                                      : ""};
}

}  // namespace

Finding check_driver(const Machine& machine, const PresentGpu& gpu) {
  if (machine.platform.is_wsl) return {Verdict::ok, "that of Windows, through WSL2"};
  const std::string driver = bound_driver(machine.root, gpu);
  Finding finding{Verdict::withheld, "vfio-pci keeps the card for a virtual machine", "give it back to its own driver",
                  "sudo driverctl unset-override " + gpu.address};
  if (driver != "vfio-pci")
    finding = gpu.vendor == Vendor::amd ? check_amdgpu(machine, gpu, driver) : check_nvidia(machine, driver);
  if (!finding.cure.empty() && !machine.platform.container.empty())
    finding.cure = "on the container's host, " + finding.cure;
  return finding;
}

Finding missing_runtime(const Platform& platform, Vendor vendor, std::string cause) {
  Finding finding{Verdict::failed, std::move(cause)};
  const auto cure = [&](std::string words, std::string command = {}) {
    finding.cure = std::move(words);
    finding.command = std::move(command);
    return finding;
  };
  if (vendor == Vendor::nvidia) {
    if (platform.container.empty()) return cure("install the libraries that belong to NVIDIA's driver");
    return cure("start the container through NVIDIA's Container Toolkit", "docker run --gpus all ...");
  }
  if (platform.is_wsl) {
    return cure("for a Radeon, install AMD's driver in Windows, and here ROCm and librocdxg, which a variable turns on",
                "export HSA_ENABLE_DXG_DETECTION=1");
  }
  const std::string words = "install version 6 or 7, or set OCHRE_HIP_LIBRARY to its path";
  const std::string sudo = platform.container.empty() ? "sudo " : "";
  if (platform.packages == "pacman") return cure(words, sudo + "pacman -S hip-runtime-amd");
  if (platform.distribution == "fedora") return cure(words, sudo + "dnf install rocm-hip");
  if (platform.packages.empty()) return cure(words, "conda install -c conda-forge hip-runtime-amd");
  return cure(words + ". With AMD's repository (repo.radeon.com) added",
              std::format("{}{} install hip-runtime-amd", sudo, platform.packages));
}

}  // namespace ochre
