#pragma once

#include "gguf/reader.h"
#include "models/model.h"

namespace ochre {

// The number of positions that one sequence can use: the trained context length, extended by the file's RoPE scaling.
// Unlimited (INT_MAX) if `overrides` raises the RoPE base, which extends the context by an unknown factor.
int compute_position_limit(const gguf::File& file, const Model& model, const ModelOverrides& overrides);

}  // namespace ochre
