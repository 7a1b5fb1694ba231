#pragma once

#include <string>
#include <string_view>

#include "base/file.h"

namespace ochre::hub {

struct PullRequest {
  std::string repository;  // OWNER/NAME or OWNER/NAME:QUANT
  std::string file;        // one GGUF of the repository, in place of a quantisation
  std::string token;       // empty: HF_TOKEN, then the token file
  bool offline = false;
};

// Returns the path of a GGUF in the Hugging Face cache, after downloading and converting what is not there yet.
Path pull(const PullRequest& request);

struct Repository {
  std::string name, quant;
};
// OWNER/NAME[:QUANT], perhaps after hf:// or the hub's address. Anything else is an Error.
Repository parse_repository(std::string_view text);
// Whether a name is meant for Hugging Face, and not for Ollama.
bool names_repository(std::string_view text);

}  // namespace ochre::hub
