#include "text/chat.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/error.h"
#include "text/chats/effort.h"
#include "text/chats/markers.h"
#include "text/chats/turns.h"
#include "text/jinja/template.h"

namespace ochre {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t most_variables = 256;

// A Chat that has been checked.
struct Request {
  std::vector<Turn> turns;
  std::vector<Tool> tools;
  Json variables;
  bool add_generation_prompt = true;
  std::optional<Turn> unfinished;  // the answer to continue, which is not among the turns
};

void add_preamble(const Preamble& preamble, std::vector<Turn>& turns) {
  if (!preamble.system.empty() && !turns[0].instructs()) turns.emplace(turns.begin(), "system", preamble.system);
  auto place = std::ranges::find_if_not(turns, &Turn::instructs);
  for (const Message& example : preamble.examples) place = turns.emplace(place, example.role, example.content) + 1;
}

Request read_request(const Chat& chat, const Preamble& preamble) {
  if (!chat.variables.is_object() && !chat.variables.is_null()) {
    throw Error(R"(chat_template_kwargs: must be an object, such as {{"enable_thinking": false}})");
  }
  if (chat.variables.size() > most_variables) {
    throw Error("chat_template_kwargs: has {} keys, and the limit is {}", chat.variables.size(), most_variables);
  }
  Request request{
      read_turns(chat.messages), read_tools(chat.tools), Json(chat.variables), chat.add_generation_prompt, {}};
  if (Turn& last = request.turns.back(); chat.continues_assistant && last.role == "assistant" && last.calls.empty()) {
    request.unfinished = std::move(last);
    request.turns.pop_back();
    if (request.turns.empty()) request.turns.emplace_back("user", "");
    request.add_generation_prompt = true;
  }
  add_preamble(preamble, request.turns);
  return request;
}

Request request_of(std::span<const Message> messages, bool add_generation_prompt) {
  Request request;
  for (const Message& message : messages) request.turns.emplace_back(message.role, message.content);
  request.add_generation_prompt = add_generation_prompt;
  return request;
}

// Where the reasoning that the generation prompt opens, or opens and closes, starts; or else the text's end.
size_t start_of_opening(const jinja::Rendering& rendering, const ReasoningSyntax* syntax) {
  const size_t own = rendering.marked.empty() ? 0 : rendering.marked.back().second;
  std::string_view before = std::string_view(rendering.text).substr(own);
  if (syntax == nullptr || syntax == &channels) return rendering.text.size();
  for (const std::string_view marker : {syntax->close, syntax->open}) {
    if (trim_end(before).ends_with(marker)) before = before.substr(0, trim_end(before).size() - marker.size());
  }
  return own + before.size();
}

// The templates of DeepSeek R1 and QwQ open the reasoning even when they are told not to.
void close_reasoning(jinja::Rendering& rendering, const ReasoningSyntax* syntax) {
  const Outset outset(syntax, std::string_view(rendering.text).substr(start_of_opening(rendering, syntax)));
  if (outset.part == Outset::Part::reasoning) rendering.text += syntax->close;
}

void append_marked(jinja::Rendering& rendering, std::string_view text, ByteRanges excluded_ranges = {}) {
  excluded_ranges.emplace_back(text.size(), text.size());
  size_t offset = 0;
  for (const auto& [begin, end] : excluded_ranges) {
    if (begin > offset) rendering.marked.emplace_back(rendering.text.size() + offset, rendering.text.size() + begin);
    offset = end;
  }
  rendering.text += text;
}

// Templates close every message, and trim or rewrite it. So the answer so far is put after the generation prompt, as
// if the model had written it. One that has only reasoning goes on reasoning.
void append_unfinished(jinja::Rendering& rendering, const Turn& turn, const ReasoningSyntax* syntax, size_t opening,
                       const StructuralMarkers& markers) {
  std::string& text = rendering.text;
  const Outset::Part part = Outset(syntax, std::string_view(text).substr(opening)).part;
  std::string_view reasoning = turn.reasoning, content = turn.content;
  if (part == Outset::Part::content) return append_marked(rendering, content, markers.find_in_answer(content));

  bool answers = !content.empty();
  if (reasoning.empty() && content.starts_with(syntax->open)) {
    const size_t close = content.find(syntax->close);
    answers = close != std::string_view::npos;
    reasoning = trim_start(content.substr(0, close).substr(syntax->open.size()));
    if (answers) reasoning = trim_end(reasoning);
    content = answers ? trim_start(content.substr(close + syntax->close.size()), "\r\n") : "";
  }
  const bool opens = part == Outset::Part::undecided && (!reasoning.empty() || turn.content.starts_with(syntax->open));
  if (opens) text.append(syntax->open).append(syntax->padding);
  append_marked(rendering, reasoning);
  if (!answers) return;
  if (opens || part == Outset::Part::reasoning) {
    text += std::format("{}{}{}{}", syntax->padding, syntax->close, syntax->suffix,
                        syntax == &channels ? harmony::start : "");
  }
  if (syntax == &channels) text += harmony::answer;
  append_marked(rendering, content, markers.find_in_answer(content));
}

}  // namespace

struct ChatTemplate::Parts {
  Parts(const std::string& text, std::string origin, const Tokenizer& vocabulary, const Json& given)
      : source(text),
        program(text, std::move(origin)),
        tokenizer(vocabulary),
        extra_variables(given),
        traits(probe_traits()),
        markers(source, make_probe_renderer(), tokenizer),
        effort_levels(source, traits, make_probe_renderer()) {
    const CallSyntax& fallback = traits.reasoning_syntax == &channels ? addressed_calls : hermes_calls;
    format = {traits.call_syntax != nullptr ? traits.call_syntax : &fallback, traits.reasoning_syntax, tokenizer};
  }

  // The server's effort is left out, since the template may reject it until it has been mapped.
  std::string probe(const Json& messages, const Json& tools, bool add_generation_prompt, const Json& overrides) const {
    Json all = variables(messages, tools, add_generation_prompt, overrides);
    if (!overrides.contains("reasoning_effort")) all.erase("reasoning_effort");
    return program.probe(all);
  }

  TemplateTraits probe_traits() const {
    const auto render_probe = [&](const Json& messages, const Json& tools, bool add_generation_prompt) {
      return probe(messages, tools, add_generation_prompt, {});
    };
    return probe_template(source, render_probe, tokenizer);
  }

  ProbeRenderer make_probe_renderer() const {
    return [this](std::span<const Turn> turns, const Json& overrides) -> std::optional<std::string> {
      try {
        return probe(write_turns(turns, traits), {}, true, overrides);
      } catch (const Error&) {
        return std::nullopt;
      }
    };
  }

  std::string text_of(std::optional<Token> token) const { return token ? tokenizer.piece(*token, true) : ""; }

  // The same variables as llama.cpp gives, where `tools` and `add_generation_prompt` are undefined rather than empty.
  Json variables(Json messages, Json tools, bool add_generation_prompt, const Json& of_request) const {
    Json all = {{"bos_token", text_of(tokenizer.bos())},
                {"eos_token", text_of(tokenizer.eos())},
                {"enable_thinking", true},
                {"date_string", jinja::format_now("%d %b %Y")},
                {"datetime", jinja::format_now("%b %d %Y")}};
    if (!extra_variables.is_null()) all.update(extra_variables);
    if (!of_request.is_null()) all.update(of_request);
    const Json& effort_source = of_request.contains("reasoning_effort") ? of_request : extra_variables;
    const bool has_explicit_switch =
        of_request.contains("enable_thinking") || effort_source.contains("enable_thinking");
    if (member_of(all, "reasoning_effort") == "none" && !has_explicit_switch) all["enable_thinking"] = false;
    if (add_generation_prompt) all["add_generation_prompt"] = true;
    if (!tools.empty()) all["tools"] = std::move(tools);
    all["messages"] = std::move(messages);
    return all;
  }

  // The unfinished answer is left out.
  jinja::Rendering render(const Request& request) const {
    try {
      return render_as(request, traits);
    } catch (const jinja::Refusal&) {
      throw;
    } catch (const Error&) {
      if (request.tools.empty() || traits.call_syntax == nullptr || !traits.tools) throw;
      // Templates that rewrite schemas fail on valid ones: gpt-oss's on an enum of numbers with a default.
      TemplateTraits without_tools = traits;
      without_tools.tools = false;
      return render_as(request, without_tools);
    }
  }

  jinja::Rendering render_as(const Request& request, const TemplateTraits& assumed) const {
    std::vector<Turn> turns = request.turns;
    for (Turn& turn : turns) turn.structural_ranges = markers.find_in_message(turn);
    turns = adapt_turns(std::move(turns), request.tools, assumed);
    Json tools = assumed.call_syntax != nullptr && assumed.tools ? write_tools(request.tools) : Json();
    Json all =
        variables(write_turns(turns, assumed), std::move(tools), request.add_generation_prompt, request.variables);
    effort_levels.map_to_nearest(all);

    // By address, since a tool's result may have the same text as a message whose markers are legitimate.
    std::map<const char*, const Turn*> turn_by_content;
    for (size_t index = 0; index < turns.size(); ++index) {
      if (const std::string* content = find_content_string(all["messages"][index]))
        turn_by_content[content->data()] = &turns[index];
    }
    const auto mark_input = [&](std::string_view variable, std::string_view key,
                                std::string_view text) -> jinja::Marking {
      if (variable != "messages") return variable == "tools" || request.variables.contains(variable);
      if (const auto found = turn_by_content.find(text.data()); found != turn_by_content.end()) {
        return {true, found->second->structural_ranges};
      }
      // An ordinary role is not marked, since templates build control tokens from it: '<|' + role + '|>'.
      return key != "role" || !std::ranges::all_of(text, [](char byte) { return byte >= 'a' && byte <= 'z'; });
    };
    jinja::Rendering rendering = program.render(all, mark_input);
    if (request.add_generation_prompt) rendering.text += get_missing_generation_prompt(assumed, rendering.text);
    if (request.add_generation_prompt && all["enable_thinking"] == false) {
      close_reasoning(rendering, assumed.reasoning_syntax);
    }
    return rendering;
  }

  std::vector<Token> encode(const jinja::Rendering& rendering) const {
    std::vector<Token> tokens =
        tokenizer.encode(rendering.text, {.plain_ranges = rendering.marked, .structural_tokens = markers.get_tokens()});
    // The template and the vocabulary may each supply the start token, and the end token.
    const bool adds_eos = tokenizer.encode("").size() > (tokenizer.adds_bos() ? 1U : 0U);
    if (adds_eos && tokens.size() > 1 && tokens.end()[-2] == tokens.back()) tokens.pop_back();
    const auto after_bos = std::ranges::find_if(tokens, [&](Token token) { return token != tokenizer.bos(); });
    if (after_bos != tokens.begin()) tokens.erase(tokens.begin() + 1, after_bos);
    return tokens;
  }

  std::string source;
  jinja::Template program;
  const Tokenizer& tokenizer;
  Json extra_variables;
  TemplateTraits traits;
  StructuralMarkers markers;
  EffortLevels effort_levels;
  ReplyFormat format;
  Preamble preamble;
};

ChatTemplate::ChatTemplate(const std::string& source, std::string origin, const Tokenizer& tokenizer,
                           const Json& variables, Preamble preamble) {
  if (!variables.is_object() && !variables.is_null()) {
    throw Error(R"({}: the template's variables must be a JSON object, such as {{"enable_thinking": false}})", origin);
  }
  auto parts = std::make_unique<Parts>(source, std::move(origin), tokenizer, variables);
  parts->preamble = std::move(preamble);
  parts_ = std::move(parts);
}

ChatTemplate::~ChatTemplate() = default;

Prompt ChatTemplate::prompt(const Chat& chat, const std::function<void(size_t)>& check_bytes) const {
  const Request request = read_request(chat, parts_->preamble);
  const ReasoningSyntax* reasoning = parts_->traits.reasoning_syntax;
  jinja::Rendering rendering = parts_->render(request);
  const size_t opening = request.add_generation_prompt ? start_of_opening(rendering, reasoning) : rendering.text.size();
  if (request.unfinished) append_unfinished(rendering, *request.unfinished, reasoning, opening, parts_->markers);
  if (check_bytes) check_bytes(rendering.text.size());
  Prompt prompt{.text = {}, .tokens = parts_->encode(rendering), .opening = rendering.text.substr(opening)};
  prompt.text = std::move(rendering.text);
  prompt.continues_answer = request.unfinished.has_value();
  return prompt;
}

std::vector<int> ChatTemplate::boundaries(const Chat& chat, const Prompt& prompt) const {
  Request request = read_request(chat, parts_->preamble);
  request.add_generation_prompt = false;
  std::vector<int> places;
  const auto add_parting = [&] {
    try {
      const std::vector<Token> other = parts_->encode(parts_->render(request));
      places.push_back(static_cast<int>(std::ranges::mismatch(prompt.tokens, other).in1 - prompt.tokens.begin()));
    } catch (const Error&) {
      places.push_back(0);  // no later prompt can be like one that the template refuses
    }
  };
  add_parting();

  std::vector<Turn>& turns = request.turns;
  const auto instructions = static_cast<size_t>(std::ranges::find_if_not(turns, &Turn::instructs) - turns.begin());
  while (turns.size() > instructions && turns.back().role != "user") turns.pop_back();
  if (turns.size() > instructions + 1) {
    turns.back().content.clear();
    add_parting();
  }
  turns.erase(turns.begin() + instructions, turns.end());
  turns.emplace_back("user", "");
  add_parting();

  std::erase(places, 0);
  std::ranges::sort(places);
  places.erase(std::ranges::unique(places).begin(), places.end());
  return places;
}

const std::string& ChatTemplate::source() const {
  return parts_->source;
}

const ReplyFormat& ChatTemplate::reply_format() const {
  return parts_->format;
}

Json ChatTemplate::capabilities() const {
  const TemplateTraits& traits = parts_->traits;
  return {{"supports_string_content", traits.string_content},
          {"supports_typed_content", traits.content_parts},
          {"supports_tools", traits.tools},
          {"supports_tool_calls", traits.calls},
          {"supports_parallel_tool_calls", traits.parallel_calls},
          {"supports_system_role", traits.system},
          {"supports_preserve_reasoning", traits.reasoning_field != ReasoningField::none},
          {"supports_object_arguments", traits.calls && traits.object_arguments}};
}

std::string ChatTemplate::render(std::span<const Message> messages, bool add_generation_prompt) const {
  return parts_->render(request_of(messages, add_generation_prompt)).text;
}

std::vector<Token> ChatTemplate::encode(std::span<const Message> messages, bool add_generation_prompt) const {
  return parts_->encode(parts_->render(request_of(messages, add_generation_prompt)));
}

}  // namespace ochre
