#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/file.h"
#include "text/chats/builtins.h"
#include "text/chats/preamble.h"

namespace ochre::hub {

// How a model's publisher wants it run. Only Ollama's manifests say.
struct Preset {
  std::string origin;
  TemplateHint hint;
  Preamble preamble;
  std::map<std::string, double> parameters;  // by Ollama's names
  std::vector<std::string> stops;
};

// A model on this machine.
struct Located {
  Path path;  // of the GGUF
  Preset preset;
};

}  // namespace ochre::hub
