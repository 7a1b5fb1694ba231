#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/file.h"

namespace ochre::server {

struct Offer {
  std::vector<std::string> names;  // the first is the id, and the others are aliases
  Path path;                       // of an Ollama model, empty until it is loaded
  std::string ollama_name;         // empty unless the model is in an Ollama store

  bool has_same_source(const Offer& other) const {
    return ollama_name == other.ollama_name && (!ollama_name.empty() || path == other.path);
  }
};

// The models in `directory` and in its subdirectories, named after the file, or after a subdirectory that holds one.
// Then those of `hub::list_stored`. No two share a name, and no id has a control character. `directory` may be empty.
std::vector<Offer> find_models(const Path& directory);

// Returns the offer with exactly this `name`, or else the first with it in another letter case, or else null.
const Offer* find_offer(std::span<const Offer> offers, const std::string& name);

}  // namespace ochre::server
