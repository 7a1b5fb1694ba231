#pragma once

// A matrix `X.weight` may leave a factor to the tensor `X.scale`, as F8_E4M3 and NVFP4 do: one value, one for each
// expert, or one for each row.
#include "gguf/reader.h"

namespace ochre {

using gguf::scale_names;

// Whether its layout has a place for a factor.
bool takes_factors(const gguf::Tensor& matrix);

// The matrix, with any factors that the file has for it. Throws an Error if it cannot take them.
gguf::Tensor with_factors(const gguf::File& file, gguf::Tensor matrix);

}  // namespace ochre
