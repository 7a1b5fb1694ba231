#include "cli/run_settings.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/standard_input.h"
#include "cli/chat_commands.h"
#include "cli/compatibility.h"
#include "cli/input.h"
#include "cli/job.h"
#include "cli/model_flags.h"
#include "cli/sampler_flags.h"

namespace ochre::cli {
namespace {

// Chat needs a template. Without -cnv or -no-cnv, the model's having one decides.
void choose_template(const Flags& flags, bool converses, const TemplateHint& hint, RunSettings& settings) {
  const gguf::Metadata& metadata = settings.file.metadata;
  const bool must_chat = (converses && flags.given("-cnv")) || !settings.system_prompt.empty();
  // llama-completion takes a file with no template for a base model.
  const bool may_guess = must_chat || settings.manner != Manner::llama_completion;
  if (converses) {
    settings.chat_template = settings.templates.choose(metadata, may_guess ? hint : TemplateHint{.foreign = ""});
  } else if (must_chat) {
    throw Error("-no-cnv: raw text has no system prompt; put it in the prompt itself");
  }
  if (!converses || settings.chat_template) return;
  if (settings.manner == Manner::llama_cli || settings.manner == Manner::llama_run) {
    log("{}: has no chat template, so it gets chatml", metadata.origin);
    settings.chat_template = builtin_template("chatml");
  } else if (must_chat) {
    throw Error("{}: has no chat template; give --chat-template-file, or complete raw text with -no-cnv",
                metadata.origin);
  } else {
    log("{}: has no chat template, so the text is completed as it is", metadata.origin);
  }
}

// Piped text is the prompt, or follows it after a blank line.
void add_piped_text(const Flags& flags, RunSettings& settings) {
  const auto names_standard_input = [&](const char* flag) {
    return flags.given(flag) && is_standard_input_file(flags.value(flag));
  };
  if (settings.prompt && std::ranges::any_of(std::array{"-f", "-sysf", "--chat-template-file"}, names_standard_input))
    return;
  const std::optional<std::string> text =
      settings.prompt ? read_optional_input() : clean_text(read_standard_input(), "standard input");
  settings.has_idle_input = !text;
  if (!text || text->empty()) {
    if (!settings.prompt) throw Error("standard input: is empty; pipe in a prompt, or give -p or -f");
    return;
  }
  if (settings.manner == Manner::llama_cli) {
    std::vector<std::string> lines = split(*text, '\n');
    if (std::ranges::any_of(lines, is_known_chat_command)) {
      settings.script = std::move(lines);
      return;
    }
  }
  settings.prompt_origin = settings.prompt ? settings.prompt_origin + " and standard input" : "standard input";
  settings.prompt = settings.prompt && !settings.prompt->empty() ? *settings.prompt + "\n\n" + *text : *text;
}

// Where llama.cpp's programs have other defaults than ochre.
void set_defaults(RunSettings& settings) {
  const Manner manner = settings.manner;
  settings.displays_prompt = manner == Manner::llama_completion || manner == Manner::llama_speculative;
  settings.speculation.backs_off = manner != Manner::llama_speculative;
  if (manner == Manner::llama_run) {
    settings.generation.sampler.top_k = 0;
    settings.generation.sampler.top_p = 1;
  }
}

std::pair<const char*, const char*> usage_of(Manner manner) {
  if (manner == Manner::llama_cli) {
    return {"llama-cli (-m FILE | -hf REPO) [FLAGS]", "Chats with a model. -p or -f gives the first message."};
  }
  if (manner == Manner::llama_completion) {
    return {
        "llama-completion (-m FILE | -hf REPO) [FLAGS]",
        "Chats if the model's file has a template. Otherwise, or with -no-cnv, prints the prompt and completes it."};
  }
  if (manner == Manner::llama_speculative) {
    return {"llama-speculative-simple (-m FILE | -hf REPO) -p TEXT [FLAGS]",
            "Completes raw text once, and reports how many guesses were accepted."};
  }
  return {"run (MODEL [PROMPT] | -m FILE | -hf REPO) [FLAGS]",
          "Chats with a model. With a prompt or a pipe, answers once. Only the answer goes to stdout."};
}

}  // namespace

RunSettings parse_run_settings(Manner manner, Arguments arguments) {
  RunSettings settings{.manner = manner};
  set_defaults(settings);
  ModelSource source;
  std::string prompt, prompt_path, system_path;
  bool converses = manner != Manner::llama_speculative, escapes = true;
  bool goes_on = manner == Manner::llama_cli || manner == Manner::llama_completion;

  const auto [usage, purpose] = usage_of(manner);
  Flags flags(usage, purpose);
  add_source_flags(flags, source);
  add_source_operand(flags, source);
  flags.section("Prompt");
  flags.add_text("-p --prompt TEXT", "The prompt", prompt);
  flags.add_text("-f --file FILE", "A file with the prompt", prompt_path);
  flags.exclude("-p", "-f");
  flags.add_text("-sys --system-prompt TEXT", "The system prompt", settings.system_prompt);
  flags.add_text("-sysf --system-prompt-file FILE", "A file with the system prompt", system_path);
  flags.exclude("-sys", "-sysf");
  flags.add_switch("-e --escape / --no-escape", R"(Expand \n, \r, \t, \', \", \\ and \xHH (only in -p and -sys))",
                   escapes);
  flags.add_switch("-cnv --conversation / -no-cnv --no-conversation", "Use the chat template (if there is one)",
                   [&](bool on) {
                     if (!on && manner == Manner::llama_cli) return flags.note("has no effect: llama-cli always chats");
                     converses = on;
                   });
  flags.add_switch("-st --single-turn", "At the terminal too, answer once", settings.single_turn);
  flags.add_switch("-i --interactive", "At a terminal, go on chatting after -p or -f", goes_on);
  flags.add_switch("--display-prompt / --no-display-prompt", "Print a raw prompt before its completion",
                   settings.displays_prompt);
  flags.add_switch("--show-timings / --no-show-timings", "Give the speeds after each answer (on)",
                   settings.shows_timings, "SHOW_TIMINGS");
  flags.add_switch("-sp --special", "Print control tokens", settings.generation.special);
  add_template_flags(flags, settings.templates);
  add_sampler_flags(flags, settings.generation);
  add_speculation_flags(flags, settings.speculation);
  add_engine_flags(flags, settings.engine);
  flags.add_integer("-c --ctx-size N", "Context (the least of the model's, 32,768 and what fits)",
                    settings.engine.context, 0, "CTX_SIZE");
  flags.add_integer("-ctxcp --ctx-checkpoints --swa-checkpoints N",
                    "Places that a chat can go back to (as fit in 512 MiB; 2 to 8)", settings.engine.checkpoints, 0,
                    "CTX_CHECKPOINTS");
  add_compatibility_flags(flags, Dialect::generation);
  flags.parse(arguments, {"--source", "-p"});
  if (follows_in_job()) {
    settings.file = source.open();
    return settings;
  }

  settings.engine = with_job(settings.engine);
  if (flags.given("-f")) prompt = read_clean_text(prompt_path);
  if (flags.given("-sysf")) settings.system_prompt = read_clean_text(system_path);
  // A file is literal unless -e is given. llama.cpp's programs do expand escapes in -f.
  if (escapes && (flags.given("-e") || !flags.given("-f") || manner != Manner::ochre)) prompt = expand_escapes(prompt);
  if (escapes && (flags.given("-e") || !flags.given("-sysf")))
    settings.system_prompt = expand_escapes(settings.system_prompt);
  const hub::Located model = source.locate();
  settings.file = gguf::read(model.path);
  settings.preamble = model.preset.preamble;
  settings.tokenizer = std::make_unique<Tokenizer>(settings.file.metadata);
  settings.speculation.open(flags, settings.file, *settings.tokenizer, settings.engine);
  apply_model_defaults(flags, settings.file.metadata, model.preset, settings.generation);
  choose_template(flags, converses, model.preset.hint, settings);
  if (flags.given("-i") && !settings.chat_template)
    throw Error("-i: raw text has no turns; leave out -i, or give a template");

  if (flags.given("-p") || flags.given("-f")) {
    settings.prompt = prompt;
    settings.prompt_origin = flags.given("-f") ? prompt_path : "-p";
  }
  if (!is_terminal(stdin)) add_piped_text(flags, settings);
  goes_on = goes_on && settings.chat_template && !settings.single_turn && is_terminal(stdin);
  settings.answers_once = settings.prompt && !goes_on && !settings.script;
  settings.has_fixed_seed = flags.given("-s");
  const bool has_turns = !settings.answers_once && !settings.single_turn && settings.chat_template;
  if (!flags.given("-ctxcp") && has_turns) settings.engine.checkpoints = -1;
  return settings;
}

}  // namespace ochre::cli
