#include "text/replies/delimited_scanner.h"

#include <nlohmann/json.hpp>

#include "text/exact_json.h"

namespace ochre {

std::string DelimitedScanner::read(ArrivingText& input) {
  for (bool has_progress = true; has_progress && !is_done();) {
    has_progress = state_ == State::between_tokens ? read_token_start(input)
                   : state_ == State::scalar       ? read_scalar(input)
                   : state_ == State::json_string  ? read_json_string(input)
                                                   : read_text(input);
  }
  return std::exchange(output_, {});
}

bool DelimitedScanner::read_token_start(ArrivingText& input) {
  input.at = input.text.size() - trim_start(input.rest(), " \t\r\n,:").size();
  const std::string_view rest = input.rest();
  if (rest.size() < delimiter_.size() && delimiter_.starts_with(rest)) {
    if (input.ended) input.at = input.text.size();
    return false;
  }
  const bool is_delimited = rest.starts_with(delimiter_);
  const bool is_key = closers_.ends_with('}') && !needs_value_;
  const char byte = rest[0];
  if (byte == '}' || byte == ']') {
    ++input.at;
    close_container();
    return true;
  }
  if (byte == '<' && !is_delimited) {
    while (!is_done()) close_container();
    return true;
  }
  start_element();
  if (is_delimited || byte == '\'' || (is_key && byte == '"')) {
    start_text(is_key ? State::key : State::string, is_delimited ? delimiter_ : byte == '"' ? "\"" : "'");
    input.at += terminator_.size();
  } else if (is_key) {
    start_text(State::key, ":");
  } else if (byte == '{' || byte == '[') {
    ++input.at;
    output_ += byte;
    closers_ += byte == '{' ? '}' : ']';
    needs_comma_ = false;
  } else {
    json_scanner_ = {};
    state_ = byte == '"' ? State::json_string : State::scalar;
  }
  return true;
}

void DelimitedScanner::start_element() {
  if (needs_comma_ && !needs_value_) output_ += ',';
  needs_comma_ = true;
  needs_value_ = false;
}

void DelimitedScanner::start_text(State state, std::string_view terminator) {
  output_ += '"';
  state_ = state;
  terminator_ = terminator;
}

void DelimitedScanner::close_container() {
  if (std::exchange(needs_value_, false)) output_ += "null";
  output_ += closers_.back();
  closers_.pop_back();
  needs_comma_ = true;
  if (closers_.empty()) state_ = State::done;
}

bool DelimitedScanner::read_text(ArrivingText& input) {
  const auto [text, terminator] = input.read_until({terminator_});
  output_ += json_escaped(text);
  if (terminator.empty()) return false;
  input.at += terminator.size();
  needs_value_ = state_ == State::key;
  output_ += needs_value_ ? "\":" : "\"";
  state_ = State::between_tokens;
  return true;
}

// A number or a constant. Anything else is a string whose delimiters the model left out.
bool DelimitedScanner::read_scalar(ArrivingText& input) {
  const auto [text, terminator] = input.read_until({",", "}", "]", "<"});
  scalar_ += text;
  if (terminator.empty()) return false;
  const std::string_view json = translate_python_constant(trim_end(scalar_));
  output_ += try_parse_exact_json(json).is_discarded() ? '"' + json_escaped(json) + '"' : std::string(json);
  scalar_.clear();
  state_ = State::between_tokens;
  return true;
}

bool DelimitedScanner::read_json_string(ArrivingText& input) {
  output_ += json_scanner_.read(input);
  if (json_scanner_.done()) state_ = State::between_tokens;
  return json_scanner_.done();
}

}  // namespace ochre
