#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cli/flags.h"
#include "engine/engine.h"
#include "gguf/reader.h"
#include "hub/ollama/pull.h"
#include "hub/pull.h"

namespace ochre::cli {

// A model on this machine, on Hugging Face or in Ollama's registry.
struct ModelSource {
  std::string path;  // or ollama://NAME
  hub::PullRequest hub;

  // OWNER/NAME is on Hugging Face, and any other name is Ollama's.
  void name_remote(const std::string& text);
  bool is_named() const { return !path.empty() || !hub.repository.empty(); }
  bool is_ollama() const;
  // These download the model if need be.
  hub::Located locate(hub::Asking asking = hub::Asking::if_missing) const;
  gguf::File open() const { return gguf::read(locate().path); }
};

// Whether a word is an existing file, or is written like a path. Such a word is never looked up on the network.
bool names_file(const std::string& text);

// -hff, -hft and --offline.
void add_hub_flags(Flags& flags, hub::PullRequest& request);
// Those, -m and -hf.
void add_source_flags(Flags& flags, ModelSource& source);
// --source, for a command that takes the model as its first word.
void add_source_operand(Flags& flags, ModelSource& source);
// Devices, threads and sizes, but not -c, whose meaning differs between commands.
void add_engine_flags(Flags& flags, EngineOptions& options);
// Those of them that take no list in `bench`.
void add_gpu_flags(Flags& flags, EngineOptions& options);
// --pooling, for the commands that serve embeddings.
void add_pooling_flag(Flags& flags, EngineOptions& options);
void add_route_flag(Flags& flags, gpu::Route& route);

// The value of -ngl: a count, "all" or "auto".
int to_gpu_layers(std::string_view text);
// The value of -ts, such as "3,1" or "3/1", less any zeros at its end.
std::vector<double> to_shares(std::string text);
// The value of -sm.
bool to_spreading(std::string_view text);
CacheType to_cache_type(std::string_view text);
// One line for each device.
std::string device_list();

// Loads the model, and logs where it lives.
std::unique_ptr<Engine> start_engine(const gguf::File& file, const EngineOptions& options);

}  // namespace ochre::cli
