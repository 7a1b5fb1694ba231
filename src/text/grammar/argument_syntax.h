#pragma once

#include <string_view>

namespace ochre {

// One argument is: open KEY text_key_close TEXT close, or the same with json_key_close and JSON.
struct ParameterSyntax {
  std::string_view open, text_key_close, json_key_close, close;
  std::string_view padding;  // on both sides of the value
};

// How the arguments of a tool call are written. The default is a JSON object.
struct ArgumentSyntax {
  const ParameterSyntax* parameters = nullptr;  // each top-level member is a tag
  std::string_view string_delimiter = {};       // encloses strings, which have no escapes; keys need no quotes
};

}  // namespace ochre
