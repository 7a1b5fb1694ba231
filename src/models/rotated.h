#pragma once

#include "gguf/reader.h"
#include "plan/plan.h"

namespace ochre {

// Bonsai 2's matrices were rotated before they were quantised, and the `prism.hadamard` keys say which and how. This
// puts a `Hadamard` step before each of them, and after such an embedding. Other files' plans are left alone.
void add_rotations(const gguf::File& file, Plan& plan);

}  // namespace ochre
