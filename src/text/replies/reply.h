#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace ochre {

struct ToolCall {
  std::string id;  // only if the model wrote one before the arguments
  std::string name;
  std::string arguments;  // the text of a JSON object, or its start if the reply was cut short

  bool operator==(const ToolCall&) const = default;
};

struct Reply {
  std::string reasoning;
  std::string content;
  std::vector<ToolCall> calls;

  bool operator==(const Reply&) const = default;
};

// What a reply has grown by. `call` opens the next tool call, and `arguments` adds to the latest one.
struct ReplyDelta {
  enum class Kind : uint8_t { reasoning, content, call, arguments };
  Kind kind;
  std::string text;  // for `call`, the name
  std::string id;
};

enum class ToolChoice : uint8_t { automatic, none, required };

// What a request allows of a reply.
struct ReplyRules {
  nlohmann::ordered_json tools;  // as in Chat
  ToolChoice choice = ToolChoice::automatic;
  std::string only_tool;  // with `required`: this one, once
  bool parallel = true;
  bool extracts_reasoning = true;                // or it stays in the content, markers and all
  bool discards_reasoning = false;               // with extracts_reasoning: no reasoning delta is emitted
  std::string content_prefix;                    // emitted as content before the first text
  std::optional<nlohmann::ordered_json> schema;  // of the content
  std::string gbnf;                              // of the content
  std::string opening;                           // Prompt::opening
};

struct CallSyntax;
struct ReasoningSyntax;

// How one model writes reasoning and tool calls, recognised from its template.
class ReplyFormat {
 public:
  ReplyFormat() = default;  // plain text
  // Each syntax is a row of a table in syntax.h, or null.
  ReplyFormat(const CallSyntax* calls, const ReasoningSyntax* reasoning, const Tokenizer& tokenizer);

  std::string_view name() const;
  bool reasons() const { return reasoning_ != nullptr; }
  // The control tokens that the parser must see as text.
  const std::vector<Token>& markers() const { return markers_; }
  // GBNF for the whole reply, reasoning included; empty if anything goes. What cannot be enforced is an Error.
  std::string grammar(const ReplyRules& rules) const;

  const CallSyntax* call_syntax() const { return calls_; }
  const ReasoningSyntax* reasoning_syntax() const { return reasoning_; }

 private:
  const CallSyntax* calls_ = nullptr;
  const ReasoningSyntax* reasoning_ = nullptr;
  std::vector<Token> markers_;
};

// However the text is cut into pieces, the deltas add up to the same reply. The opening is no part of the reply.
class ReplyParser {
 public:
  // Keeps no reference to either argument.
  ReplyParser(const ReplyFormat& format, const ReplyRules& rules);
  ReplyParser(ReplyParser&&) noexcept;
  ReplyParser& operator=(ReplyParser&&) noexcept;
  ~ReplyParser();

  std::vector<ReplyDelta> push(std::string_view text);
  std::vector<ReplyDelta> finish();  // releases what was held back
  const Reply& reply() const;
  // After finish(): true if the text ended inside the arguments of reply().calls.back(), which then are a JSON prefix.
  bool has_incomplete_call() const;

 private:
  class Machine;
  std::unique_ptr<Machine> machine_;
};

}  // namespace ochre
