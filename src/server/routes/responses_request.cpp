#include "server/routes/responses_request.h"

#include <format>
#include <utility>
#include <vector>

#include "server/routes/content.h"
#include "server/routes/limits.h"

namespace ochre::server {
namespace {

std::string qualify_name(std::string_view space, std::string_view name) {
  return std::format("{}{}{}", space, space.empty() || space.ends_with('_') ? "" : "__", name);
}

// Codex offers these of OpenAI's built-in tools unasked, so they cannot be refused.
bool is_ignored_tool(const Field& tool) {
  const std::string type = tool["type"].text();
  return type.starts_with("web_search") || type == "image_generation" || type == "tool_search";
}

class ResponseToolReader {
 public:
  ResponseToolReader(Conversation& conversation, ResponseTools& tools) : conversation_(conversation), tools_(tools) {}

  // `skips_known`: a tool that has been added already is no error, since a search may return it again.
  void add_list(const Field& list, bool skips_known) {
    skips_known_ = skips_known;
    for (const Field& tool : list.items(max_tool_count)) {
      if (tool["type"].text() != "namespace") {
        add_tool(tool, "", "");
        continue;
      }
      std::string_view introduction = tool["description"].text("");
      for (const Field& member : tool["tools"].items(max_tool_count)) {
        add_tool(member, tool["name"].text(), std::exchange(introduction, {}));
      }
    }
  }

 private:
  // `introduction` is the namespace's description, which its first tool carries.
  void add_tool(const Field& tool, std::string_view space, std::string_view introduction) {
    if (is_ignored_tool(tool)) return;
    const std::string type = tool["type"].text();
    if (type != "function" && type != "custom") {
      tool["type"].refuse("OpenAI's built-in tools are not supported; describe the tool as a function");
    }
    const std::string name = tool["name"].text();
    const std::string qualified_name = qualify_name(space, name);
    if (skips_known_ && tools_.contains(qualified_name)) return;
    std::string description =
        std::format("{}{}{}", introduction, introduction.empty() ? "" : "\n", tool["description"].text(""));
    if (const Field schema = tool["output_schema"])
      description += "\nThe output follows this schema: " + to_text(schema.object());
    if (type == "function") {
      conversation_.add_function(tool, qualified_name, description, tool["parameters"]);
    } else {
      if (const Field format = tool["format"]; format && format["type"].word({"text", "grammar"}) == "grammar") {
        format["syntax"].word({"lark", "regex"});
        description += "\nThe input follows this grammar:\n" + format["definition"].text();
      }
      const Json one_string = {
          {"type", "object"}, {"properties", {{"input", {{"type", "string"}}}}}, {"required", {"input"}}};
      conversation_.add_function(tool, qualified_name, description, Field(one_string));
    }
    tools_[qualified_name] = {name, std::string(space), type == "custom"};
  }

  Conversation& conversation_;
  ResponseTools& tools_;
  bool skips_known_ = false;
};

// Reasoning, text and calls are items of their own, but one turn to a template.
Json& get_assistant_message(Json& messages) {
  if (messages.empty() || messages.back()["role"] != "assistant") {
    messages.push_back({{"role", "assistant"}, {"content", Json::array()}});
  }
  return messages.back();
}

void add_item_content(std::string_view role, std::span<const Field> blocks, Conversation& conversation) {
  Json parts = conversation.read_blocks(role, blocks);
  Json& messages = conversation.chat.messages;
  if (role != "assistant") messages.push_back({{"role", role}, {"content", Json::array()}});
  Json& content = (role == "assistant" ? get_assistant_message(messages) : messages.back())["content"];
  for (Json& part : parts) content.push_back(std::move(part));
}

// A call of a built-in tool that the client ran, such as `shell_call`, becomes a call of a function `shell`.
Json convert_call_item(const Field& item, std::string_view type) {
  const std::string call_id = item["call_id"].text();
  if (type == "function_call" || type == "custom_tool_call") {
    const std::string arguments =
        type == "function_call" ? item["arguments"].text() : to_text({{"input", item["input"].text()}});
    return describe_call(call_id, qualify_name(item["namespace"].text(""), item["name"].text()), arguments);
  }
  const Field arguments = item.any_of({"action", "actions", "operation", "arguments", "code"});
  return describe_call(call_id, type.substr(0, type.rfind("_call")), to_text(arguments.json()));
}

void add_input_item(const Field& item, bool is_last, Conversation& conversation) {
  Json& messages = conversation.chat.messages;
  const std::string_view type = item["type"].text(item["role"] || !item["id"] ? "message" : "item_reference");
  if (type == "message") {
    const Field content = item["content"];
    if (!content.json().is_string() && !content.json().is_array()) content.expected("a string or a list of parts");
    add_item_content(item["role"].word({"user", "assistant", "system", "developer"}), list_result_blocks(content),
                     conversation);
  } else if (type == "reasoning") {
    for (const Field& part : item[item["content"].blank() ? "summary" : "content"].items()) {
      append_reasoning(get_assistant_message(messages), part["text"].text());
    }
  } else if (type == "configuration_update") {
    conversation.set_effort(item["reasoning"]["effort"]);
    for (const Field& field : {item["text"], item["tools"], item["reasoning"]["experimental"]}) {
      if (field) field.refuse("is not supported; use the request's own field");
    }
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    messages.push_back(
        tool_message(item["call_id"].text(""), conversation.read_blocks("tool", list_result_blocks(item["output"]))));
  } else if (type.ends_with("_output")) {
    Json result = tool_message(item["call_id"].text(""), convert_block(item).text);
    result["is_error"] = item["status"].json() == "failed";
    messages.push_back(std::move(result));
  } else if (item["call_id"] || type == "function_call" || type == "custom_tool_call") {
    get_assistant_message(messages)["tool_calls"].push_back(convert_call_item(item, type));
  } else if (type == "item_reference") {
    item["type"].refuse("item_reference is not supported, since nothing is stored; send the item itself");
  } else if (type == "compaction_trigger" && is_last) {
    item["type"].refuse("compaction_trigger is not supported; ask the model for a summary");
  } else if (type != "additional_tools") {
    // A final assistant message would be continued.
    add_item_content(type.ends_with("_call") && !is_last ? "assistant" : "system", {&item, 1}, conversation);
  }
}

Json describe_tool_choice(const Field& choice) {
  if (!choice.json().is_object()) return choice.text("auto");
  return {{"type", choice["type"].text("function")},
          {"name", (choice["function"] ? choice["function"] : choice)["name"].text()}};
}

Json describe_offered_tools(const Field& list) {
  Json tools = Json::array();
  for (const Field& tool : list.items()) {
    if (is_ignored_tool(tool)) continue;
    tools.push_back(tool.json());
    if (tool["type"].text() != "namespace") continue;
    tools.back()["description"] = tool["description"].text("");
    tools.back()["tools"] = describe_offered_tools(tool["tools"]);
  }
  return tools;
}

Json describe_text_settings(const Field& text) {
  const Field format = text["format"];
  Json settings;
  settings["format"] = {{"type", format["type"].text("text")}};
  if (settings["format"]["type"] == "json_schema") {
    const Field wrapper = format["json_schema"] ? format["json_schema"] : format;
    settings["format"]["name"] = wrapper["name"].text("response");
    settings["format"]["schema"] = wrapper["schema"].json().is_object() ? wrapper["schema"].json() : Json::object();
    if (wrapper["description"]) settings["format"]["description"] = wrapper["description"].text();
    if (wrapper["strict"]) settings["format"]["strict"] = wrapper["strict"].flag(false);
  }
  if (text["verbosity"]) settings["verbosity"] = text["verbosity"].word({"low", "medium", "high"});
  return settings;
}

}  // namespace

Conversation read_response_request(const ServedModel& model, const Field& body, ResponseTools& tools) {
  for (const char* key : {"previous_response_id", "conversation", "prompt", "background", "context_management"}) {
    if (!body[key].blank()) {
      body[key].refuse("is not supported, since nothing is stored; send the whole conversation in input");
    }
  }
  Conversation conversation(model, body, "input");
  ResponseToolReader tool_reader(conversation, tools);
  tool_reader.add_list(body["tools"], false);
  if (const std::string_view instructions = body["instructions"].text(""); !instructions.empty()) {
    conversation.chat.messages.push_back({{"role", "system"}, {"content", instructions}});
  }
  const Field input = body["input"];
  if (input.json().is_string()) {
    conversation.chat.messages.push_back({{"role", "user"}, {"content", input.text()}});
  } else {
    if (!input.json().is_array() || input.blank()) input.expected("a string or a list with at least one item");
    const std::vector<Field> items = input.items(max_message_count);
    for (const Field& item : items) {
      add_input_item(item, &item == &items.back(), conversation);
      const std::string_view type = item["type"].text("");
      if (type == "additional_tools" || type == "tool_search_output") tool_reader.add_list(item["tools"], true);
    }
  }
  if (body["reasoning"]["context"].json() == "current_turn") conversation.clear_past_reasoning(0);
  conversation.read_tool_choice();
  return conversation;
}

Json describe_response_settings(const Field& body) {
  Json settings = {{"parallel_tool_calls", body["parallel_tool_calls"].flag(true)},
                   {"tool_choice", describe_tool_choice(body["tool_choice"])},
                   {"tools", describe_offered_tools(body["tools"])}};
  for (const char* key : {"temperature", "top_p", "instructions", "max_output_tokens", "metadata", "reasoning"}) {
    if (const Field field = body[key]) settings[key] = field.json();
  }
  if (const Field metadata = body["metadata"]) {
    for (const auto& [key, value] : metadata.object().get_ref<const Json::object_t&>()) {
      if (!value.is_string()) metadata[key].expected("a string");
    }
  }
  for (const char* key : {"summary", "generate_summary"}) {
    if (const Field summary = body["reasoning"][key]; summary.json() == "none") {
      settings["reasoning"].erase(key);
    } else {
      summary.word({"auto", "concise", "detailed"}, "auto");
    }
  }
  if (body["reasoning"]["effort"].json() == "off") settings["reasoning"]["effort"] = "none";
  if (const Field text = body["text"]) settings["text"] = describe_text_settings(text);
  return settings;
}

}  // namespace ochre::server
