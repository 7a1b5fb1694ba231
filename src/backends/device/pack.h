#pragma once

#include <cstddef>
#include <span>

#include "backends/device/packing.h"
#include "gguf/tensor.h"

namespace ochre::gpu {

// A matrix's size on the GPU, as `packing.h` lays it out.
struct PackedShape {
  LayoutId layout;
  int bands;
  int blocks;

  explicit PackedShape(const gguf::Tensor& matrix);
  size_t band_bytes() const { return packing_of(layout).band_bytes(blocks); }
  size_t bytes() const { return bands * band_bytes(); }
};

// Reads one band from the file and fills `into`, which has `band_bytes`. Safe from several threads.
void pack_band(const gguf::Tensor& matrix, int band, std::span<std::byte> into);

}  // namespace ochre::gpu
