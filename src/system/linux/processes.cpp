#include "system/processes.h"

#include <algorithm>
#include <cstdlib>
#include <format>
#include <map>
#include <set>
#include <sstream>

#include "system/attributes.h"
#include "system/gpus.h"
#include "system/topology.h"

namespace ochre::system {
namespace {

using Fields = std::map<std::string, std::string, std::less<>>;

// Lines of "key:", blanks, and a value.
Fields read_fields(const Path& path) {
  Fields fields;
  std::istringstream lines(read_bytes(path).value_or(""));
  for (std::string line; std::getline(lines, line);) {
    const size_t colon = line.find(':');
    const size_t value = line.find_first_not_of(": \t", colon);
    if (value != std::string::npos) fields[line.substr(0, colon)] = line.substr(value);
  }
  return fields;
}

// Adds the size under the first of `keys` that is there.
void add_size(std::optional<uint64_t>& total, const Fields& fields, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    const auto field = fields.find(key);
    if (field == fields.end()) continue;
    uint64_t amount = 0;
    std::string unit;
    std::istringstream words(field->second);
    if (!(words >> amount)) continue;
    words >> unit;
    total = total.value_or(0) + (amount << (unit == "KiB" ? 10 : unit == "MiB" ? 20 : unit == "GiB" ? 30 : 0));
    return;
  }
}

std::string link_target(const Path& link) {
  std::error_code no_link;
  return std::filesystem::read_symlink(link, no_link);
}

int pid_of(const Path& folder) {
  return static_cast<int>(std::strtol(folder.filename().c_str(), nullptr, 10));
}

// By PCI address. Descriptors that were duplicated name the same client, which counts once.
std::map<std::string, Holder> holdings_of(const Path& process) {
  std::map<std::string, Holder> holdings;
  std::set<std::pair<std::string, std::string>> clients;
  for (const Path& info : entries_of(process / "fdinfo")) {
    const std::string target = link_target(process / "fd" / info.filename());
    if (!target.empty() && !target.starts_with("/dev/dri/")) continue;
    Fields fields = read_fields(info);
    const std::string address = fields["drm-pdev"];
    if (fields["drm-driver"] != "amdgpu" || !clients.emplace(address, fields["drm-client-id"]).second) continue;
    Holder& holder = holdings[address];
    add_size(holder.card_bytes, fields, {"drm-resident-vram", "drm-memory-vram"});
    add_size(holder.host_bytes, fields, {"drm-resident-gtt", "drm-memory-gtt"});
    add_size(holder.evicted_bytes, fields, {"amd-evicted-vram"});
  }
  return holdings;
}

// Linux gives its first namespace of process numbers a fixed inode.
bool shares_host_pids(const Path& root) {
  const std::string space = link_target(root / "proc/self/ns/pid");
  return space.empty() || space == "pid:[4026531836]";
}

}  // namespace

std::vector<Holder> amd_holders(const Path& root) {
  std::map<int, std::map<std::string, Holder>> by_pid;
  for (const Path& process : entries_of(root / "proc")) {
    if (const int pid = pid_of(process); pid > 0) by_pid[pid] = holdings_of(process);
  }
  // KFD's count overlaps the other, and anyone may read it. Its numbers are the host's, and mean nothing in a
  // container.
  if (shares_host_pids(root)) {
    const Topology topology = read_topology(root);
    for (const Path& process : entries_of(root / "sys/class/kfd/kfd/proc")) {
      std::map<std::string, int64_t> totals;
      // The partitions of one card differ in the function's digit alone, and the card itself has 0.
      for (const ComputeNode& node : topology.gpus) {
        totals[node.address.substr(0, node.address.size() - 1) + '0'] +=
            read_integer(process / std::format("vram_{}", node.gpu_id)).value_or(0);
      }
      for (const auto& [address, bytes] : totals) {
        if (bytes <= 0) continue;
        Holder& holder = by_pid[pid_of(process)][address];
        if (holder.card_bytes.value_or(0) + holder.host_bytes.value_or(0) < static_cast<uint64_t>(bytes))
          holder.card_bytes = bytes;
      }
    }
  }
  std::vector<Holder> holders;
  for (auto& [pid, holdings] : by_pid) {
    for (auto& [address, holder] : holdings) {
      if (holder.card_bytes == 0 && holder.host_bytes == 0) continue;
      holder.pci_address = address;
      holder.pid = pid;
      holder.name = read_line(root / "proc" / std::to_string(pid) / "comm");
      holders.push_back(std::move(holder));
    }
  }
  return holders;
}

std::optional<std::string> name_of_driver_pid(const Path& root, int pid, std::string_view device) {
  const Path process = root / "proc" / std::to_string(pid);
  const auto is_device = [&](const Path& link) { return link_target(link).starts_with(device); };
  if (!shares_host_pids(root) && std::ranges::none_of(entries_of(process / "fd"), is_device)) return std::nullopt;
  return read_line(process / "comm");
}

std::optional<uint64_t> evicted_bytes(const std::string& pci_address) {
  return holdings_of(system_root() / "proc/self")[pci_address].evicted_bytes;
}

}  // namespace ochre::system
