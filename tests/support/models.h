#pragma once

#include "gguf/reader.h"
#include "models/random_model.h"
#include "weights/random.h"

namespace ochre::test {

using ochre::ModelShape;
using ochre::random_blocks;

// Writes a random model, and opens it.
gguf::File write_model(const Path& path, const ModelShape& shape);

// Says that a model is rotated as Bonsai 2 is, with seeded signs. Its weights stay as they are.
void mark_as_rotated(gguf::File& file, int block);

}  // namespace ochre::test
