#pragma once

#include <cstdint>

#include "cli/flags.h"

// llama.cpp's flags that set nothing in ochre. Each is accepted in silence with the values that describe what ochre
// does anyway. Any other gets a note, or is refused if ignoring it would change the result.
namespace ochre::cli {

enum class Dialect : uint8_t {
  engine,      // the flags of a command that loads a model
  sweep,       // those, for a command whose result is a speed
  fit,         // those, for a command that takes -np itself
  generation,  // the engine's, and the flags of sampling and chat
  server,      // llama-server
  bench,       // llama-bench, whose values are lists, and which reads no variables
};

void add_compatibility_flags(Flags& flags, Dialect dialect);

}  // namespace ochre::cli
