#pragma once

#include <cstddef>

namespace ochre::gpu {

// hipDeviceProp_tR0600, of which only two fields are read.
struct alignas(8) HipProperties {
  std::byte before[396];
  int integrated;
  std::byte between[760];
  char target[256];  // "gfx90a:sramecc+:xnack-"
  std::byte after[56];
};

// The calls that have no twin in CUDA's driver interface.
struct HipDeviceCalls {
  int (*set_device)(int ordinal);
  int (*set_flags)(unsigned flags);
  int (*get_properties)(HipProperties* properties, int ordinal);
};

// X(member of HipDeviceCalls, HIP's name)
#define OCHRE_HIP_DEVICE_CALLS(X) \
  X(set_device, hipSetDevice)     \
  X(set_flags, hipSetDeviceFlags) \
  X(get_properties, hipGetDevicePropertiesR0600)

}  // namespace ochre::gpu
