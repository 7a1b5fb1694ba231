#include "text/replies/call_reader.h"

#include "text/exact_json.h"
#include "text/grammar/property_schemas.h"

namespace ochre {
namespace {

using Json = nlohmann::ordered_json;

bool is_arguments_key(std::string_view key) {
  return key == "arguments" || key == "parameters";
}

// Empty unless `json` is a string.
std::string unquoted(const std::string& json) {
  if (!json.starts_with('"')) return {};
  const Json value = Json::parse(json, nullptr, false);
  return value.is_string() ? value.get<std::string>() : "";
}

std::string quote_json_string(std::string_view text) {
  return '"' + json_escaped(text) + '"';
}

}  // namespace

CallReader::CallReader(const CallSyntax& syntax, const ReplyRules& rules, ArrivingText& input)
    : syntax_(syntax), input_(input), parallel_(rules.parallel) {
  for (Tool& tool : read_tools(rules.tools)) {
    tools_[tool.name] = syntax.layout == CallLayout::tagged ? std::move(tool.parameters) : Json();
  }
}

void CallReader::begin(bool needs_known_name) {
  needs_known_name_ = needs_known_name;
  settled_ = input_.at;
  call_ = {};
  state_ = State::opening;
}

void CallReader::begin_arguments(std::string_view name) {
  call_ = {};
  call_.name = name;
  announce();
  state_ = State::json_start;
}

bool CallReader::read() {
  while (state_ != State::over && step()) {
  }
  if (input_.ended) state_ = State::over;
  if (call_.announced) settled_ = input_.at;
  return state_ == State::over;
}

bool CallReader::step() {
  switch (state_) {
    case State::opening:
      return read_opening();
    case State::head:
      return read_head();
    case State::member:
      return read_member();
    case State::member_value:
      return read_member_value();
    case State::json_start:
      return read_json_start();
    case State::json:
      return read_json();
    case State::tag:
      return read_tag();
    case State::tag_value:
      return read_tag_value();
    default:
      return read_closing();
  }
}

bool CallReader::go(State state) {
  if (state == State::closing) has_open_arguments_ = false;
  state_ = state;
  return true;
}

bool CallReader::accepts(std::string_view name) const {
  return needs_known_name_ ? tools_.contains(name) : !name.empty();
}

void CallReader::announce() {
  if (std::exchange(call_.announced, true)) return;
  has_open_arguments_ = true;
  deltas_.push_back({ReplyDelta::Kind::call, call_.name, call_.id});
}

void CallReader::add_arguments(std::string text) {
  if (text.empty()) return;
  call_.has_arguments = true;
  deltas_.push_back({ReplyDelta::Kind::arguments, std::move(text), {}});
}

void CallReader::add_to_value(std::string_view text) {
  if (!streams_value_) {
    value_ += text;
  } else {
    add_arguments(syntax_.layout == CallLayout::tagged ? json_escaped(text) : std::string(text));
  }
}

bool CallReader::read_opening() {
  Lookahead ahead(input_);
  const bool short_form = !syntax_.shortcut.empty() && ahead.take_words(syntax_.shortcut);
  const bool found = short_form || (ahead.take(syntax_.trigger) && ahead.take_words(syntax_.first));
  if (ahead.starved()) return false;
  if (!found) return go(State::over);
  needs_known_name_ |= short_form || syntax_.trigger.empty();
  ahead.commit();
  return go(State::head);
}

bool CallReader::read_head() {
  Lookahead ahead(input_);
  bool found = false;
  if (syntax_.layout == CallLayout::object) {
    found = ahead.take_words("{");
  } else {
    ahead.skip_space();
    call_.name = ahead.take_name();
    call_.id = !syntax_.id_open.empty() && ahead.take(syntax_.id_open) ? ahead.take_name() : "";
    found =
        accepts(call_.name) && (syntax_.name_close.empty() ? ahead.sees("{") : ahead.take_words(syntax_.name_close));
  }
  if (ahead.starved()) return false;
  if (!found) return go(State::over);
  ahead.commit();
  if (syntax_.layout == CallLayout::object) return go(State::member);
  announce();
  return go(syntax_.layout == CallLayout::tagged ? State::tag : State::json_start);
}

// The members of a call's object may come in any order. Arguments stream if the name came first.
bool CallReader::read_member() {
  Lookahead ahead(input_);
  const bool closes = ahead.take_words("}");
  std::optional<std::string_view> key;
  if (!closes) {
    ahead.skip_words(",");
    if (ahead.take_words("\"")) key = ahead.take_until("\"");
    if (!ahead.take_words("\" :")) key.reset();
    ahead.skip_space();
  }
  const char first = closes ? '\0' : ahead.peek();
  if (ahead.starved()) return false;
  if (closes) {
    ahead.commit();
    return end_object();
  }
  if (!key) {
    if (!call_.announced) return go(State::over);
    if (ahead.cut_short()) input_.at = input_.text.size();
    return end_object();
  }
  key_ = *key;
  const bool expected = is_arguments_key(key_) || key_ == "name" || key_ == "type" || key_ == "id";
  if (!expected && !call_.announced && needs_known_name_) return go(State::over);
  ahead.commit();
  streams_value_ = is_arguments_key(key_) && first == '{' && accepts(call_.name) && !call_.has_arguments;
  if (streams_value_) announce();
  value_.clear();
  scanner_ = {};
  return go(State::member_value);
}

bool CallReader::read_member_value() {
  add_to_value(scanner_.read(input_));
  if (!scanner_.done()) return false;
  if (streams_value_) has_open_arguments_ = false;
  if (call_.announced) return go(State::member);
  if (key_ == "name") {
    call_.name = unquoted(value_);
    if (!accepts(call_.name)) return go(State::over);
  } else if (key_ == "id") {
    call_.id = unquoted(value_);
  } else if (is_arguments_key(key_)) {
    call_.early_arguments = value_.starts_with('"') ? unquoted(value_) : value_;
  }
  return go(State::member);
}

bool CallReader::end_object() {
  if (!accepts(call_.name)) return go(State::over);
  announce();
  if (!call_.has_arguments) {
    const std::string_view early = trim_start(call_.early_arguments);
    add_arguments(std::string(early.starts_with('{') ? early : "{}"));
  }
  return go(State::closing);
}

bool CallReader::read_json_start() {
  input_.at = input_.text.size() - trim_start(input_.rest()).size();
  if (input_.rest().empty()) return false;
  scanner_ = {};
  delimited_scanner_ = DelimitedScanner(syntax_.string_delimiter);
  if (input_.rest().starts_with('{')) return go(State::json);
  add_arguments("{}");
  return go(State::closing);
}

bool CallReader::read_json() {
  const bool is_json = syntax_.string_delimiter.empty();
  add_arguments(is_json ? scanner_.read(input_) : delimited_scanner_.read(input_));
  return (is_json ? scanner_.done() : delimited_scanner_.is_done()) && go(State::closing);
}

const Json* CallReader::find_typing_schema() const {
  const auto tool = tools_.find(call_.name);
  const bool has_typed_tags = syntax_.parameters->text_key_close != syntax_.parameters->json_key_close;
  return has_typed_tags || tool == tools_.end() ? nullptr : &tool->second;
}

// `value_` was written without quotes. It is JSON unless it is malformed, or the schema allows it only as a string.
std::string CallReader::convert_parameter_value() const {
  const std::string_view text = translate_python_constant(trim_end(trim_start(value_)));
  const Json value = try_parse_exact_json(text);
  const Json* schema = find_typing_schema();
  const bool is_string = value.is_discarded() || (schema && property_prefers_string(*schema, key_, value));
  return is_string ? quote_json_string(value_) : std::string(text);
}

bool CallReader::read_tag() {
  const ParameterSyntax& tags = *syntax_.parameters;
  Lookahead ahead(input_);
  std::optional<std::string_view> key;
  if (ahead.take_words(tags.open)) key = ahead.take_until(tags.text_key_close.substr(0, 1));
  const bool as_text = key && ahead.take_words(tags.text_key_close);
  const bool found = as_text || (key && ahead.take_words(tags.json_key_close));
  if (found) ahead.take(tags.padding);
  if (ahead.starved()) return false;
  if (ahead.cut_short()) {
    input_.at = input_.text.size();
    return false;
  }
  if (!found) {
    add_arguments(call_.has_arguments ? "}" : "{}");
    return go(State::closing);
  }

  key_ = *key;
  const Json* schema = find_typing_schema();
  streams_value_ =
      tags.text_key_close != tags.json_key_close ? as_text : schema && property_allows_only_strings(*schema, key_);
  add_arguments((call_.has_arguments ? ", " : "{") + quote_json_string(*key) + (streams_value_ ? ": \"" : ": "));
  value_.clear();
  ahead.commit();
  return go(State::tag_value);
}

// Nothing in a value is escaped, so a closing tag counts only if another parameter or the call's end follows.
bool CallReader::read_tag_value() {
  const ParameterSyntax& tags = *syntax_.parameters;
  const std::string padded_close = std::string(tags.padding) + std::string(tags.close);
  const auto [text, marker] = input_.read_until({padded_close, tags.close});
  add_to_value(text);
  if (marker.empty()) return false;

  Lookahead ahead(input_);
  ahead.take(marker);
  const bool closes = ahead.take_words(tags.open) ||
                      ahead.take_words(syntax_.close.substr(0, syntax_.close.find('\n'))) || ahead.cut_short();
  if (ahead.starved()) return false;
  input_.at += marker.size();
  if (!closes) {
    add_to_value(marker);
    return true;
  }
  add_arguments(streams_value_ ? "\"" : convert_parameter_value());
  return go(State::tag);
}

bool CallReader::read_closing() {
  Lookahead ahead(input_);
  ahead.skip_words(syntax_.close);
  ahead.skip_space();
  Lookahead further = ahead;
  const bool more = parallel_ && !syntax_.next.empty() && further.take_words(syntax_.next);
  if (!more) {
    further.skip_words(syntax_.last);
    further.skip_space();
  }
  if (further.starved()) return false;
  settled_ = input_.at + (more ? ahead : further).taken();
  further.commit();
  if (further.cut_short()) settled_ = input_.at = input_.text.size();
  call_ = {};
  return go(more ? State::head : State::over);
}

}  // namespace ochre
