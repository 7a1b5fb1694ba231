#include "text/tokenizer.h"

#include <algorithm>
#include <bitset>
#include <charconv>
#include <map>
#include <unordered_map>

#include "base/error.h"
#include "text/subwords.h"
#include "text/vocabulary.h"

namespace ochre {
namespace {

bool overlaps(std::span<const std::pair<size_t, size_t>> ranges, size_t begin, size_t end) {
  auto range = std::ranges::upper_bound(ranges, begin, {}, &std::pair<size_t, size_t>::second);
  while (range != ranges.end() && range->first < end && range->first == range->second) ++range;
  return range != ranges.end() && range->first < end;
}

}  // namespace

struct Tokenizer::Parts {
  // The control and user-defined tokens of one length.
  struct Specials {
    std::bitset<256> first_bytes;
    std::unordered_map<std::string_view, Token> tokens;
  };
  struct Match {
    size_t begin, end;
    Token token;
  };

  explicit Parts(const gguf::Metadata& metadata)
      : sentencepiece(read_tokenizer_model(metadata) == "llama" || is_gemma4(metadata)),
        vocabulary(metadata),
        subwords(make_subwords(metadata, vocabulary)),
        bos(vocabulary.named(metadata, "bos", sentencepiece ? 1 : no_token)),
        eos(vocabulary.named(metadata, "eos", sentencepiece ? 2 : no_token)),
        adds_bos(bos && (is_gemma4(metadata) ||
                         metadata.flag("tokenizer.ggml.add_bos_token", subwords->adds_bos_by_default()))),
        adds_eos(metadata.flag("tokenizer.ggml.add_eos_token", false)) {
    for (Token token = 0; token < vocabulary.size(); ++token) {
      const std::string_view text = vocabulary.text(token);
      if (text.empty() || !(vocabulary.is_control(token) || vocabulary.kind(token) == TokenKind::user_defined))
        continue;
      Specials& group = specials[text.size()];
      group.first_bytes.set(static_cast<uint8_t>(text[0]));
      group.tokens[text] = token;
    }
  }

  // In the order of the text. Where two overlap the longer wins, then the earlier.
  std::vector<Match> find_specials(std::string_view text, const EncodeOptions& options) const {
    std::vector<Match> matches;
    std::vector<bool> taken(text.size());
    for (const auto& [length, group] : specials) {
      for (size_t begin = 0, end = length; end <= text.size(); ++begin, ++end) {
        // Whatever is taken is at least this long, so it cannot hide between the two ends.
        if (!group.first_bytes[static_cast<uint8_t>(text[begin])] || taken[begin] || taken[end - 1]) continue;
        const auto found = group.tokens.find(text.substr(begin, length));
        if (found == group.tokens.end()) continue;
        const Token token = found->second;
        const bool is_control = vocabulary.is_control(token);
        if (is_control && !options.parse_special) continue;
        const bool is_structural = is_control || std::ranges::binary_search(options.structural_tokens, token);
        if (is_structural && overlaps(options.plain_ranges, begin, end)) continue;
        std::fill(taken.begin() + begin, taken.begin() + end, true);
        matches.push_back({begin, end, token});
      }
    }
    std::ranges::sort(matches, {}, &Match::begin);
    return matches;
  }

  bool sentencepiece;
  Vocabulary vocabulary;
  std::unique_ptr<Subwords> subwords;
  std::optional<Token> bos, eos;
  bool adds_bos, adds_eos;
  std::map<size_t, Specials, std::greater<>> specials;
};

Tokenizer::Tokenizer(const gguf::Metadata& metadata) : parts_(std::make_unique<Parts>(metadata)) {}

Tokenizer::~Tokenizer() = default;

std::vector<Token> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
  const Parts& parts = *parts_;
  std::vector<Token> tokens;
  if (options.add_special && parts.adds_bos && parts.bos) tokens.push_back(*parts.bos);
  size_t done = 0;
  const auto encode_up_to = [&](size_t end, Token next_token) {
    const std::string_view fragment = parts.vocabulary.strip_whitespace(
        text.substr(done, end - done), done > 0 ? tokens.back() : no_token, next_token);
    if (!fragment.empty()) parts.subwords->encode(fragment, done == 0, tokens);
  };
  for (const Parts::Match& match : parts.find_specials(text, options)) {
    encode_up_to(match.begin, match.token);
    tokens.push_back(match.token);
    done = match.end;
  }
  encode_up_to(text.size(), no_token);
  if (options.add_special && parts.adds_eos && parts.eos) tokens.push_back(*parts.eos);
  return tokens;
}

std::string Tokenizer::piece(Token token, bool special) const {
  if (token < 0 || token >= size()) throw Error("token {} is outside the vocabulary of {}", token, size());
  const std::string_view text = parts_->vocabulary.text(token);
  switch (parts_->vocabulary.kind(token)) {
    case TokenKind::normal:
      return parts_->subwords->decode(text);
    case TokenKind::user_defined:
      return std::string(text);
    case TokenKind::control:
    case TokenKind::unknown:
      return std::string(special || parts_->vocabulary.is_shown(token) ? text : "");
    case TokenKind::byte: {
      if (text.size() != 6 || !text.starts_with("<0x")) return parts_->subwords->decode(text);
      uint8_t byte = 0;
      std::from_chars(&text[3], &text[5], byte, 16);
      return std::string(1, static_cast<char>(byte));
    }
    default:
      return {};
  }
}

std::vector<std::pair<size_t, size_t>> Tokenizer::find_control_text(std::string_view text) const {
  std::vector<std::pair<size_t, size_t>> ranges;
  for (const Parts::Match& match : parts_->find_specials(text, {})) {
    if (parts_->vocabulary.is_control(match.token)) ranges.emplace_back(match.begin, match.end);
  }
  return ranges;
}

std::vector<std::pair<size_t, size_t>> Tokenizer::find_token_text(std::string_view text,
                                                                  std::span<const Token> tokens) const {
  std::vector<std::pair<size_t, size_t>> ranges;
  for (const Parts::Match& match : parts_->find_specials(text, {})) {
    if (std::ranges::binary_search(tokens, match.token)) ranges.emplace_back(match.begin, match.end);
  }
  return ranges;
}

std::vector<Token> Tokenizer::list_user_defined_tokens() const {
  std::vector<Token> tokens;
  for (Token token = 0; token < size(); ++token) {
    if (parts_->vocabulary.kind(token) == TokenKind::user_defined) tokens.push_back(token);
  }
  return tokens;
}

int Tokenizer::size() const {
  return parts_->vocabulary.size();
}

std::optional<Token> Tokenizer::bos() const {
  return parts_->bos;
}

std::optional<Token> Tokenizer::eos() const {
  return parts_->eos;
}

bool Tokenizer::adds_bos() const {
  return parts_->adds_bos;
}

bool Tokenizer::ends_generation(Token token) const {
  return token == parts_->eos || parts_->vocabulary.ends_generation(token);
}

}  // namespace ochre
