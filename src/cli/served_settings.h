#pragma once

#include <memory>
#include <string>

#include "cli/flags.h"
#include "cli/speculation_flags.h"
#include "cli/template_flags.h"
#include "hub/located.h"
#include "server/served_model.h"

namespace ochre::cli {

// The flags of `serve` that concern one model. The C interface takes the same.
struct ServedSettings {
  void add_flags(Flags& flags);
  // Once only, since the model's file changes the defaults.
  std::unique_ptr<server::ServedModel> load(Flags& flags, const std::string& name, const hub::Located& located);
  // The part of `load` that opens no device and reads no weights.
  std::unique_ptr<server::ServedModel> prepare(Flags& flags, const std::string& name, const gguf::File& file,
                                               const hub::Preset& preset);
  // The rest of `load`: creates the engine and the scheduler of `model`.
  void start(server::ServedModel& model, const gguf::File& file);

  TemplateSettings templates;
  bool extracts_reasoning = true;
  bool continues_assistant = true;
  GenerationOptions generation;
  SpeculationSettings speculation;
  EngineOptions engine{.checkpoints = -1};
  int slots = -1;
  int queue = SchedulerOptions().queue;

 private:
  void add_chat_flags(Flags& flags);
  void add_scheduler_flags(Flags& flags);
};

// As llama-server names its own: "b123-abcdef0".
std::string describe_build();

}  // namespace ochre::cli
