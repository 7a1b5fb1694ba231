#pragma once

#include "base/file.h"
#include "system/readings.h"

// `device` is the card's folder in sysfs.
namespace ochre::system {

// The driver keeps these counts itself, so reading them neither wakes the card nor keeps it awake.
Readings read_amd_memory(const Path& device);
// Everything, the memory included.
Readings read_amd_sensors(const Path& device);

}  // namespace ochre::system
