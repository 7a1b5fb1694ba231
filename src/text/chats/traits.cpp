#include "text/chats/traits.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "text/chats/turns.h"
#include "text/replies/reply.h"

namespace ochre {
namespace {

using Json = nlohmann::ordered_json;
using Rendered = std::optional<std::string>;  // nothing if the template failed

// Texts that no template holds by itself.
constexpr const char *orders = "Qx1", *question = "Qx2", *answer = "Qx3", *late_orders = "Qx4", *next_question = "Qx5",
                     *thought = "Qx6", *tool_result = "Qx7", *first_value = "Qx8", *second_value = "Qx9",
                     *tool_name = "qx_tool";

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool shows_in_order(const Rendered& text, std::initializer_list<std::string_view> parts) {
  if (!text) return false;
  size_t at = 0;
  for (const std::string_view part : parts) at = text->find(part, at);
  return at != std::string::npos;
}

// A question, calls with these values, and their results.
std::vector<Turn> exchange(std::initializer_list<const char*> values, std::string_view id_prefix = "call0000") {
  std::vector<Turn> turns = {Turn("user", question), Turn("assistant", "")};
  for (const char* value : values) {
    const std::string id = std::format("{}{}", id_prefix, turns.size());
    turns[1].calls.push_back({id, tool_name, {{"key", value}}});
    Turn& reply = turns.emplace_back(Turn("tool", tool_result));
    reply.name = tool_name;
    reply.call_id = id;
  }
  return turns;
}

class Prober {
 public:
  Prober(const TemplateRenderer& render, const Tokenizer& tokenizer) : render_(render), tokenizer_(tokenizer) {}

  TemplateTraits run(std::string_view source) {
    traits_.developer = has(source, harmony::channel);
    traits_.reasoning_syntax = has(source, harmony::channel) && has(source, harmony::message)  ? &channels
                               : has(source, thought_channel.close)                            ? &thought_channel
                               : has(source, think_brackets.close)                             ? &think_brackets
                               : has(source, think_tags.open) || has(source, think_tags.close) ? &think_tags
                                                                                               : nullptr;
    probe_content();
    probe_roles();
    probe_calls();
    probe_reasoning();
    return traits_;
  }

 private:
  // Messages are written as the traits so far ask.
  Rendered text(const std::vector<Turn>& turns, const Json& tools = {}, bool add_generation_prompt = true) const {
    try {
      return render_(write_turns(turns, traits_), tools, add_generation_prompt);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  void probe_content() {
    const bool takes_string = shows_in_order(text({Turn("user", question)}), {question});
    traits_.string_content = false;
    const Rendered parts = text({Turn("user", question)});
    traits_.content_parts =
        shows_in_order(parts, {question}) && !shows_in_order(parts, {"'text'"}) && !shows_in_order(parts, {"\"text\""});
    traits_.string_content = takes_string || !traits_.content_parts;
  }

  void probe_roles() {
    const Turn system = Turn("system", orders), user = Turn("user", question), assistant = Turn("assistant", answer),
               next_user = Turn("user", next_question);
    traits_.system = shows_in_order(text({system, user}), {orders});
    traits_.lasting_system = shows_in_order(text({system, user, assistant}), {orders});
    const bool works = text({user}).has_value();
    traits_.alternates = works && !text({user, next_user});
    const Rendered late = text({system, user, assistant, Turn("system", late_orders), next_user});
    traits_.late_system = !traits_.alternates && shows_in_order(late, {orders, answer, late_orders});
    traits_.needs_question = works && !text({traits_.system ? system : assistant});
  }

  void probe_calls() {
    traits_.tools = shows_in_order(text({Turn("user", question)}, tools_), {tool_name});
    for (const bool objects : {true, false}) {
      traits_.object_arguments = objects;
      const Rendered shown = probe_null_content();
      if (!shown) continue;
      traits_.calls = true;
      if (shows_in_order(shown, {first_value, tool_result})) traits_.call_syntax = recognise(*shown);
      if (traits_.call_syntax != nullptr) break;
    }
    if (traits_.call_syntax == nullptr) traits_.object_arguments = true;
    if (!traits_.calls) return;
    traits_.parallel_calls =
        shows_in_order(text(exchange({first_value, second_value}), tools_), {first_value, second_value});
    traits_.short_ids = !text(exchange({first_value}, "call_with_a_long_id"), tools_);
    std::vector<Turn> with_text = exchange({first_value});
    with_text[1].content = answer;
    traits_.text_hides_calls = !shows_in_order(text(with_text, tools_), {first_value});
  }

  // The shorter text that shows a call: beside an empty content, or beside a null one.
  Rendered probe_null_content() {
    const auto shown = [&](bool null) {
      traits_.null_content = null;
      const Rendered whole = text(exchange({first_value}), tools_);
      return shows_in_order(whole, {first_value}) ? whole : std::nullopt;
    };
    const Rendered with_empty = shown(false), with_null = shown(true);
    traits_.null_content = with_null && (!with_empty || with_null->size() < with_empty->size());
    return traits_.null_content ? with_null : with_empty;
  }

  // The syntax whose parser reads back the call that the template wrote.
  const CallSyntax* recognise(std::string_view shown) const {
    if (traits_.reasoning_syntax == &channels) return &addressed_calls;
    const Rendered prompt = text({Turn("user", question)}, tools_);
    ReplyRules rules;
    rules.tools = tools_;
    for (const CallSyntax& syntax : call_syntaxes) {
      size_t start = prompt && shown.starts_with(*prompt) ? prompt->size() : std::string::npos;
      if (!syntax.trigger.empty()) start = shown.rfind(syntax.trigger, shown.find(first_value));
      if (start == std::string::npos || syntax.layout == CallLayout::addressed) continue;
      ReplyParser parser(ReplyFormat(&syntax, nullptr, tokenizer_), rules);
      parser.push(shown.substr(start));
      parser.finish();
      const std::vector<ToolCall>& calls = parser.reply().calls;
      if (calls.empty() || calls[0].name != tool_name) continue;
      if (!syntax.id_open.empty() && syntax.writes_ids == calls[0].id.empty()) continue;
      if (Json::parse(calls[0].arguments, nullptr, false) == Json{{"key", first_value}}) return &syntax;
    }
    return nullptr;
  }

  void probe_reasoning() {
    std::vector<Turn> called = exchange({first_value}), answered = {Turn("user", question), Turn("assistant", answer)};
    called[1].reasoning = answered[1].reasoning = thought;
    for (const auto field :
         {ReasoningField::reasoning_content, ReasoningField::thinking, ReasoningField::content_part}) {
      if (field == ReasoningField::content_part && !traits_.content_parts) break;
      traits_.reasoning_field = field;
      if (shows_in_order(text(answered, {}, false), {thought})) return;
      if (traits_.calls && shows_in_order(text(called, tools_), {thought})) return;
    }
    traits_.reasoning_field = ReasoningField::none;
  }

  const TemplateRenderer& render_;
  const Tokenizer& tokenizer_;
  const Json tools_ = Json::parse(R"([{"type": "function", "function": {"name": "qx_tool", "description": "A tool",
      "parameters": {"type": "object", "properties": {"key": {"type": "string", "description": "A key"}},
                     "required": ["key"]}}}])");
  TemplateTraits traits_;
};

}  // namespace

std::string_view get_missing_generation_prompt(const TemplateTraits& traits, std::string_view prompt) {
  return traits.reasoning_syntax == &thought_channel && prompt.ends_with("<turn|>\n") ? "<|turn>model\n" : "";
}

TemplateTraits probe_template(std::string_view source, const TemplateRenderer& render, const Tokenizer& tokenizer) {
  return Prober(render, tokenizer).run(source);
}

}  // namespace ochre
