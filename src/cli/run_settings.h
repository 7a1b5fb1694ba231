#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cli/flags.h"
#include "cli/speculation_flags.h"
#include "cli/template_flags.h"
#include "engine/engine.h"
#include "engine/generation.h"
#include "gguf/reader.h"
#include "text/chats/preamble.h"

namespace ochre::cli {

// The program whose defaults and output `ochre run` has.
enum class Manner : uint8_t { ochre, llama_cli, llama_completion, llama_run, llama_speculative };

// What `ochre run` was asked for, with its files read.
struct RunSettings {
  Manner manner;
  gguf::File file;
  std::unique_ptr<Tokenizer> tokenizer;
  EngineOptions engine;
  GenerationOptions generation;
  SpeculationSettings speculation;
  std::optional<std::string> prompt;               // the first; any others come from the terminal
  std::string prompt_origin;                       // names it in errors
  std::optional<std::vector<std::string>> script;  // piped lines that llama-cli takes as typed ones
  bool has_idle_input = false;                     // standard input was not read, and may yet deliver text
  bool has_fixed_seed = false;
  std::string system_prompt;
  TemplateSettings templates;
  std::optional<TemplateSource> chat_template;  // none: complete raw text
  Preamble preamble;
  bool answers_once = false;  // to `prompt`, with no terminal
  bool single_turn = false;
  bool displays_prompt = false;
  bool shows_timings = true;
};

RunSettings parse_run_settings(Manner manner, Arguments arguments);
void run_as(Manner manner, Arguments arguments);

}  // namespace ochre::cli
