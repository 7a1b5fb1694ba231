#include "text/grammar/token_trie.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/unicode.h"

namespace ochre {
namespace {

constexpr size_t max_token_bytes = (1 << 24) - 1;  // what Node::depth holds

// What a JSON string takes unescaped; words of any script; English words; letters.
std::vector<TokenTrie::Slice> empty_slices() {
  std::bitset<128> unescaped, letters;
  for (int code = ' '; code < 0x7F; ++code) unescaped[code] = code != '"' && code != '\\';
  for (int code = 'a'; code <= 'z'; ++code) letters.set(code).set(code - 'a' + 'A');
  const std::bitset<128> words = std::bitset<128>(letters).set(' ');
  return {{unescaped, true}, {words, true}, {words, false}, {letters, false}};
}

// How many of the slices a token fits, and its characters.
std::pair<size_t, int> fit(std::string_view text, std::span<const TokenTrie::Slice> slices) {
  size_t fitting = slices.size();
  int characters = 0;
  for (; !text.empty(); ++characters) {
    const auto [code, bytes] = jinja::first_character(text);
    const bool malformed = code >= 0x80 && bytes == 1;
    if (characters == TokenTrie::slice_characters || malformed || code == 0x2028 || code == 0x2029) return {0, 0};
    while (fitting > 0 && !(code < 0x80 ? slices[fitting - 1].ascii[code] : slices[fitting - 1].beyond_ascii)) {
      --fitting;
    }
    text.remove_prefix(bytes);
  }
  return {fitting, characters};
}

}  // namespace

TokenTrie::TokenTrie(const Tokenizer& tokenizer, int vocabulary)
    : tokenizer_(tokenizer), starts_{0}, ordinary_(divide_up(vocabulary, 32) + 1), slices_(empty_slices()) {
  for (Slice& slice : slices_) slice.up_to.assign(slice_characters + 1, ordinary_);
  std::vector<std::vector<Token>> groups(slices_.size() + 1);
  for (Token token = 0; token < std::min(vocabulary, tokenizer.size()); ++token) {
    if (tokenizer.ends_generation(token)) {
      end_tokens_.push_back(token);
    } else {
      texts_ += tokenizer.piece(token);
    }
    starts_.push_back(texts_.size());
    if (text(token).empty()) continue;
    longest_token_ = std::max(longest_token_, text(token).size());
    if (longest_token_ > max_token_bytes) throw Error("token {} is too long for a grammar to match", token);
    set_bit(ordinary_, token);
    const auto [fitting, characters] = fit(text(token), slices_);
    groups[fitting].push_back(token);
    for (size_t i = 0; i < fitting; ++i) set_bit(slices_[i].up_to[characters], token);
  }
  unsliced_ = arrange(std::move(groups[0]));
  for (size_t i = 0; i < slices_.size(); ++i) {
    slices_[i].nodes = arrange(std::move(groups[i + 1]));
    std::vector<Mask>& up_to = slices_[i].up_to;
    for (int n = 1; n <= slice_characters; ++n) {
      std::ranges::transform(up_to[n], up_to[n - 1], up_to[n].begin(), std::bit_or());
    }
  }
}

std::vector<TokenTrie::Node> TokenTrie::arrange(std::vector<Token> tokens) const {
  std::ranges::sort(tokens, {}, [&](Token token) { return text(token); });
  const auto nobody = static_cast<uint32_t>(32 * mask_words());
  std::vector<Node> nodes;
  std::vector<size_t> path;
  const auto climb_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes[path.back()].after = nodes.size();
  };
  std::string_view previous;
  for (const Token token : tokens) {
    const std::string_view bytes = text(token);
    // A token with the text of the one before gets a last node of its own.
    climb_to(std::min<size_t>(std::ranges::mismatch(bytes, previous).in1 - bytes.begin(), bytes.size() - 1));
    while (path.size() < bytes.size()) {
      nodes.push_back({static_cast<uint8_t>(bytes[path.size()]), static_cast<uint32_t>(path.size()), 0, nobody});
      path.push_back(nodes.size() - 1);
    }
    nodes.back().token = token;
    previous = bytes;
  }
  climb_to(0);
  return nodes;
}

}  // namespace ochre
