#include <map>
#include <memory>
#include <set>
#include <utility>

#include "server/routes/conversation.h"
#include "server/routes/limits.h"
#include "server/routes/options.h"
#include "server/routes/order.h"
#include "server/routes/routes.h"

namespace ochre::server {
namespace {

// With `thinking.display` omitted, a block's signature carries its reasoning, so that the client can send it back.
constexpr std::string_view signature_prefix = "ochre1:";

// A string, or a list of text blocks.
Json read_system_text(const Field& content) {
  if (!content || content.json().is_string()) return content.text("");
  Json parts = Json::array();
  for (const Field& block : content.items()) {
    block["type"].word({"text"});
    parts.push_back(text_part(block["text"].text()));
  }
  return parts;
}

// Claude Code puts a line for Anthropic's billing first. It changes with each request, and so would defeat the cache.
Json read_system(const Field& system) {
  Json content = read_system_text(system);
  if (content.empty()) return content;
  auto& first = (content.is_string() ? content : content[0]["text"]).get_ref<std::string&>();
  if (!first.starts_with("x-anthropic-billing-header:")) return content;
  const size_t end = first.find('\n');
  first.erase(0, end == std::string::npos ? end : end + 1);
  if (first.empty() && content.is_array()) content.erase(0);
  return content;
}

// The effect of the `tool_addition` and `tool_removal` blocks, by tool name.
struct ToolChanges {
  std::map<std::string, Field, std::less<>> definitions;
  std::set<std::string, std::less<>> removed_names;

  // Returns false if `block` is of another type.
  bool apply_block(const Field& block) {
    const std::string_view type = block["type"].text("");
    if (type != "tool_addition" && type != "tool_removal") return false;
    const Field definition = block["tool"]["definition"];
    const std::string name((definition ? definition : block["tool"])["name"].text(""));
    if (definition) definitions.insert_or_assign(name, definition);
    removed_names.erase(name);
    if (type == "tool_removal") removed_names.insert(name);
    return true;
  }
};

void add_assistant_turn(const Field& content, Conversation& conversation, ToolChanges& tool_changes) {
  Json message = {{"role", "assistant"}};
  std::vector<Field> other_blocks;
  for (const Field& block : content.items()) {
    const std::string_view type = block["type"].text();
    for (const Field& change : block["tool_changes"].items()) tool_changes.apply_block(change);
    if (type == "thinking") {
      const std::string_view signature = block["signature"].text("");
      append_reasoning(message, signature.starts_with(signature_prefix) ? signature.substr(signature_prefix.size())
                                                                        : block["thinking"].text(""));
    } else if (type == "tool_use") {
      const std::string arguments = block["input"] ? to_text(block["input"].json()) : "{}";
      message["tool_calls"].push_back(describe_call(block["id"].text(), block["name"].text(), arguments));
    } else if (type != "redacted_thinking") {
      other_blocks.push_back(block);
    }
  }
  message["content"] = conversation.read_blocks("assistant", other_blocks);
  conversation.chat.messages.push_back(std::move(message));
}

// Results come first, since templates expect them straight after the calls.
void add_user_turn(std::string_view role, const Field& content, Conversation& conversation, ToolChanges& tool_changes) {
  Json& messages = conversation.chat.messages;
  std::vector<Field> other_blocks;
  for (const Field& block : content.items()) {
    if (block["type"].text() == "tool_result") {
      Json result = tool_message(block["tool_use_id"].text(),
                                 conversation.read_blocks("tool", list_result_blocks(block["content"])));
      result["is_error"] = block["is_error"].flag(false) || block["status"].json() == "failed";
      messages.push_back(std::move(result));
    } else if (!tool_changes.apply_block(block)) {
      other_blocks.push_back(block);
    }
  }
  if (other_blocks.empty() && !content.blank()) return;
  messages.push_back({{"role", role}, {"content", conversation.read_blocks(role, other_blocks)}});
}

ToolChanges read_messages(const Field& field, Conversation& conversation) {
  const std::vector<Field> turns = field.items(max_message_count);
  if (turns.empty()) field.expected("a list with at least one message");
  size_t last_user_index = 0;
  for (size_t index = 0; index < turns.size(); ++index) {
    if (turns[index]["role"].word({"user", "assistant", "system"}) == "user") last_user_index = index;
  }
  ToolChanges tool_changes;
  for (size_t index = 0; index < turns.size(); ++index) {
    const Field& turn = turns[index];
    const std::string_view role = turn["role"].text();
    const Field content = turn["content"];
    conversation.set_effort(turn["output_config"]["effort"]);
    const bool expires = turn["clear_at"].word({"never", "next_user_message"}, "never") != "never";
    if (role == "system" && (!content || (expires && index < last_user_index))) continue;
    if (content.json().is_string()) {
      conversation.chat.messages.push_back({{"role", role}, {"content", content.text()}});
    } else if (!content.json().is_array()) {
      content.expected("a string or a list of blocks");
    } else if (role == "assistant") {
      add_assistant_turn(content, conversation, tool_changes);
    } else {
      add_user_turn(role, content, conversation, tool_changes);
    }
  }
  return tool_changes;
}

void apply_context_edits(const Field& edits, Conversation& conversation) {
  constexpr size_t max_edit_count = 16;
  for (const Field& edit : edits.items(max_edit_count)) {
    if (!edit["type"].text().starts_with("clear_thinking")) {
      edit["type"].refuse("is not supported; edit the conversation in the client");
    }
    const Field keep = edit["keep"];
    if (keep.json() == "all" || keep["type"].json() == "all") continue;
    const int turn_count = keep ? keep["value"].integer(1) : 1;
    const Json& messages = conversation.chat.messages;
    const bool has_current_turn = !messages.empty() && messages.back()["role"] != "user";
    conversation.clear_past_reasoning(turn_count - (has_current_turn ? 1 : 0));
  }
}

void add_anthropic_tool(const Field& tool, Conversation& conversation) {
  if (tool["type"].text("custom") != "custom") {
    tool["type"].refuse("Anthropic's built-in tools are not supported; describe the tool with an input_schema");
  }
  std::string description(tool["description"].text(""));
  for (const Field& example : tool["input_examples"].items())
    description += "\nExample input: " + to_text(example.json());
  conversation.add_function(tool, tool["name"].text(), description, tool["input_schema"]);
}

Conversation read_conversation(const ServedModel& model, const Field& body) {
  for (const Field& field :
       {body["mcp_servers"], body["container"], body["thread"], body["output_config"]["task_budget"]}) {
    if (!field.blank()) field.refuse("is not supported; leave it out");
  }
  Conversation conversation(model, body);
  if (Json system = read_system(body["system"]); !Field(system).blank()) {
    conversation.chat.messages.push_back({{"role", "system"}, {"content", std::move(system)}});
  }
  const ToolChanges tool_changes = read_messages(body["messages"], conversation);
  apply_context_edits(body["context_management"]["edits"], conversation);

  for (const Field& tool : body["tools"].items(max_tool_count)) {
    const std::string_view name = tool["name"].text("");
    if (!tool_changes.removed_names.contains(name) && !tool_changes.definitions.contains(name))
      add_anthropic_tool(tool, conversation);
  }
  for (const auto& [name, tool] : tool_changes.definitions) {
    if (!tool_changes.removed_names.contains(name)) add_anthropic_tool(tool, conversation);
  }
  const Field choice = body["tool_choice"];
  const std::string_view type = choice["type"].word({"auto", "any", "tool", "none"}, "auto");
  if (type == "tool" && !choice["name"]) choice["name"].expected("the name of one of the tools");
  conversation.choose_tools(choice,
                            type == "auto"   ? ToolChoice::automatic
                            : type == "none" ? ToolChoice::none
                                             : ToolChoice::required,
                            type == "tool" ? choice["name"] : Field::absent(),
                            !choice["disable_parallel_tool_use"].flag(false));

  return conversation;
}

Json describe_usage(const Answer& answer, int generated) {
  const int cached = answer.progress.cached_tokens;
  return {{"input_tokens", answer.prompt_length - cached},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", cached},
          {"output_tokens", generated}};
}

Json describe_stop(const Answer& answer) {
  const Stop stop = answer.progress.stop;
  const auto reason = [&]() -> Json {
    if (!answer.done) return nullptr;
    // Clients take a `tool_use` block for truncated only with one of these reasons.
    if (answer.is_incomplete()) return stop == Stop::context_full ? "model_context_window_exceeded" : "max_tokens";
    return stop == Stop::stop_string ? "stop_sequence" : answer.calls > 0 ? "tool_use" : "end_turn";
  };
  const bool met_string = reason() == "stop_sequence";
  return {{"stop_reason", reason()}, {"stop_sequence", met_string ? Json(answer.progress.stop_string) : Json()}};
}

Json describe_block(const Part& part, bool omits_thinking) {
  if (part.kind == Part::Kind::content) return text_part(part.text);
  if (part.kind == Part::Kind::reasoning) {
    const std::string signature = omits_thinking && !part.text.empty() ? std::string(signature_prefix) + part.text : "";
    return {{"type", "thinking"}, {"thinking", omits_thinking ? "" : part.text}, {"signature", signature}};
  }
  // Never the model's own id, which may recur in a conversation.
  return {{"type", "tool_use"}, {"id", "toolu_" + part.id}, {"name", part.name}, {"input", parse_arguments(part.text)}};
}

class MessageWriter : public Writer {
 public:
  MessageWriter(std::string model, bool omits_thinking) : model_(std::move(model)), omits_thinking_(omits_thinking) {}

  std::string whole(std::span<const Answer> answers) override { return to_text(message(answers[0])); }

  void begin(const Answer& answer) override { named_event({{"type", "message_start"}, {"message", message(answer)}}); }

  void open(const Answer& answer, const Part& part) override {
    block_event("content_block_start", answer, "content_block", describe_block(part, omits_thinking_));
  }

  void grow(const Answer& answer, const Part& part, std::string_view text) override {
    if (part.kind == Part::Kind::content) delta(answer, "text_delta", "text", text);
    if (part.kind == Part::Kind::reasoning && !omits_thinking_) delta(answer, "thinking_delta", "thinking", text);
    if (part.kind == Part::Kind::call) delta(answer, "input_json_delta", "partial_json", text);
  }

  void close(const Answer& answer, const Part& part) override {
    if (part.kind == Part::Kind::reasoning) {
      delta(answer, "signature_delta", "signature",
            describe_block(part, omits_thinking_)["signature"].get<std::string>());
    }
    named_event({{"type", "content_block_stop"}, {"index", answer.parts.size() - 1}});
  }

  void finish(const Answer& answer) override {
    named_event({{"type", "message_delta"},
                 {"delta", describe_stop(answer)},
                 {"usage", describe_usage(answer, answer.progress.generated_tokens)}});
    named_event({{"type", "message_stop"}});
  }

  void ping() override { named_event({{"type", "ping"}}); }
  void fail(const Refusal& refusal) override { named_event(error_body(refusal, Dialect::anthropic)); }

 private:
  Json message(const Answer& answer) const {
    Json all = {{"id", "msg_" + random_id()}, {"type", "message"}, {"role", "assistant"}, {"model", model_}};
    all["content"] = Json::array();
    for (const Part& part : answer.parts) all["content"].push_back(describe_block(part, omits_thinking_));
    all.update(describe_stop(answer));
    all["usage"] = describe_usage(answer, answer.done ? answer.progress.generated_tokens : 0);
    return all;
  }

  void block_event(const char* type, const Answer& answer, const char* key, Json value) {
    Json data;
    data["type"] = type;
    data["index"] = answer.parts.size() - 1;
    data[key] = std::move(value);
    named_event(data);
  }

  void delta(const Answer& answer, const char* type, const char* key, std::string_view text) {
    block_event("content_block_delta", answer, "delta", {{"type", type}, {key, text}});
  }

  std::string model_;
  bool omits_thinking_;
};

}  // namespace

Response messages(const std::shared_ptr<const ServedModel>& model, const Request& request) {
  const Field body(request.body);
  if (const Field compaction = body["compaction"]) compaction.refuse("is not supported; ask the model for a summary");
  body["resumption"]["type"].word({"disabled"}, "disabled");
  require_single_choice(body);
  Order order = read_conversation(*model, body).order();
  if (order.options.alternatives >= 0) {
    body.any_of({"logprobs", "n_probs", "top_logprobs"})
        .refuse("is not supported on this route; use a chat completion");
  }
  auto writer = std::make_unique<MessageWriter>(model->name, body["thinking"]["display"].json() == "omitted");
  return fulfil(model, request, std::move(order), std::move(writer));
}

Response count_message_tokens(const std::shared_ptr<const ServedModel>& model, const Request& request) {
  const Prompt prompt = read_conversation(*model, Field(request.body)).prompt();
  return {.body = to_text({{"input_tokens", prompt.tokens.size()}})};
}

}  // namespace ochre::server
