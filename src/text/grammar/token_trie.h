#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace ochre {

// A vocabulary arranged for matching. Built once for each model; immutable. The tokenizer must outlive it.
class TokenTrie {
 public:
  // Bit `t % 32` of word `t / 32` stands for token t. One more word at the end takes the bits of nodes without a token.
  using Mask = std::vector<uint32_t>;

  // Nodes lie in pre-order, so a walk is a loop, and skips a subtree with a jump.
  struct Node {
    uint32_t byte : 8;
    uint32_t depth : 24;  // the bytes before this one
    uint32_t after;       // the first node that is not below this one
    uint32_t token;
  };

  // Short tokens of whole characters from one alphabet. Where a grammar takes any n of those characters and no more, as
  // in a JSON string, a mask that was made in advance replaces the walk.
  struct Slice {
    std::bitset<128> ascii;
    bool beyond_ascii = false;  // all but U+2028 and U+2029, which a pattern's dot refuses
    std::vector<Node> nodes;    // the tokens that fit no narrower slice
    std::vector<Mask> up_to;    // by n: the tokens of at most n characters, those of narrower slices included
  };
  static constexpr int slice_characters = 20;

  // `vocabulary` is the model's count of logits, which may be padded past the tokenizer's.
  TokenTrie(const Tokenizer& tokenizer, int vocabulary);

  const Tokenizer& tokenizer() const { return tokenizer_; }
  int size() const { return static_cast<int>(starts_.size()) - 1; }  // without the padding
  size_t mask_words() const { return ordinary_.size() - 1; }
  size_t longest_token() const { return longest_token_; }

  bool has_token(const Node& node) const { return node.token < 32 * mask_words(); }
  // Empty for control tokens and end tokens.
  std::string_view text(Token token) const {
    return std::string_view(texts_).substr(starts_[token], starts_[token + 1] - starts_[token]);
  }
  const Mask& ordinary() const { return ordinary_; }  // the tokens that have a text
  std::span<const Token> end_tokens() const { return end_tokens_; }
  std::span<const Slice> slices() const { return slices_; }  // each alphabet holds the next
  std::span<const Node> unsliced() const { return unsliced_; }

 private:
  std::vector<Node> arrange(std::vector<Token> tokens) const;

  const Tokenizer& tokenizer_;
  std::string texts_;
  std::vector<size_t> starts_;
  size_t longest_token_ = 0;
  Mask ordinary_;
  std::vector<Token> end_tokens_;
  std::vector<Slice> slices_;
  std::vector<Node> unsliced_;
};

inline void set_bit(TokenTrie::Mask& mask, uint32_t token) {
  mask[token / 32] |= 1U << token % 32;
}

}  // namespace ochre
