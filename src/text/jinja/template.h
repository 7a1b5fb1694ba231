#pragma once

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

// Jinja, as Hugging Face transformers sets it up for chat templates. docs/templates.md says how much of it.
namespace ochre::jinja {

// The template called `raise_exception`: the fault is in the conversation.
class Refusal : public Error {
 public:
  using Error::Error;
};

// Says whether to trace a string of the input to the output. It lies somewhere inside `variable`, and `key` is the
// nearest key above it, or is empty if there is none or the string is itself a key.
// `text` views the string in the caller's JSON.
struct Marking {
  Marking(bool marks, std::span<const std::pair<size_t, size_t>> excluded = {})  // NOLINT(*-explicit-*)
      : is_marked(marks), excluded_ranges(excluded) {}

  bool is_marked;
  std::span<const std::pair<size_t, size_t>> excluded_ranges;  // sorted byte ranges of `text` that are not traced
};
using Marker = std::function<Marking(std::string_view variable, std::string_view key, std::string_view text)>;

struct Rendering {
  std::string text;
  std::vector<std::pair<size_t, size_t>> marked;  // the sorted byte ranges [begin, end) made from marked strings
};

struct Node;

// Errors start with "origin:line: ". Any number of threads may render at once.
class Template {
 public:
  Template(std::string_view source, std::string origin);

  Rendering render(const nlohmann::ordered_json& variables, const Marker& marker = {}) const;
  // For a tiny conversation, of which there may be dozens: it gets a hundredth of the steps.
  std::string probe(const nlohmann::ordered_json& variables) const;

 private:
  Rendering render(const nlohmann::ordered_json& variables, const Marker& marker, int64_t steps) const;

  std::string origin_;
  std::shared_ptr<const Node> body_;
};

// The local time, in a format of `strftime`.
std::string format_now(std::string_view format);

}  // namespace ochre::jinja
