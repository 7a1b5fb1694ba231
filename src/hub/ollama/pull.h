#pragma once

#include <cstdint>
#include <string_view>

#include "hub/located.h"

namespace ochre::hub {

enum class Asking : uint8_t { never, if_missing, always };

// Finds a model in our store or in Ollama's, or downloads it from its registry. A copy on this machine also stands in
// for a registry that fails.
Located pull_ollama(std::string_view name, Asking asking);

}  // namespace ochre::hub
