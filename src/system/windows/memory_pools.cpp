#include "system/memory_pools.h"

#include <windows.h>

#include <algorithm>
#include <format>

#include "base/log.h"
#include "system/windows/adapters.h"

namespace ochre {

// DXGI does not tell what other processes use.
std::optional<Pools> read_pools(const Path&, const std::string& address) {
  const std::optional<system::Adapter> adapter = system::adapter_at(address);
  if (!adapter) return std::nullopt;
  return Pools{{adapter->dedicated_bytes, 0}, {adapter->shared_bytes, 0}};
}

std::optional<uint64_t> available_memory(const Path&) {
  MEMORYSTATUSEX status{sizeof status};
  return GlobalMemoryStatusEx(&status) ? std::optional(status.ullAvailPhys) : std::nullopt;
}

std::optional<SharedMemory> shared_memory(const Path&, const std::string& address, uint64_t runtime_free,
                                          uint64_t runtime_total) {
  const std::optional<system::Adapter> adapter = system::adapter_at(address);
  if (!adapter || !adapter->budget) return std::nullopt;
  const auto [total, used] = *adapter->budget;
  const uint64_t left = total - std::min(used, total);
  return SharedMemory{
      false, runtime_total > 0 ? std::min(left, runtime_free) : left, total,
      std::format("Windows lets ochre use {}, and {} is set aside for the GPU; to set more aside, raise Variable "
                  "Graphics Memory in AMD's software, or the UMA frame buffer in the firmware",
                  byte_count(total), byte_count(adapter->dedicated_bytes))};
}

}  // namespace ochre
