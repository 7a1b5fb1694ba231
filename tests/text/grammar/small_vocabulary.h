#pragma once

#include <format>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "text/grammar/grammar.h"
#include "text/vocabulary.h"

namespace ochre {

// Tokens 0 to 255 are the bytes. Then come the special tokens below, and then the words.
constexpr Token end_token = 256, call_token = 257, think_token = 258, other_end_token = 259, first_word = 260;

inline gguf::Metadata small_vocabulary(const std::vector<std::string>& words = {}) {
  std::vector<std::string> texts;
  std::vector<int64_t> kinds;
  const auto add = [&](const std::string& text, TokenKind kind) {
    texts.push_back(text);
    kinds.push_back(static_cast<int>(kind));
  };
  for (int byte = 0; byte < 256; ++byte) add(std::format("<0x{:02X}>", byte), TokenKind::byte);
  add("</s>", TokenKind::control);
  add("<call>", TokenKind::control);
  add("<think>", TokenKind::user_defined);
  add("<|im_end|>", TokenKind::control);
  for (const std::string& word : words) add(word, TokenKind::normal);
  gguf::Metadata metadata{"small.gguf"};
  metadata.values["tokenizer.ggml.model"] = gguf::Value::text("llama");
  metadata.values["tokenizer.ggml.eos_token_id"] = gguf::Value::u32(end_token);
  metadata.values["tokenizer.ggml.scores"] = gguf::Value::f32s(std::vector<double>(texts.size()));
  metadata.values["tokenizer.ggml.tokens"] = gguf::Value::texts(texts);
  metadata.values["tokenizer.ggml.token_type"] = gguf::Value::i32s(kinds);
  return metadata;
}

inline bool has_token(std::span<const uint32_t> mask, Token token) {
  return (mask[token / 32] >> token % 32 & 1) != 0;
}

// Feeds the text byte by byte.
inline bool matches(const std::shared_ptr<Grammar>& grammar, std::string_view text) {
  Constraint constraint(grammar);
  for (const char byte : text) {
    if (!constraint.accept(static_cast<uint8_t>(byte))) return false;
  }
  return constraint.complete();
}

}  // namespace ochre
