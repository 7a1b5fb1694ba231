#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/reader.h"

namespace ochre {

struct TypeShare {
  std::string_view type;
  int tensors = 0;
  uint64_t parameters = 0;
  uint64_t bytes = 0;
};

// The tensor types of a file, the one that holds the most parameters first.
std::vector<TypeShare> type_shares(const gguf::File& file);

// "134.52 M", "8.19 B".
std::string parameter_count(uint64_t parameters);

// Architecture, size, and recipe or main type: "qwen3 8.19B Q4_K_M".
std::string model_label(const gguf::File& file);

}  // namespace ochre
