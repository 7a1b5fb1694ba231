#pragma once

#include <string>
#include <thread>
#include <vector>

#include "system/sensors.h"

namespace ochre {

// Reads some cards' sensors at once and then ten times a second, on a thread of its own.
class SensorLog {
 public:
  SensorLog(system::Sensors& sensors, std::vector<std::string> pci_addresses);

  // Each card's readings, of which there is at least one.
  std::vector<std::vector<system::Readings>> finish();

 private:
  std::vector<std::vector<system::Readings>> readings_;
  std::jthread thread_;
};

}  // namespace ochre
