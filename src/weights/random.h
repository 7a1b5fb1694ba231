#pragma once

#include <random>
#include <string>
#include <vector>

#include "weights/format.h"

namespace ochre {

// Random blocks of a format, scaled so that a row of `columns` weights has roughly unit gain.
std::vector<std::byte> random_blocks(const Format& format, int64_t columns, int64_t rows, std::mt19937& random);

// A random matrix in memory, with roughly unit gain. If `format` takes factors, they differ between rows.
gguf::Tensor make_random_matrix(const Format& format, int64_t columns, int64_t rows, std::mt19937& random);

// A tensor whose data is in memory.
gguf::Tensor tensor_in_memory(gguf::Tensor description, std::vector<std::byte> data);

}  // namespace ochre
