#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"

namespace ochre {

// A GPU as amdgpu's compute driver (KFD) describes it. No variable changes these facts.
struct ComputeNode {
  std::string address;
  std::string target;  // "gfx1151"
  int compute_units;
  int render_minor;  // N in /dev/dri/renderDN
  uint64_t gpu_id;
  uint64_t unique_id;
  bool tells_wave_save_size;  // as the kernels do that have the fix for gfx1151
};

struct Topology {
  std::vector<ComputeNode> gpus;  // in the runtime's order
  int cpu_nodes = 0;
  int unreadable_nodes = 0;  // those that a device cgroup forbids

  const ComputeNode* find(const std::string& address) const;
};

Topology read_topology(const Path& root);

}  // namespace ochre
