#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <format>

#include "system/fields.h"
#include "system/machine.h"

namespace ochre {
namespace {

struct Node {
  std::string path;
  bool is_shared;  // by all the vendor's cards
};

Node render_node(int minor) {
  return {std::format("/dev/dri/renderD{}", minor), false};
}

std::vector<Node> nodes_of(const Machine& machine, const PresentGpu& gpu) {
  if (machine.platform.is_wsl) return {{"/dev/dxg", true}};
  if (gpu.vendor == Vendor::nvidia) {
    std::vector<Node> nodes = {{"/dev/nvidiactl", true}, {"/dev/nvidia-uvm", true}};
    const std::string minor = nvidia_field(machine.root, gpu, "Device Minor:");
    if (whole_number(minor)) nodes.push_back({"/dev/nvidia" + minor, false});
    return nodes;
  }
  const Node kfd{"/dev/kfd", true};
  if (const ComputeNode* node = machine.topology.find(gpu.address)) return {kfd, render_node(node->render_minor)};
  for (const Path& entry : system::entries_of(pci_folder(machine.root, gpu.address) / "drm")) {
    const std::string name = without_controls(entry.filename().string());
    if (name.starts_with("renderD")) return {kfd, {"/dev/dri/" + name, false}};
  }
  return {kfd};
}

std::string names_of(const std::vector<Node>& nodes) {
  std::string names;
  for (const Node& node : nodes) names += (names.empty() ? "" : ", ") + node.path;
  return names;
}

Path located(const Machine& machine, const Node& node) {
  return machine.root / node.path.substr(1);
}

// An error number, or zero. Opening a card's own node would wake it, so there the kernel is only asked.
int refusal(const Machine& machine, const Node& node) {
  const Path path = located(machine, node);
  if (!node.is_shared) return access(path.c_str(), R_OK | W_OK) == 0 ? 0 : errno;
  const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) return errno;
  close(descriptor);
  return 0;
}

Finding not_given(const Machine& machine, const PresentGpu& gpu, const Node& node, const std::string& detail) {
  const Verdict verdict = node.is_shared ? Verdict::failed : Verdict::withheld;
  const std::string& container = machine.platform.container;
  const bool amd = gpu.vendor == Vendor::amd;
  if (container == "kubernetes")
    return {verdict, detail, std::format("give the pod a limit of {}.com/gpu: 1", amd ? "amd" : "nvidia")};
  std::string flags = container == "podman" ? "--device nvidia.com/gpu=all" : "--gpus all";
  if (amd) flags = machine.platform.is_wsl ? "--device /dev/dxg" : "--device /dev/kfd --device /dev/dri";
  if (container == "docker" || container == "podman")
    return {verdict, detail, "give the container the GPU", std::format("{} run {} ...", container, flags)};
  return {verdict, detail, "let this container, service or job have " + names_of(nodes_of(machine, gpu))};
}

Finding not_permitted(const Machine& machine, const Node& node) {
  struct stat status{};
  stat(located(machine, node).c_str(), &status);
  const std::string number = std::to_string(status.st_gid);
  std::string group = number;
  std::vector<std::string> members;
  for (const std::string& line : read_lines(machine.root / "etc/group")) {
    const std::vector<std::string> fields = items_of(without_controls(line), ':');
    if (fields.size() != 4 || fields[2] != number) continue;
    group = fields[0];
    members = items_of(fields[3]);
  }
  const std::string detail = std::format("this user may not read and write {} (group {}, mode {:03o})", node.path,
                                         group, status.st_mode & 0777);
  const auto cure = [&](std::string words, std::string command) {
    return Finding{Verdict::failed, detail, std::move(words), std::move(command)};
  };
  const std::string& container = machine.platform.container;
  if (read_attribute(machine.root / "proc/self/attr/current").find(":container_t:") != std::string::npos)
    return cure("on the host, have SELinux let containers use devices", "sudo setsebool -P container_use_devices=1");
  if (container == "podman") return cure("keep your groups in the container", "podman run --group-add keep-groups ...");
  if (container == "docker")
    return cure("add that group to the container", std::format("docker run --group-add {} ...", number));
  if (!container.empty()) return cure(std::format("add the group {} to the container's user", number), "");
  if (group == "root" || (status.st_mode & 060) != 060) {
    return cure("open it to the group render, which a udev rule can do at every boot",
                std::format("sudo chgrp render {0} && sudo chmod g+rw {0}", node.path));
  }
  if (const passwd* user = getpwuid(getuid()); user != nullptr && std::ranges::count(members, user->pw_name) > 0)
    return cure("you joined that group after this login, so log in again, or for this shell", "newgrp " + group);
  return cure("join that group, and log in again", std::format("sudo usermod -aG {} $USER", group));
}

}  // namespace

Finding check_device_nodes(const Machine& machine, const PresentGpu& gpu) {
  const std::vector<Node> nodes = nodes_of(machine, gpu);
  for (const Node& node : nodes) {
    if (std::error_code error; std::filesystem::exists(located(machine, node), error) || error) continue;
    const std::string detail = node.path + " is missing";
    if (!machine.platform.container.empty()) return not_given(machine, gpu, node, detail);
    const Verdict verdict = node.is_shared ? Verdict::failed : Verdict::withheld;
    if (machine.platform.is_wsl)
      return {verdict, detail, "in Windows, update the GPU's driver and WSL", "wsl --update"};
    if (gpu.vendor == Vendor::nvidia)
      return {verdict, detail, "have the driver make its nodes", "sudo nvidia-modprobe -u -c 0"};
    return {verdict, detail, "leave any sandbox that hides it, or have udev make it again",
            "sudo udevadm trigger --action=add"};
  }
  return {Verdict::ok, names_of(nodes)};
}

Finding check_access(const Machine& machine, const PresentGpu& gpu) {
  for (const Node& node : nodes_of(machine, gpu)) {
    const int error = refusal(machine, node);
    if (error == EACCES) return not_permitted(machine, node);
    if (error == EPERM) return not_given(machine, gpu, node, "a device cgroup forbids " + node.path);
    if (error != 0) {
      return {Verdict::failed, std::format("{} does not open: {}", node.path, std::strerror(error)),
              "the driver's log says why", "sudo dmesg | grep -iE 'amdgpu|kfd|nvrm|dxg'"};
    }
  }
  return {Verdict::ok, "read and write"};
}

bool is_reachable(const Machine& machine, const ComputeNode& node) {
  return refusal(machine, render_node(node.render_minor)) == 0;
}

}  // namespace ochre
