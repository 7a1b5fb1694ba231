#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/numbers.h"
#include "gguf/metadata.h"

namespace ochre {

struct EncodeOptions {
  bool add_special = true;    // the start and end tokens that the vocabulary asks for
  bool parse_special = true;  // the text of a control token stands for that token
  // Sorted byte ranges [begin, end), such as a user's words. Control text that overlaps one stays text.
  std::span<const std::pair<size_t, size_t>> plain_ranges = {};
  // Sorted user-defined tokens that `plain_ranges` applies to, as it does to control tokens.
  std::span<const Token> structural_tokens = {};
};

class Tokenizer {
 public:
  explicit Tokenizer(const gguf::Metadata& metadata);
  ~Tokenizer();

  std::vector<Token> encode(std::string_view text, EncodeOptions options = {}) const;
  // A token's bytes, which need not be whole characters. A control token has none unless `special`.
  std::string piece(Token token, bool special = false) const;
  // The byte ranges [begin, end), in order, that `encode` would turn into control tokens.
  std::vector<std::pair<size_t, size_t>> find_control_text(std::string_view text) const;
  // The same for the sorted user-defined `tokens`.
  std::vector<std::pair<size_t, size_t>> find_token_text(std::string_view text, std::span<const Token> tokens) const;
  // In ascending order.
  std::vector<Token> list_user_defined_tokens() const;

  int size() const;
  std::optional<Token> bos() const;
  std::optional<Token> eos() const;
  bool adds_bos() const;
  bool ends_generation(Token token) const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace ochre
