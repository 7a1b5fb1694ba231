#pragma once

#include <string>
#include <vector>

#include "backends/gpu/backend.h"
#include "system/gpus.h"

namespace ochre::gpu {

// What one vendor's runtime offers.
struct Listing {
  std::vector<Gpu> gpus;
  std::string fault;  // why there are none
  bool is_installed = true;
};

Listing list_gpus(Vendor vendor);

}  // namespace ochre::gpu
