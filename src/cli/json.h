#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>

// In a command's JSON, whatever is unknown is null.
namespace ochre::cli {

using Json = nlohmann::ordered_json;

inline Json or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace ochre::cli
