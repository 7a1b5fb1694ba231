#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "text/replies/syntax.h"
#include "text/tokenizer.h"

namespace ochre {

// Where a template looks for the reasoning of a past answer.
enum class ReasoningField : uint8_t { none, reasoning_content, thinking, content_part };

// What a template can take, found by giving it small conversations.
struct TemplateTraits {
  bool string_content = true;
  bool content_parts = false;
  bool system = false;            // it shows a first system message
  bool lasting_system = false;    // even if the last message is not the user's
  bool late_system = false;       // it shows further ones, each in its place
  bool developer = false;         // it has that role
  bool alternates = false;        // it refuses two messages in a row from one side
  bool needs_question = false;    // it refuses a conversation without a user
  bool tools = false;             // it shows their definitions
  bool calls = false;             // it shows past calls
  bool parallel_calls = false;    // several in one message
  bool object_arguments = true;   // or else as the text of JSON
  bool short_ids = false;         // ids must have nine characters
  bool null_content = false;      // beside calls, it takes even an empty content for an answer
  bool text_hides_calls = false;  // it shows the calls only of a message without text
  ReasoningField reasoning_field = ReasoningField::none;
  const CallSyntax* call_syntax = nullptr;  // null if it shows no calls and results in a way that we can read
  const ReasoningSyntax* reasoning_syntax = nullptr;
};

// Gives the text for messages and tools, or throws an Error.
using TemplateRenderer = std::function<std::string(const nlohmann::ordered_json& messages,
                                                   const nlohmann::ordered_json& tools, bool add_generation_prompt)>;

// What to append to a `prompt` that was rendered with add_generation_prompt. After a message with both text and calls,
// Gemma 4's template ends the turn and does not start the next.
std::string_view get_missing_generation_prompt(const TemplateTraits& traits, std::string_view prompt);

TemplateTraits probe_template(std::string_view source, const TemplateRenderer& render, const Tokenizer& tokenizer);

}  // namespace ochre
