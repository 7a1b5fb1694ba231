#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/numbers.h"
#include "base/thread_pool.h"
#include "gguf/tensor.h"
#include "weights/tiles.h"

namespace ochre::cpu {

// The shape that a tensor takes, with no memory yet.
TiledMatrix tiled_shape(const gguf::Tensor& tensor, int tile_rows);
// Fills zeroed memory from the file, on all threads, a few tiles at a time.
void load_tiles(const gguf::Tensor& tensor, const TiledMatrix& matrix, ThreadPool& pool);
// The same floats as decoding the row from the file.
void decode_row(const TiledMatrix& matrix, int row, std::span<float> into);

}  // namespace ochre::cpu
