#include "system/topology.h"

#include <algorithm>

namespace ochre {

const ComputeNode* Topology::find(const std::string& address) const {
  const auto node = std::ranges::find(gpus, address, &ComputeNode::address);
  return node == gpus.end() ? nullptr : &*node;
}

}  // namespace ochre
