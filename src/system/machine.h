#pragma once

#include "system/finding.h"
#include "system/gpus.h"
#include "system/platform.h"
#include "system/topology.h"

namespace ochre {

struct Machine {
  Path root = system_root();
  Platform platform = read_platform(root);
  Topology topology = read_topology(root);
};

// What a card needs before any runtime can reach it, in order. None of these opens a runtime.
Finding check_driver(const Machine& machine, const PresentGpu& gpu);
Finding check_device_nodes(const Machine& machine, const PresentGpu& gpu);
Finding check_access(const Machine& machine, const PresentGpu& gpu);
// `is_listed` says that a runtime lists the card, which settles that no variable hides it.
Finding check_variables(const Machine& machine, const PresentGpu& gpu, bool is_listed);

// For a card whose runtime does not load, and `cause` says why.
Finding missing_runtime(const Platform& platform, Vendor vendor, std::string cause);

// Whether the runtime counts this node, which it does only if it can open its render node.
bool is_reachable(const Machine& machine, const ComputeNode& node);

}  // namespace ochre
