#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "server/routes/field.h"
#include "server/routes/order.h"
#include "server/served_model.h"
#include "text/chat.h"

namespace ochre::server {

// A chat request of any protocol, put in the terms of the template.
class Conversation {
 public:
  // Reads the fields for the template and reasoning, of any protocol. `source` is the field that holds the messages.
  Conversation(const ServedModel& model, const Field& body, std::string source = "messages");

  // Converts `blocks` to the text parts of the next message, which has `role`. A block that the model cannot read
  // becomes a placeholder, and `prompt` refuses it only if it is the user's new input.
  Json read_blocks(std::string_view role, std::span<const Field> blocks);
  // Replaces the effort that the request has set so far, unless `effort` is absent.
  void set_effort(const Field& effort);
  // Removes reasoning, except from the current turn and the `kept_turn_count` turns before it.
  void clear_past_reasoning(int kept_turn_count);

  // `tool` is in OpenAI's chat shape, and `name` is where the request names it.
  void add_tool(const Field& name, Json tool);
  // `given` is the request's own description, which has its `name` and `strict`.
  void add_function(const Field& given, std::string_view shown_name, std::string_view description,
                    const Field& parameters);
  // After the tools. `only` names one of them, or is absent.
  void choose_tools(const Field& field, ToolChoice choice, const Field& only, bool parallel);
  // `tool_choice` and `parallel_tool_calls`, as both of OpenAI's protocols write them.
  void read_tool_choice();

  Prompt prompt() const;
  Response count_tokens() const;
  Order order() &&;

  Chat chat;

 private:
  void read_thinking();
  void reject_unreadable_input() const;
  // A template variable, unless chat_template_kwargs or an earlier call sets it.
  void suggest(const std::string& variable, Json value);

  const ServedModel& model_;
  const ChatTemplate& template_;
  Field body_;
  std::string source_;
  ReplyRules rules_;
  std::set<std::string, std::less<>> tool_names_;
  std::optional<std::pair<size_t, Field>> unreadable_block_;  // the latest, with the index of its message
};

// The blocks of a tool's result: the elements of a list, or else the string or object itself.
std::vector<Field> list_result_blocks(const Field& content);
// Adds a paragraph to the `reasoning_content` of `message`.
void append_reasoning(Json& message, std::string_view text);

// Pieces of messages in OpenAI's chat shape.
Json text_part(std::string_view text);
Json describe_call(std::string_view id, std::string_view name, std::string_view arguments);
Json tool_message(std::string_view call_id, Json content);

}  // namespace ochre::server
