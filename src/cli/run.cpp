#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "cli/chat_commands.h"
#include "cli/commands.h"
#include "cli/input.h"
#include "cli/job.h"
#include "cli/line_editor.h"
#include "cli/model_flags.h"
#include "cli/output.h"
#include "cli/run_settings.h"
#include "engine/generation.h"
#include "text/chat.h"
#include "text/tokenizer.h"
#include "tools/proof.h"

namespace ochre::cli {
namespace {

using Json = nlohmann::ordered_json;

double rate(int tokens, double seconds) {
  return seconds > 0 ? tokens / seconds : 0;
}

// The labels are llama-speculative-simple's, because scripts search for them.
void log_speculation(const Generation& result, int guesses) {
  const DraftCounts& drafts = result.drafts;
  log("encoded {:4} tokens in {:8.3f} seconds, speed: {:8.3f} t/s", result.prompt_tokens, result.prompt_seconds,
      rate(result.prompt_tokens, result.prompt_seconds));
  const int decoded = std::max(result.generated_tokens - 1, 0);
  log("decoded {:4} tokens in {:8.3f} seconds, speed: {:8.3f} t/s", decoded, result.decode_seconds,
      rate(decoded, result.decode_seconds));
  log("");
  log("n_draft   = {}", guesses);
  log("n_predict = {}", result.generated_tokens);
  log("n_drafted = {}", drafts.guessed);
  log("n_accept  = {}", drafts.accepted);
  log("accept    = {:.3f}%", 100.0 * drafts.accepted / std::max(drafts.guessed, 1));
}

void report_speeds(Manner manner, const Generation& result, const Speculation& speculation) {
  if (manner == Manner::llama_speculative) return log_speculation(result, speculation.guesses);
  const std::string speeds =
      std::format("[ Prompt: {:.1f} t/s | Generation: {:.1f} t/s ]", rate(result.prompt_tokens, result.prompt_seconds),
                  rate(result.generated_tokens - 1, result.decode_seconds));
  if (manner == Manner::llama_cli) {
    print("\n{}\n", speeds);
  } else {
    log("{} {} tokens read, {} reused, {} generated", speeds, result.prompt_tokens, result.cached_tokens,
        result.generated_tokens);
  }
  const DraftCounts& drafts = result.drafts;
  if (drafts.guessed == 0) return;
  // Without back-off there may have been no plain step to compare with.
  const std::string gain = speculation.backs_off ? std::format(", about {:.2f} times the plain speed",
                                                               drafts.plain_seconds / result.decode_seconds)
                                                 : "";
  log("[ Drafts: {} of {} accepted ({:.1f}%){} ]", drafts.accepted, drafts.guessed,
      100.0 * drafts.accepted / drafts.guessed, gain);
}

struct MeteredAnswer : Generation {
  Usage usage;
};

// The turns so far. Without a template there are none: each text is completed on its own.
class Conversation {
 public:
  explicit Conversation(const RunSettings& settings) : settings_(settings), tokenizer_(*settings.tokenizer) {
    if (settings.chat_template) {
      template_.emplace(settings.chat_template->text, settings.chat_template->origin, tokenizer_,
                        settings.templates.variables, settings.preamble);
    }
    clear();
  }

  void clear() {
    messages_ = Json::array();
    if (!settings_.system_prompt.empty()) messages_.push_back(message("system", settings_.system_prompt));
  }

  // Undoes `add_turn`.
  void remove_last_turn() {
    if (template_) messages_.erase(messages_.end() - 2, messages_.end());
  }

  void change_seed() { ++seed_offset_; }

  Prompt prompt_for(const std::string& text) const {
    return template_ ? template_->prompt(asking(text)) : Prompt{text, tokenizer_.encode(text), {}};
  }

  std::vector<int> boundaries(const std::string& question, const Prompt& prompt) const {
    return template_ ? template_->boundaries(asking(question), prompt) : std::vector<int>();
  }

  // Streams the answer to standard output.
  MeteredAnswer answer(Engine& engine, Speculation& speculation, std::span<const Token> prompt,
                       std::vector<int> checkpoints, const std::function<bool()>& cancelled) const {
    UsageMeter meter(engine, speculation, prompt.size());
    const auto before_batch = [&] {
      if (cancelled()) return true;
      meter.count_batch();
      return false;
    };
    const GenerationListener listener{[](std::string_view text) { write_output(for_display(text)); }, before_batch};
    GenerationOptions options = settings_.generation;
    options.sampler.seed += seed_offset_;
    options.checkpoints = std::move(checkpoints);
    if (template_) options.shown = template_->reply_format().markers();
    Generation result = generate(engine, tokenizer_, 0, prompt, options, listener, &speculation);
    write_output("\n");
    if (result.stop == Stop::context_full) {
      log("the answer stops because the context of {} tokens is full; {}", engine.get_max_sequence_length(),
          engine.suggest_longer_context());
    }
    if (settings_.shows_timings) report_speeds(settings_.manner, result, speculation);
    return {result, meter.usage(result)};
  }

  // A template takes the reasoning apart from the answer, and decides how much of it the model sees again.
  void add_turn(const std::string& question, const Prompt& prompt, std::string_view text) {
    if (!template_) return;
    ReplyRules rules;
    rules.opening = prompt.opening;
    ReplyParser parser(template_->reply_format(), rules);
    parser.push(text);
    parser.finish();
    messages_.push_back(message("user", question));
    messages_.push_back(message("assistant", parser.reply().content));
    messages_.back()["reasoning_content"] = parser.reply().reasoning;
  }

 private:
  static Json message(std::string_view role, const std::string& content) {
    return {{"role", role}, {"content", content}};
  }

  Chat asking(const std::string& question) const {
    Chat chat;
    chat.messages = messages_;
    chat.messages.push_back(message("user", question));
    return chat;
  }

  const RunSettings& settings_;
  const Tokenizer& tokenizer_;
  std::optional<ChatTemplate> template_;
  Json messages_;
  uint32_t seed_offset_ = 0;
};

Usage answer_once(const RunSettings& settings, const Conversation& conversation, const std::string& text) {
  const std::vector<Token> prompt = conversation.prompt_for(text).tokens;
  const auto require_room = [&](int context, std::string_view suggestion) {
    if (context == 0 || std::ssize(prompt) <= context) return;
    throw Error("{}: the prompt has {} tokens, and the context of {} holds {}; shorten it or {}",
                settings.prompt_origin, prompt.size(), settings.file.path.string(), context, suggestion);
  };
  require_room(settings.engine.context, "raise -c");  // if it is known, before the wait for the weights
  const auto engine = start_engine(settings.file, settings.engine);
  engine->log_sequence_cap();
  require_room(engine->get_max_sequence_length(), engine->suggest_longer_context());
  Speculation speculation = settings.speculation.start(*engine, settings.engine);
  if (settings.displays_prompt && !settings.chat_template) write_output(for_display(text));
  return conversation.answer(*engine, speculation, prompt, {}, [] { return false; }).usage;
}

// Answers messages and executes commands, typed or from `RunSettings::script`.
class ChatSession {
 public:
  ChatSession(const RunSettings& settings, Conversation& conversation)
      : settings_(settings),
        conversation_(conversation),
        editor_(settings.script ? nullptr : std::make_unique<LineEditor>()),
        engine_(start_engine(settings.file, settings.engine)),
        speculation_(settings.speculation.start(*engine_, settings.engine)) {}

  void run() {
    engine_->log_sequence_cap();
    if (editor_)
      log("/help lists the commands. Ctrl-C stops an answer. Ctrl-D leaves. End a line with \\ to continue it.");
    if (settings_.prompt && !settings_.prompt->empty()) send_message(*settings_.prompt);
    while (!has_ended_) {
      const std::optional<std::string> line = read_line();
      if (!line) return;
      if (const std::optional<std::string> message = execute_line(*line)) send_message(*message);
    }
  }

 private:
  std::optional<std::string> read_line() {
    if (editor_) return editor_->read();
    if (interruption_.requested() || !settings_.script || script_index_ == settings_.script->size())
      return std::nullopt;
    return (*settings_.script)[script_index_++];
  }

  // A script stops at an error, and a user at the terminal can correct it.
  void report_error(const std::string& message) const {
    if (!editor_) throw Error("{}", message);
    write_output(std::format("error: {}\n", printable(message)), stderr);
  }

  // Returns the message to send, if there is one.
  std::optional<std::string> execute_line(const std::string& line) {
    try {
      const ChatCommand command = parse_chat_command(line);
      switch (command.action) {
        case ChatAction::send_message:
          return line.empty() ? std::nullopt : std::optional(attachments_ + line);
        case ChatAction::regenerate:
          return prepare_regeneration();
        case ChatAction::show_help:
          write_output(format_chat_help(), stderr);
          break;
        case ChatAction::exit:
          has_ended_ = true;
          break;
        case ChatAction::clear:
          conversation_.clear();
          attachments_.clear();
          last_message_.clear();
          break;
        case ChatAction::read_file:
        case ChatAction::read_glob:
          attachments_ += read_attachments(command);
          break;
      }
    } catch (const std::runtime_error& error) {
      report_error(error.what());
    }
    return std::nullopt;
  }

  std::string prepare_regeneration() {
    if (last_message_.empty()) throw Error("/regen: there is no answer to generate again");
    if (std::exchange(has_last_turn_, false)) conversation_.remove_last_turn();
    if (!settings_.has_fixed_seed) conversation_.change_seed();
    return last_message_;
  }

  void send_message(const std::string& message) {
    const Prompt prompt = conversation_.prompt_for(message);
    if (std::ssize(prompt.tokens) > engine_->get_max_sequence_length()) {
      return report_error(
          std::format("the conversation would have {} tokens, and the context holds {}; type /clear, "
                      "or start again and {}",
                      prompt.tokens.size(), engine_->get_max_sequence_length(), engine_->suggest_longer_context()));
    }
    interruption_.clear();
    const bool has_checkpoints = engine_->placement().cache.checkpoints > 0;
    const MeteredAnswer result =
        conversation_.answer(*engine_, speculation_, prompt.tokens,
                             has_checkpoints ? conversation_.boundaries(message, prompt) : std::vector<int>(),
                             [&] { return interruption_.requested(); });
    log_line(proof_.describe(result.usage));
    has_ended_ = settings_.single_turn;
    // A question that was stopped before any answer is withdrawn.
    has_last_turn_ = result.generated_tokens > 0;
    if (has_last_turn_) conversation_.add_turn(message, prompt, result.text);
    if (message.starts_with(attachments_)) attachments_.clear();  // /regen does not send them
    last_message_ = message;
  }

  const RunSettings& settings_;
  Conversation& conversation_;
  std::unique_ptr<LineEditor> editor_;  // changes the locale and the environment, so it comes before any thread
  std::unique_ptr<Engine> engine_;
  Speculation speculation_;
  // Held throughout, so that a Ctrl-C that comes just after an answer's end does not end the program.
  Interruption interruption_;
  Proof proof_;
  size_t script_index_ = 0;
  std::string attachments_;  // the text of /read and /glob, which precedes the next message
  std::string last_message_;
  bool has_last_turn_ = false;  // `last_message_` and its answer are in the conversation
  bool has_ended_ = false;
};

}  // namespace

void run_as(Manner manner, Arguments arguments) {
  const RunSettings settings = parse_run_settings(manner, arguments);
  if (follows_in_job()) return static_cast<void>(follow_in_job(settings.file, settings.engine));
  Conversation conversation(settings);
  if (settings.prompt && settings.answers_once) {
    // The model has left the card by then, so there is room to measure it.
    log_line(Proof().describe(answer_once(settings, conversation, *settings.prompt)));
    if (settings.has_idle_input) reject_late_input();
  } else {
    ChatSession(settings, conversation).run();
  }
}

void run_command(Arguments arguments) {
  run_as(Manner::ochre, arguments);
}

void llama_cli_command(Arguments arguments) {
  run_as(Manner::llama_cli, arguments);
}

void llama_completion_command(Arguments arguments) {
  run_as(Manner::llama_completion, arguments);
}

void llama_speculative_command(Arguments arguments) {
  run_as(Manner::llama_speculative, arguments);
}

}  // namespace ochre::cli
