#include "base/memory_limit.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

namespace ochre {
namespace {

rlim_t get_soft_limit(int resource) {
  rlimit limit{};
  return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

}  // namespace

uint64_t get_allocatable_bytes() {
  const rlim_t address_limit = get_soft_limit(RLIMIT_AS);
  const rlim_t data_limit = get_soft_limit(RLIMIT_DATA);
  if (address_limit == RLIM_INFINITY && data_limit == RLIM_INFINITY) return UINT64_MAX;

  const int descriptor = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return UINT64_MAX;
  std::array<char, 256> text{};
  const bool has_text = read(descriptor, text.data(), text.size() - 1) > 0;
  close(descriptor);
  if (!has_text) return UINT64_MAX;

  std::array<rlim_t, 6> field_bytes{};  // the first is the address space, and the last the data segments
  char* cursor = text.data();
  for (rlim_t& bytes : field_bytes) bytes = std::strtoull(cursor, &cursor, 10) * sysconf(_SC_PAGESIZE);
  return std::min(address_limit - std::min(address_limit, field_bytes.front()),
                  data_limit - std::min(data_limit, field_bytes.back()));
}

// Each further arena of glibc's takes 64 MiB of address space.
void limit_allocator_arenas() {
  if (get_soft_limit(RLIMIT_AS) != RLIM_INFINITY) mallopt(M_ARENA_MAX, 1);
}

}  // namespace ochre
