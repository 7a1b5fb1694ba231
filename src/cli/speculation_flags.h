#pragma once

#include <optional>
#include <string>

#include "cli/flags.h"
#include "engine/options.h"
#include "engine/speculation.h"

namespace ochre::cli {

struct SpeculationSettings {
  bool looks_up = false;
  bool wants_head = false;
  bool wants_model = false;
  std::string model_path;
  std::optional<gguf::File> model;
  int model_gpu_layers = auto_layers;
  int guesses = 3;
  bool backs_off = true;

  // Reads and checks the draft model's header, so that a bad one is refused before any weight loads. Tells
  // `options` what the target must load and reserve.
  void open(const Flags& flags, const gguf::File& target, const Tokenizer& tokenizer, EngineOptions& options);
  // The draft model's options, from the target's.
  EngineOptions for_draft(EngineOptions options) const;
  // Loads the draft model beside the target.
  Speculation start(Engine& target, EngineOptions options) const;
};

void add_speculation_flags(Flags& flags, SpeculationSettings& settings);

}  // namespace ochre::cli
