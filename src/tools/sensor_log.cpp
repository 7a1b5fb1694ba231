#include "tools/sensor_log.h"

#include <chrono>

namespace ochre {

SensorLog::SensorLog(system::Sensors& sensors, std::vector<std::string> pci_addresses)
    : readings_(pci_addresses.size()),
      thread_([this, &sensors, addresses = std::move(pci_addresses)](const std::stop_token& stop) {
        while (!addresses.empty()) {
          for (size_t card = 0; card < addresses.size(); ++card)
            readings_[card].push_back(sensors.read(addresses[card]));
          std::this_thread::sleep_for(std::chrono::milliseconds(100));
          if (stop.stop_requested()) return;
        }
      }) {}

std::vector<std::vector<system::Readings>> SensorLog::finish() {
  thread_.request_stop();
  thread_.join();
  return std::move(readings_);
}

}  // namespace ochre
