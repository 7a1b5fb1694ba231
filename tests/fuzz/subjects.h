#pragma once

#include <nlohmann/json.hpp>

#include <stdexcept>
#include <string_view>

#include "base/error.h"
#include "base/file.h"
#include "text/tokenizer.h"

// Each subject may refuse its input with an Error. Any other exception is a finding.
namespace ochre::fuzz {

using Json = nlohmann::ordered_json;

// A line of JSON, which is mutated as a tree, and then bytes.
struct Input {
  explicit Input(std::string_view bytes);

  std::string_view whole;
  std::string_view line;
  std::string_view tail;
  Json tree;  // discarded if the line is not JSON
};

void gguf_file(const Input& input);
void checkpoint(const Input& input);
void tokenizer(const Input& input);
void chat_template(const Input& input);
void reply(const Input& input);
void grammar(const Input& input);
void request(const Input& input);

// Removed at exit.
const Path& scratch_folder();
// The bytes, a few words and a few control tokens.
const Tokenizer& plain_tokenizer();

inline void require(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

template <class Work>
void allowing_refusal(const Work& work) {
  try {
    work();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace ochre::fuzz
