#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/file.h"

namespace ochre {

struct Pool {
  uint64_t total;
  uint64_t used;
};

// An AMD card's own memory, which on an APU is the firmware's carve-out, and the system's memory that it may map.
struct Pools {
  Pool vram;
  Pool gtt;
};

std::optional<Pools> read_pools(const Path& root, const std::string& address);

// What the system could give a program now without swapping.
std::optional<uint64_t> available_memory(const Path& root);

struct SharedMemory {
  bool is_gtt;
  uint64_t free;
  uint64_t total;
  std::string advice;  // names the limit that binds, and how to raise it
};

// The one pool from which an APU's allocations come. The runtime's figures are zero if there is no runtime.
std::optional<SharedMemory> shared_memory(const Path& root, const std::string& address, uint64_t runtime_free = 0,
                                          uint64_t runtime_total = 0);

}  // namespace ochre
