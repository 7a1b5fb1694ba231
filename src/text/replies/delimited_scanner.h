#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "text/replies/scanning.h"

namespace ochre {

// Translates one object in Gemma 4's notation to JSON as it arrives: {key:<|"|>text<|"|>,list:[1,{flag:true}]}.
// Keys need no quotes, and strings have no escapes. Like JsonScanner, it closes open brackets at a closing marker.
class DelimitedScanner {
 public:
  explicit DelimitedScanner(std::string_view string_delimiter = {}) : delimiter_(string_delimiter) {}

  bool is_done() const { return state_ == State::done; }
  // `input` starts at the opening brace. Returns the JSON for what it consumes.
  std::string read(ArrivingText& input);

 private:
  enum class State : uint8_t { between_tokens, key, string, json_string, scalar, done };

  // Each returns false if it needs more text.
  bool read_token_start(ArrivingText& input);
  bool read_text(ArrivingText& input);
  bool read_scalar(ArrivingText& input);
  bool read_json_string(ArrivingText& input);

  void start_element();
  void start_text(State state, std::string_view terminator);
  void close_container();

  std::string_view delimiter_;
  std::string_view terminator_;  // of the key or string being read
  State state_ = State::between_tokens;
  std::string closers_, scalar_, output_;
  bool needs_comma_ = false, needs_value_ = false;
  JsonScanner json_scanner_;
};

}  // namespace ochre
