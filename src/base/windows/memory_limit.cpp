#include "base/memory_limit.h"

#include <windows.h>

namespace ochre {

uint64_t get_allocatable_bytes() {
  MEMORYSTATUSEX status{sizeof status};
  return GlobalMemoryStatusEx(&status) ? status.ullAvailPageFile : UINT64_MAX;
}

// All threads share the process heap.
void limit_allocator_arenas() {}

}  // namespace ochre
