#pragma once

#include <cstdint>

namespace ochre {

// Returns how many more bytes the process can map before allocation fails (UINT64_MAX: no known limit). The limit is
// `ulimit -v` or `ulimit -d` on Linux, and the commit limit on Windows. Allocates nothing.
uint64_t get_allocatable_bytes();

// If the address space is limited, stops the allocator from reserving a heap for each thread.
void limit_allocator_arenas();

}  // namespace ochre
