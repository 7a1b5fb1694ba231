#pragma once

#include <string_view>

#include "base/file.h"
#include "weights/format.h"

namespace ochre::hub {

// Writes a GGUF from a folder of safetensors, configuration and tokenizer. `type` names the matrices' format.
void convert(const Path& folder, const Path& output, std::string_view type);

// The format that `type` names, if `convert` writes it; else null.
const Format* writable_format(std::string_view type);
// "F32, F16, ...", for messages.
std::string writable_format_names();

}  // namespace ochre::hub
