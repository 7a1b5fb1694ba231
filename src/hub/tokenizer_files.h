#pragma once

#include <cstdint>

#include "base/file.h"
#include "gguf/metadata.h"

namespace ochre::hub {

// Adds the tokenizer.* keys from a folder's tokenizer files and chat template, padded to `size` tokens.
void describe_tokenizer(const Path& folder, int64_t size, gguf::Metadata& metadata);

}  // namespace ochre::hub
