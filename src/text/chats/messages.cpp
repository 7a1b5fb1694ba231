// Reads the messages of an OpenAI chat completion.
#include <format>

#include "base/error.h"
#include "text/chats/turns.h"
#include "text/exact_json.h"

namespace ochre {
namespace {

using Json = nlohmann::ordered_json;

// `path` names `object` in errors, here and below.
std::string read_string(const Json& object, std::string_view key, const std::string& path) {
  const Json& value = member_of(object, key);
  if (!value.is_null() && !value.is_string()) throw Error("{}.{}: must be a string", path, key);
  return value.is_null() ? "" : value.get<std::string>();
}

std::string read_content(const Json& message, const std::string& path) {
  const Json& content = member_of(message, "content");
  if (content.is_null()) return {};
  if (content.is_string()) return content.get<std::string>();
  if (!content.is_array()) throw Error("{}.content: must be a string, a list of text parts, or null", path);
  std::string text;
  for (size_t i = 0; i < content.size(); ++i) {
    const Json& part = member_of(content[i], member_of(content[i], "type") == "refusal" ? "refusal" : "text");
    if (!part.is_string()) {
      throw Error(R"({}.content[{}]: only text is supported, as {{"type": "text", "text": "..."}})", path, i);
    }
    append_text(text, part.get_ref<const std::string&>(), "\n");
  }
  return text;
}

// A model once wrote these, and the client sends them back for ever. What is not an object is wrapped in one.
Json read_arguments(const Json& given) {
  if (given.is_object()) return given;
  if (given.is_null()) return Json::object();
  if (given.is_string()) {
    const auto& text = given.get_ref<const std::string&>();
    if (trim_start(text).empty()) return Json::object();
    const Json parsed = try_parse_exact_json(text, {.max_depth = 64, .max_members = 1024});
    if (!parsed.is_discarded()) return read_arguments(parsed);
  }
  return {{"arguments", given}};
}

// `function` has `name`, and either `arguments` or the `input` of a custom tool.
PastCall read_past_call(std::string id, const Json& function, const std::string& path) {
  const Json &name = member_of(function, "name"), &input = member_of(function, "input");
  if (!name.is_string()) throw Error("{}.name: must be a string", path);
  return {std::move(id), name.get<std::string>(),
          input.is_null() ? read_arguments(member_of(function, "arguments")) : Json{{"input", input}}};
}

void read_assistant_fields(const Json& message, const std::string& path, Turn& turn) {
  append_text(turn.content, read_string(message, "refusal", path), "\n");
  turn.reasoning = read_string(message, "reasoning_content", path);
  for (const std::string_view key : {"reasoning", "thinking"}) {
    const Json& alias = member_of(message, key);
    if (turn.reasoning.empty() && alias.is_string()) turn.reasoning = alias.get<std::string>();
  }
  const Json& calls = member_of(message, "tool_calls");
  if (!calls.is_null() && !calls.is_array()) throw Error("{}.tool_calls: must be a list", path);
  for (const Json& call : calls) {
    const std::string call_path = std::format("{}.tool_calls[{}]", path, turn.calls.size());
    const std::string key = member_of(call, "type") == "custom" ? "custom" : "function";
    turn.calls.push_back(
        read_past_call(read_string(call, "id", call_path), member_of(call, key), std::format("{}.{}", call_path, key)));
  }
  // Some clients repeat the first of `tool_calls` in the legacy field.
  if (const Json& function = member_of(message, "function_call"); !function.empty()) {
    PastCall call = read_past_call("", function, path + ".function_call");
    const bool is_repeated =
        !turn.calls.empty() && turn.calls[0].name == call.name && turn.calls[0].arguments == call.arguments;
    if (!is_repeated) turn.calls.push_back(std::move(call));
  }
}

Turn read_turn(const Json& message, const std::string& path) {
  if (!message.is_object()) throw Error("{}: must be an object with a role and a content", path);
  Turn turn(read_string(message, "role", path), read_content(message, path));
  if (turn.role == "function" || turn.role == "ipython") turn.role = "tool";
  if (!turn.instructs() && turn.role != "user" && turn.role != "assistant" && turn.role != "tool") {
    throw Error("{}.role: must be system, developer, user, assistant or tool", path);
  }
  turn.name = read_string(message, "name", path);
  if (turn.role == "assistant") {
    read_assistant_fields(message, path, turn);
    return turn;
  }
  if (!message.contains("content")) throw Error("{}.content: is missing", path);
  for (const std::string_view key : {"tool_calls", "function_call"}) {
    if (!member_of(message, key).empty()) throw Error("{}.{}: is valid only with the role assistant", path, key);
  }
  if (turn.role == "tool") {
    turn.call_id = read_string(message, "tool_call_id", path);
    // No template has a field for a failed call.
    if (member_of(message, "is_error") == true) turn.content.insert(0, turn.content.empty() ? "Error" : "Error: ");
  }
  return turn;
}

}  // namespace

std::vector<Turn> read_turns(const Json& messages) {
  if (!messages.is_array() || messages.empty()) throw Error("messages: must be a list of at least one message");
  std::vector<Turn> turns;
  for (const Json& message : messages) turns.push_back(read_turn(message, std::format("messages[{}]", turns.size())));
  return turns;
}

}  // namespace ochre
