#include "server/routes/conversation.h"

#include <algorithm>
#include <format>
#include <ranges>
#include <utility>

#include "server/routes/content.h"
#include "server/routes/limits.h"
#include "server/routes/options.h"
#include "text/chats/turns.h"
#include "text/replies/syntax.h"
#include "text/replies/tools.h"

namespace ochre::server {
namespace {

const ChatTemplate& template_of(const ServedModel& model) {
  if (model.chat) return *model.chat;
  throw Refusal(400, "",
                "this model has no chat template; start the server with --chat-template-file, or use /v1/completions");
}

// An Error of the template's or the grammar's may start with a field of a chat completion, as in "messages[3].role: ".
// `source` is this protocol's name for the messages, and any other Error is laid at the door of `fallback`.
Refusal refusal_of(const Error& error, const std::string& source, const std::string& fallback) {
  const std::string_view text = error.what();
  const size_t end = text.find(": ");
  const std::string_view field = text.substr(0, end);
  const bool names_field =
      end != std::string_view::npos && field.find(' ') == std::string_view::npos &&
      (field.starts_with("messages") || field.starts_with("tool") || field.starts_with("chat_template_kwargs"));
  if (!names_field) return {400, fallback, text};
  const bool is_renamed = field.starts_with("messages") && source != "messages";
  return {400, is_renamed ? source : std::string(field), text.substr(end + 2)};
}

}  // namespace

Conversation::Conversation(const ServedModel& model, const Field& body, std::string source)
    : model_(model), template_(template_of(model)), body_(body), source_(std::move(source)) {
  chat.messages = Json::array();
  if (const Field variables = body["chat_template_kwargs"]) {
    chat.variables = variables.object();
    variables["enable_thinking"].flag(true);  // the string "false" would count as true
  }
  const Field continues = body["continue_final_message"];
  const Field prompts = body["add_generation_prompt"];
  chat.continues_assistant = continues ? !continues.blank() : model.continues_assistant;
  chat.add_generation_prompt = prompts.flag(true);
  if (!continues.blank() && prompts.flag(false)) prompts.refuse("cannot be true together with continue_final_message");

  read_thinking();
  const std::string_view format = body["reasoning_format"].word({"auto", "deepseek", "deepseek-legacy", "none"},
                                                                model.extracts_reasoning ? "auto" : "none");
  rules_.extracts_reasoning = format != "none";
  rules_.discards_reasoning = !body["include_reasoning"].flag(true) || body["reasoning"]["exclude"].flag(false);
}

void Conversation::suggest(const std::string& variable, Json value) {
  if (!chat.variables.contains(variable)) chat.variables[variable] = std::move(value);
}

void Conversation::read_thinking() {
  const Field reasoning = body_["reasoning"];
  for (const Field& budget : {body_["reasoning_budget_tokens"], body_["thinking_budget_tokens"],
                              body_["reasoning_budget"], body_["thinking_token_budget"], reasoning["max_tokens"]}) {
    const int token_count = budget ? budget.integer(-1) : -1;
    if (token_count > 0) budget.refuse("a limit on reasoning is not supported; send 0 to switch it off, or -1");
    if (token_count == 0) suggest("enable_thinking", false);
  }
  for (const Field& toggle : {body_["enable_thinking"], reasoning["enabled"]}) {
    if (toggle) suggest("enable_thinking", toggle.flag(true));
  }
  for (const Field& effort : {body_["output_config"]["effort"], reasoning["effort"], body_["reasoning_effort"]})
    set_effort(effort);
  reasoning["mode"].word({"standard"}, "standard");
  if (const Field experimental = reasoning["experimental"]; !experimental.blank())
    experimental.refuse("is not supported; leave it out");
  if (reasoning["context"].word({"auto", "current_turn", "all_turns"}, "auto") == "all_turns")
    suggest("preserve_thinking", true);
  // Anthropic's `budget_tokens` is only a target, and Claude Code always sends one.
  if (const Field thinking = body_["thinking"]) {
    suggest("enable_thinking", thinking["type"].word({"enabled", "adaptive", "disabled"}) != "disabled");
  }
}

void Conversation::set_effort(const Field& effort) {
  if (!effort) return;
  const std::string_view level = effort.word({"none", "off", "minimal", "low", "medium", "high", "xhigh", "max"});
  if (!body_["chat_template_kwargs"]["reasoning_effort"])
    chat.variables["reasoning_effort"] = level == "off" ? "none" : level;
}

void Conversation::clear_past_reasoning(int kept_turn_count) {
  int user_message_count = 0;
  for (Json& message : std::views::reverse(chat.messages.get_ref<Json::array_t&>())) {
    if (user_message_count > kept_turn_count) message.erase("reasoning_content");
    if (message["role"] == "user") ++user_message_count;
  }
}

Json Conversation::read_blocks(std::string_view role, std::span<const Field> blocks) {
  Json parts = Json::array();
  for (const Field& block : blocks) {
    const BlockText converted = convert_block(block);
    if (converted.is_placeholder && role == "user") unreadable_block_.emplace(chat.messages.size(), block);
    parts.push_back(text_part(converted.text));
  }
  return parts;
}

// The user can correct only the message that has just been written. Agents attach a tool's image to a user message
// that directly follows the result.
void Conversation::reject_unreadable_input() const {
  if (!unreadable_block_) return;
  const auto& [block_index, block] = *unreadable_block_;
  const Json& messages = chat.messages;
  const auto has_role = [&](size_t index, const char* role) { return member_of(messages[index], "role") == role; };
  if (block_index > 0 && (has_role(block_index - 1, "tool") || has_role(block_index - 1, "function"))) return;
  for (size_t index = block_index + 1; index < messages.size(); ++index) {
    const bool is_prefill = index + 1 == messages.size() && has_role(index, "assistant");
    if (!is_prefill && !has_role(index, "system") && !has_role(index, "developer")) return;
  }
  block.refuse(
      std::format("input of the type {:.64} is not supported; send text alone", to_text(block["type"].json())));
}

void Conversation::add_tool(const Field& name, Json tool) {
  if (name.text().empty()) name.expected("a name");
  const auto& shown_name = tool["function"]["name"].get_ref<const std::string&>();
  if (shown_name.size() > longest_tool_name || !std::ranges::all_of(shown_name, is_name_byte)) {
    name.expected(std::format("up to {} bytes without spaces, quotes, brackets or backslashes", longest_tool_name));
  }
  if (tool_names_.size() == max_tool_count)
    body_["tools"].refuse(std::format("has more than {} tools", max_tool_count));
  if (!tool_names_.insert(shown_name).second) {
    name.refuse("is the name of an earlier tool; give each its own");
  }
  chat.tools.push_back(std::move(tool));
}

void Conversation::add_function(const Field& given, std::string_view shown_name, std::string_view description,
                                const Field& parameters) {
  const Field callers = given["allowed_callers"];
  if (callers && std::ranges::none_of(callers.items(), [](const Field& caller) { return caller.text() == "direct"; })) {
    callers.refuse(R"(must include "direct", since code execution is not supported)");
  }
  Json tool = {{"type", "function"}, {"function", {{"name", shown_name}, {"description", description}}}};
  tool["function"]["parameters"] =
      parameters ? parameters.object() : Json{{"type", "object"}, {"properties", Json::object()}};
  tool["function"]["strict"] = given["strict"].flag(false);
  add_tool(given["name"], std::move(tool));
}

void Conversation::choose_tools(const Field& field, ToolChoice choice, const Field& only, bool parallel) {
  if (choice == ToolChoice::required && tool_names_.empty()) field.refuse("demands a call, but there are no tools");
  if (only && !tool_names_.contains(only.text())) only.expected("the name of one of the tools");
  rules_.choice = choice;
  rules_.only_tool = only.text("");
  rules_.parallel = parallel;
}

void Conversation::read_tool_choice() {
  const Field field = body_["tool_choice"];
  const bool parallel = body_["parallel_tool_calls"].flag(true);
  if (field.json().is_object()) {
    field["type"].word({"function", "custom"}, "function");
    const Field name = field["function"] ? field["function"]["name"] : field["name"];
    if (!name) name.expected("the name of one of the tools");
    choose_tools(field, ToolChoice::required, name, parallel);
    return;
  }
  const std::string_view word = field.word({"auto", "none", "required"}, "auto");
  const ToolChoice choice = word == "auto"   ? ToolChoice::automatic
                            : word == "none" ? ToolChoice::none
                                             : ToolChoice::required;
  choose_tools(field, choice, Field::absent(), parallel);
}

Prompt Conversation::prompt() const {
  reject_unreadable_input();
  try {
    return template_.prompt(chat, [&](size_t bytes) { check_bytes(model_, bytes, source_); });
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    throw refusal_of(error, source_, source_);
  }
}

Response Conversation::count_tokens() const {
  return {.body = to_text({{"object", "response.input_tokens"}, {"input_tokens", prompt().tokens.size()}})};
}

Order Conversation::order() && {
  Order order{.options = read_options(model_, body_)};
  ContentFormat content = read_content_format(body_);
  Prompt rendered = prompt();
  check_length(model_, rendered.tokens, source_);
  if (model_.engine->placement().cache.checkpoints > 0) {
    order.options.checkpoints = template_.boundaries(chat, rendered);
  }

  const ReplyFormat& format = template_.reply_format();
  rules_.tools = std::move(chat.tools);
  rules_.schema = std::move(content.schema);
  rules_.gbnf = std::move(content.gbnf);
  // `reasoning_format: none` follows llama-server: the content starts with the reasoning tag that the prompt opened,
  // except that a schema's content is bare JSON.
  const bool has_think_tags = format.reasoning_syntax() == &think_tags || format.reasoning_syntax() == &think_brackets;
  if (!rules_.extracts_reasoning && rules_.schema && has_think_tags)
    rules_.extracts_reasoning = rules_.discards_reasoning = true;
  if (!rules_.extracts_reasoning && !rendered.continues_answer) rules_.content_prefix = rendered.opening;
  rules_.opening = std::move(rendered.opening);
  order.options.shown = format.markers();
  order.grammar_field = content.field.empty() ? "tools" : content.field;
  try {
    const std::string gbnf = format.grammar(rules_);
    if (!gbnf.empty()) order.options.grammar = model_.grammar(gbnf, format.markers(), order.options.cache_namespace);
  } catch (const Error& error) {
    throw refusal_of(error, source_, order.grammar_field);
  }
  order.prompts.push_back(std::move(rendered.tokens));
  order.rules = std::move(rules_);
  return order;
}

std::vector<Field> list_result_blocks(const Field& content) {
  return content.json().is_string() || content.json().is_object() ? std::vector{content} : content.items();
}

void append_reasoning(Json& message, std::string_view text) {
  if (text.empty()) return;
  Json& reasoning = message["reasoning_content"];
  if (!reasoning.is_string()) reasoning = "";
  append_text(reasoning.get_ref<std::string&>(), text);
}

Json text_part(std::string_view text) {
  return {{"type", "text"}, {"text", text}};
}

Json describe_call(std::string_view id, std::string_view name, std::string_view arguments) {
  return {{"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}};
}

Json tool_message(std::string_view call_id, Json content) {
  Json message = {{"role", "tool"}, {"tool_call_id", call_id}};
  message["content"] = std::move(content);
  return message;
}

}  // namespace ochre::server
