// DXGI tells a card's memory and this process's share of it, and nothing of its sensors or of other processes.
#include "system/sensors.h"

#include "base/host.h"
#include "system/windows/adapters.h"

namespace ochre::system {

Readings Sensors::read(const std::string& pci_address) {
  const std::optional<Adapter> adapter = adapter_at(pci_address);
  return adapter ? Readings{.total_bytes = adapter->dedicated_bytes} : Readings();
}

std::vector<CardStatus> Sensors::survey() {
  std::vector<CardStatus> cards;
  for (const Adapter& adapter : adapters()) {
    CardStatus& card = cards.emplace_back(adapter.place.vendor, adapter.place.address, adapter.name);
    card.problem = "ochre reads no sensors on Windows; see the Task Manager";
    card.readings.total_bytes = adapter.dedicated_bytes;
    if (adapter.budget && adapter.budget->used > 0)
      card.holders.push_back({card.pci_address, process_id(), "ochre", adapter.budget->used});
  }
  return cards;
}

std::optional<std::string> name_of_driver_pid(const Path&, int, std::string_view) {
  return std::nullopt;
}

std::optional<uint64_t> evicted_bytes(const std::string&) {
  return std::nullopt;
}

}  // namespace ochre::system
