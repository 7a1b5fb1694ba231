#include "text/chats/turns.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "text/exact_json.h"

namespace ochre {
namespace {

using Json = nlohmann::ordered_json;
using Turns = std::vector<Turn>;

void append_content(Turn& target, const Turn& source, std::string_view separator = "\n\n") {
  append_text(target.content, source.content, separator);
  const size_t offset = target.content.size() - source.content.size();
  for (const auto& [begin, end] : source.structural_ranges)
    target.structural_ranges.emplace_back(offset + begin, offset + end);
}

// A message with a request's `text` between `prefix` and `suffix`, which are structural.
Turn enclose_text(std::string role, std::string_view prefix, std::string_view text, std::string_view suffix) {
  Turn turn(std::move(role), std::format("{}{}{}", prefix, text, suffix));
  turn.structural_ranges = {{0, prefix.size()}, {prefix.size() + text.size(), turn.content.size()}};
  return turn;
}

// Adapting

// Nine letters and digits that depend on the id alone, so that the prompt's start is the same in the next request.
std::string short_id(const std::string& id) {
  constexpr size_t length = 9;
  constexpr std::string_view digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  if (id.size() == length && id.find_first_not_of(digits) == std::string::npos) return id;
  std::string text;
  for (uint64_t hash = std::hash<std::string>{}(id); text.size() < length; hash /= digits.size()) {
    text += digits[hash % digits.size()];
  }
  return text;
}

// One result for each call, in their order: by id, or else the first that is left. The rest of `given` follows.
void add_results(std::span<const PastCall> calls, std::span<Turn> given, Turns& out) {
  std::multimap<std::string_view, size_t> unanswered;
  for (size_t i = 0; i < calls.size(); ++i) unanswered.emplace(calls[i].id, i);
  std::vector<Turn*> results(calls.size()), others;
  for (Turn& turn : given) {
    const auto call = unanswered.lower_bound(turn.call_id);
    if (turn.role == "tool" && call != unanswered.end() && call->first == turn.call_id) {
      results[call->second] = &turn;
      unanswered.erase(call);
    } else {
      others.push_back(&turn);
    }
  }
  auto spare = others.begin();
  for (size_t i = 0; i < calls.size(); ++i) {
    if (results[i] == nullptr) {
      spare = std::find_if(spare, others.end(), [](const Turn* turn) { return turn->role == "tool"; });
      if (spare != others.end()) results[i] = std::exchange(*spare++, nullptr);
    }
    Turn& result = out.emplace_back(Turn("tool", results[i] != nullptr ? std::move(results[i]->content) : ""));
    result.name = calls[i].name;
    result.call_id = calls[i].id;
  }
  for (Turn* turn : others) {
    if (turn != nullptr)
      out.push_back(turn->role == "tool" ? Turn("user", "A tool returned:\n" + turn->content) : std::move(*turn));
  }
}

// Afterwards, results stand only right after their calls. Those without a call have become the user's words.
Turns pair_results(Turns turns) {
  Turns out;
  for (auto turn = turns.begin(); turn != turns.end();) {
    const bool answers = turn->role == "assistant";
    const std::vector<PastCall> calls = turn->calls;
    if (answers) out.push_back(std::move(*turn++));
    const auto end = std::find_if(turn, turns.end(), [](const Turn& next) { return next.role == "assistant"; });
    if (turn != turns.end()) add_results(calls, {turn, end}, out);
    turn = end;
  }
  return out;
}

void name_calls(Turns& turns, bool short_ids) {
  size_t count = 0;
  for (size_t i = 0; i < turns.size(); ++i) {
    for (size_t j = 0; j < turns[i].calls.size(); ++j, ++count) {
      std::string& id = turns[i].calls[j].id;
      if (id.empty()) id = std::format("call{:05}", count);
      if (short_ids) id = short_id(id);
      if (i + 1 + j < turns.size()) turns[i + 1 + j].call_id = id;
    }
  }
}

Turns split_calls(Turns turns) {
  Turns out;
  for (size_t i = 0; i < turns.size();) {
    std::vector<PastCall> calls = std::exchange(turns[i].calls, {});
    out.push_back(std::move(turns[i++]));
    for (size_t j = 0; j < calls.size(); ++j) {
      if (j > 0) out.push_back(Turn("assistant", ""));
      out.back().calls = {std::move(calls[j])};
      if (i < turns.size()) out.push_back(std::move(turns[i++]));
    }
  }
  return out;
}

Turns separate_text_from_calls(Turns turns) {
  Turns out;
  for (Turn& turn : turns) {
    if (!turn.calls.empty() && !turn.content.empty()) {
      out.emplace_back(turn.role, std::exchange(turn.content, {})).structural_ranges =
          std::exchange(turn.structural_ranges, {});
    }
    out.push_back(std::move(turn));
  }
  return out;
}

Turn format_call(const CallSyntax& syntax, std::string_view name, std::string_view arguments) {
  const std::string call = syntax.layout == CallLayout::object
                               ? std::format(R"({{"name": "{}", "{}": {}}})", name, syntax.arguments_key, arguments)
                               : std::format("{}{}{}", name, syntax.name_close, arguments);
  return enclose_text("assistant", std::format("{}{}", syntax.trigger, syntax.first), call,
                      std::format("{}{}", syntax.close, syntax.last));
}

Turns calls_to_text(Turns turns) {
  Turns out;
  bool after_result = false;
  for (Turn& turn : turns) {
    for (const PastCall& call : std::exchange(turn.calls, {})) {
      append_content(turn, format_call(hermes_calls, call.name, dump_exact_json(call.arguments)), "\n");
    }
    const bool is_result = turn.role == "tool";
    if (is_result)
      turn = enclose_text("user", tool_response_open, std::format("\n{}\n", turn.content), tool_response_close);
    if (is_result && after_result) {
      append_content(out.back(), turn, "\n");
    } else {
      out.push_back(std::move(turn));
    }
    after_result = is_result;
  }
  return out;
}

void describe_tools(Turns& turns, std::span<const Tool> tools, const CallSyntax& syntax) {
  std::string definitions;
  for (const Json& tool : write_tools(tools)) definitions += dump_exact_json(tool) + "\n";
  const std::string usage =
      "</tools>\n\nTo call one, write its name and arguments in exactly this form:\n" + example_call(syntax);
  if (turns.empty() || !turns[0].instructs()) turns.insert(turns.begin(), Turn("system", ""));
  append_content(turns[0],
                 enclose_text("system", "# Tools\n\nYou can call these functions:\n<tools>\n", definitions, usage));
}

// Instructions that the template would refuse or drop become the user's words where they stand. Moving them to the
// top would change the prompt's start, and so lose the cache.
Turns place_instructions(Turns turns, const TemplateTraits& traits) {
  const bool user_ends = turns.empty() || turns.back().role == "user";
  const bool shows_first = traits.system && (traits.lasting_system || user_ends);
  Turns out;
  bool joins_next = false;
  for (Turn& turn : turns) {
    if (turn.role == "developer" && !traits.developer) turn.role = "system";
    if (turn.instructs() && !traits.late_system && !(out.empty() && shows_first)) {
      if (!out.empty() && (out.back().instructs() || out.back().role == "user")) {
        append_content(out.back(), turn);
      } else {
        append_content(out.emplace_back("user", ""), turn);
      }
      joins_next = out.back().role == "user";
    } else if (std::exchange(joins_next, false) && turn.role == "user") {
      append_content(out.back(), turn, "\n");
    } else {
      out.push_back(std::move(turn));
    }
  }
  return out;
}

// Mistral counts the user's messages and the answers without calls, and refuses an empty answer.
Turns alternate(Turns turns) {
  Turns out;
  for (Turn& turn : turns) {
    if (!out.empty() && out.back().role == turn.role && turn.role != "tool" && out.back().calls.empty()) {
      append_content(out.back(), turn);
      append_text(out.back().reasoning, turn.reasoning);
      out.back().calls = std::move(turn.calls);
      continue;
    }
    if (turn.role == "user" && !out.empty() && out.back().role == "tool") out.push_back(Turn("assistant", ""));
    out.push_back(std::move(turn));
  }
  for (Turn& turn : out) {
    if (turn.role == "assistant" && turn.content.empty() && turn.calls.empty()) turn.content = " ";
  }
  return out;
}

// The template of gpt-oss refuses an answer that spells a channel's header, and a call with both content and reasoning.
void suit_channels(Turn& turn) {
  turn.structural_ranges.clear();  // the offsets change
  for (std::string* text : {&turn.content, &turn.reasoning}) {
    std::string spaced;
    std::string_view rest = *text;
    for (size_t at = 0; (at = rest.find(harmony::message, 1)) != std::string_view::npos; rest.remove_prefix(at)) {
      const std::string_view before = rest.substr(0, at);
      spaced += before;
      if (before.ends_with("<|channel|>analysis") || before.ends_with("<|channel|>final")) spaced += ' ';
    }
    *text = spaced.append(rest);
  }
  if (!turn.calls.empty() && !turn.reasoning.empty()) append_text(turn.reasoning, std::exchange(turn.content, {}));
}

// Writing

Json write_content(const Turn& turn, const TemplateTraits& traits) {
  const bool reasons = traits.reasoning_field == ReasoningField::content_part && !turn.reasoning.empty();
  if (traits.null_content && !turn.calls.empty() && turn.content.empty() && !reasons) return nullptr;
  if (traits.string_content && !reasons) return turn.content;
  Json parts = Json::array();
  if (reasons) parts.push_back({{"type", "thinking"}, {"thinking", turn.reasoning}});
  parts.push_back({{"type", "text"}, {"text", turn.content}});
  return parts;
}

}  // namespace

void append_text(std::string& text, std::string_view addition, std::string_view separator) {
  if (!text.empty() && !addition.empty()) text += separator;
  text += addition;
}

Turns adapt_turns(Turns turns, std::span<const Tool> tools, const TemplateTraits& traits) {
  turns = pair_results(std::move(turns));
  name_calls(turns, traits.short_ids);
  const CallSyntax* syntax = traits.call_syntax;
  if (syntax == nullptr) {
    turns = calls_to_text(std::move(turns));
  } else if (!traits.parallel_calls) {
    turns = split_calls(std::move(turns));
  }
  if (traits.text_hides_calls) turns = separate_text_from_calls(std::move(turns));
  if (!tools.empty() && (syntax == nullptr || !traits.tools)) {
    describe_tools(turns, tools, syntax != nullptr ? *syntax : hermes_calls);
  }
  turns = place_instructions(std::move(turns), traits);

  // Llama 3 puts the tools in the first message, and takes it for the user's.
  const bool user_opens = traits.alternates || (!tools.empty() && syntax != nullptr && syntax->name == "llama-3");
  // Mistral's templates write the tools before a user message.
  const bool needs_question =
      traits.needs_question || (!tools.empty() && syntax != nullptr && syntax->name.starts_with("mistral"));
  const auto first = std::ranges::find_if_not(turns, &Turn::instructs);
  if (user_opens ? first == turns.end() || first->role != "user"
                 : needs_question && std::ranges::count(turns, "user", &Turn::role) == 0) {
    turns.insert(first, Turn("user", ""));
  }
  if (traits.alternates) turns = alternate(std::move(turns));
  for (Turn& turn : turns) {
    if (traits.reasoning_syntax == &channels && turn.role == "assistant") suit_channels(turn);
  }
  return turns;
}

std::string example_call(const CallSyntax& syntax) {
  if (syntax.layout == CallLayout::addressed) return "a message on the commentary channel, to=functions.function_name";
  if (!syntax.string_delimiter.empty()) {
    return format_call(syntax, "function_name", std::format("{{argument_name:{0}value{0}}}", syntax.string_delimiter))
        .content;
  }
  if (syntax.parameters == nullptr)
    return format_call(syntax, "function_name", R"({"argument_name": "value"})").content;
  const ParameterSyntax& tags = *syntax.parameters;
  return format_call(syntax, "function_name",
                     std::format("{0}argument_name{1}{2}value{2}{3}\n", tags.open, tags.text_key_close, tags.padding,
                                 tags.close))
      .content;
}

Json write_turns(std::span<const Turn> turns, const TemplateTraits& traits) {
  Json messages = Json::array();
  for (const Turn& turn : turns) {
    Json message = {{"role", turn.role}, {"content", write_content(turn, traits)}};
    if (!turn.name.empty()) message["name"] = turn.name;
    if (turn.role == "tool") message["tool_call_id"] = turn.call_id;
    if (!turn.reasoning.empty()) {
      message[traits.reasoning_field == ReasoningField::thinking ? "thinking" : "reasoning_content"] = turn.reasoning;
    }
    for (const PastCall& call : turn.calls) {
      const Json arguments = traits.object_arguments ? call.arguments : Json(dump_exact_json(call.arguments));
      message["tool_calls"].push_back(
          {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", arguments}}}});
    }
    messages.push_back(std::move(message));
  }
  return messages;
}

const std::string* find_content_string(const Json& message) {
  const Json& content = message.at("content");
  return (content.is_array() ? content.back().at("text") : content).get_ptr<const std::string*>();
}

Json write_tools(std::span<const Tool> tools) {
  Json list;
  for (const Tool& tool : tools) {
    list.push_back(
        {{"type", "function"},
         {"function", {{"name", tool.name}, {"description", tool.description}, {"parameters", tool.parameters}}}});
  }
  return list;
}

}  // namespace ochre
