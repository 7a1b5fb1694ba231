#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/generation_options.h"
#include "engine/scheduler.h"
#include "server/exchange.h"
#include "text/chat.h"
#include "text/tokenizer.h"

namespace ochre {
class TokenTrie;
}

namespace ochre::server {

// A loaded model, and all that requests share. Only the scheduler and the grammar cache change.
class ServedModel {
 public:
  std::string name;  // the alias
  std::string path;
  std::string build;  // of the program
  uint64_t parameters = 0;
  uint64_t file_bytes = 0;  // of the tensors
  std::unique_ptr<Tokenizer> tokenizer;
  std::optional<ChatTemplate> chat;  // none: chat routes are refused, with the cure
  GenerationOptions defaults;        // from flags and the file
  bool fixes_seed = false;           // or each request that names none gets a new one
  bool extracts_reasoning = true;    // --reasoning-format
  bool continues_assistant = true;   // --prefill-assistant
  bool speculates = false;
  std::unique_ptr<Engine> engine;  // const methods that describe it alone: model(), placement(), context()
  std::unique_ptr<Scheduler> scheduler;

  ServedModel() = default;
  ~ServedModel();

  // Compiles GBNF, or finds it among the latest few. Builds the trie at first use. Any thread.
  std::shared_ptr<Grammar> grammar(const std::string& gbnf, const std::vector<Token>& spelled,
                                   const std::string& cache_namespace) const;

 private:
  struct Compiled {
    std::string gbnf;
    std::vector<Token> spelled;
    std::string cache_namespace;  // a hit is visible as timing
    std::shared_ptr<Grammar> grammar;
  };

  mutable std::mutex grammar_mutex_;
  mutable std::shared_ptr<const TokenTrie> trie_;
  mutable std::list<Compiled> grammars_;  // the latest first
};

// A stream keeps the pointer, so that the model outlives it.
using ModelHandler = Response(const std::shared_ptr<const ServedModel>& model, const Request& request);

}  // namespace ochre::server
