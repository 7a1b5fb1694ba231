#pragma once

#include "gguf/reader.h"

namespace ochre {

// A file's settings and tensors under the names that llama.cpp's converter gives them, without its vocabulary. Tensors
// for images and sound are left out, and `notes` says so.
gguf::File in_common_dialect(const gguf::File& file, std::vector<std::string>& notes);

}  // namespace ochre
