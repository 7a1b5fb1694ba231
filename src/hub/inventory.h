#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"

// The models on this machine, in the Hugging Face cache and in the stores of Ollama's models.
namespace ochre::hub {

enum class Owner : uint8_t { ochre, ollama, other };

struct Stored {
  std::vector<std::string> names;  // the first is one that commands take
  Path path;                       // of the GGUF, or Ollama's manifest; empty if it is nothing that can be run
  bool is_ollama = false;
  uint64_t bytes = 0;
  Owner owner = Owner::other;
  std::string remark;  // why it cannot be run
};

// A repository's models are named OWNER/NAME:QUANT, and the one that `-hf OWNER/NAME` would choose has that name too.
// Whatever else we downloaded of it, such as a drafter, is one more item. No two items have the same first name, and
// no two runnable items share any name.
std::vector<Stored> list_stored();

// Deletes what ochre downloaded or converted under a name, and returns the bytes freed. OWNER/NAME stands for all of
// that repository. If nothing under the name is ours, that is an Error.
uint64_t remove_stored(const std::string& name);

}  // namespace ochre::hub
