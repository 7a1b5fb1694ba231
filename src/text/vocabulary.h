#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/numbers.h"
#include "gguf/metadata.h"
#include "text/flat_table.h"

namespace ochre {

constexpr Token no_token = -1;

// The values of tokenizer.ggml.token_type.
enum class TokenKind : uint8_t { undefined, normal, unknown, control, user_defined, unused, byte };

// The tokens of a file, spelled as it spells them.
class Vocabulary {
 public:
  explicit Vocabulary(const gguf::Metadata& metadata);

  int size() const { return static_cast<int>(kinds_.size()); }
  std::string_view text(Token token) const {
    return std::string_view(texts_).substr(starts_[token], starts_[token + 1] - starts_[token]);
  }
  TokenKind kind(Token token) const { return kinds_[token]; }
  bool is_control(Token token) const { return kind(token) == TokenKind::control || kind(token) == TokenKind::unknown; }
  bool ends_generation(Token token) const;
  // Whether a control token is printed even where the others are hidden.
  bool is_shown(Token token) const;
  // Returns `fragment` without the whitespace that the adjacent special tokens absorb. Either may be `no_token`.
  std::string_view strip_whitespace(std::string_view fragment, Token previous_token, Token next_token) const;

  // Never a control token or a user-defined tag such as </think>, so that no chain of merges can produce one.
  // Returns `no_token` if there is no other token with this spelling.
  Token find_plain(std::string_view spelling) const;
  // The token that tokenizer.ggml.<role>_token_id names, or `fallback`, if that is in the vocabulary.
  std::optional<Token> named(const gguf::Metadata& metadata, std::string_view role, Token fallback = no_token) const;

 private:
  struct Entry {
    uint32_t hash = 0;
    Token token = no_token;
    explicit operator bool() const { return token != no_token; }
  };

  Token find(std::string_view spelling) const;
  // Makes the token with this spelling a control token and returns it, or returns `no_token`.
  Token mark_control_token(std::string_view spelling);
  void detect_control_tokens(const gguf::Metadata& metadata);
  void detect_stripping_tokens(const gguf::Metadata& metadata);

  std::string texts_;  // all tokens, end to end
  std::vector<size_t> starts_;
  std::vector<TokenKind> kinds_;
  FlatTable<Entry> ids_;
  std::vector<Token> enders_, shown_;
  Token left_stripping_token_ = no_token;
  bool strips_right_ = false;
};

}  // namespace ochre
