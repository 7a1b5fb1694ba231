// llama-run has a grammar of its own, in which -n counts layers. Its words are put into those of `ochre run`.
#include "base/error.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "cli/run_settings.h"
#include "hub/ollama/name.h"

namespace ochre::cli {

void llama_run_command(Arguments arguments) {
  std::vector<std::string> translated = {"--no-escape"};
  const auto pass_as = [&](const char* name) {
    return [&translated, name](const std::string& value) { translated.insert(translated.end(), {name, value}); };
  };
  Flags flags(
      "llama-run [FLAGS] MODEL [PROMPT...]",
      "Chats with a model, or answers the prompt and whatever is piped in. MODEL is a file, a name in Ollama's\n"
      "registry, or hf://OWNER/NAME[:QUANT].");
  flags.add("-c --context-size N", "Context", pass_as("-c"));
  flags.add("-n -ngl --ngl N", "Last layers on the GPU (auto)", pass_as("-ngl"));
  flags.add("-t --threads N", "Threads (every core)", pass_as("-t"));
  flags.add("--temp X", "0 takes the likeliest token (0.8)", pass_as("--temp"));
  flags.add("--chat-template-file FILE", "A Jinja template in place of the model's", pass_as("--chat-template-file"));
  flags.add_switch("--jinja", "Chat templates are always Jinja", [](bool) {});
  flags.add_switch("-v --verbose --log-verbose", "Show each layer's device",
                   [&](bool) { translated.emplace_back("-v"); });
  const std::vector<std::string> words = flags.parse_with_words(arguments);
  if (words.empty()) throw Error("no model is named; the usage is `llama-run [FLAGS] MODEL [PROMPT...]`");

  const std::string& model = words[0];
  const bool is_bare = !names_file(model) && model.find("://") == std::string::npos && !model.starts_with("hf.co/");
  pass_as("--source")(is_bare ? std::string(hub::ollama_prefix) + model : model);
  std::string prompt;
  for (const std::string& word : std::span(words).subspan(1)) prompt += (prompt.empty() ? "" : " ") + word;
  if (!prompt.empty()) pass_as("-p")(prompt);
  run_as(Manner::llama_run, translated);
}

}  // namespace ochre::cli
