// SentencePiece's BPE with byte fallback: tokenizer.ggml.model = "llama".

#include <array>
#include <cmath>

#include "base/error.h"
#include "text/merger.h"
#include "text/normalizer.h"
#include "text/pretokenizer.h"
#include "text/subwords.h"

namespace ochre {
namespace {

// Whether a run of spaces begins here, after something else.
bool starts_word(std::string_view spelled, size_t at) {
  return at > 0 && spelled.substr(at).starts_with(metaspace) && !spelled.substr(0, at).ends_with(metaspace);
}

class SentencePiece : public Subwords {
 public:
  SentencePiece(const gguf::Metadata& metadata, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        space_prefix_(metadata.flag("tokenizer.ggml.add_space_prefix", true)),
        prepend_scheme_(read_prepend_scheme(metadata)),
        scores_(vocabulary.size()) {
    if (metadata.has("tokenizer.ggml.scores")) {
      const auto scores = metadata.reals("tokenizer.ggml.scores");
      if (scores.size() < scores_.size() || std::ranges::any_of(scores, [](double x) { return std::isnan(x); })) {
        throw Error("{}: lacks a score for each of its {} tokens; convert the model again", metadata.origin,
                    scores_.size());
      }
      std::copy_n(scores.begin(), scores_.size(), scores_.begin());
    }
    for (Token token = 0; token < vocabulary.size(); ++token) {
      const std::string_view text = vocabulary.is_control(token) ? "" : vocabulary.text(token);
      for (size_t at = 1; at < text.size(); ++at) words_stay_apart_ &= !starts_word(text, at);
    }
    const Token unknown = vocabulary.named(metadata, "unknown", 0).value_or(0);
    for (int byte = 0; byte < 256; ++byte) {
      Token token = vocabulary.find_plain(std::format("<0x{:02X}>", byte));
      if (token == no_token) token = vocabulary.find_plain(std::string(1, static_cast<char>(byte)));
      byte_tokens_[byte] = token == no_token ? unknown : token;
    }
  }

  void encode(std::string_view text, bool is_input_start, std::vector<Token>& tokens) const override {
    std::string spelled = replace_substring(text, " ", metaspace);
    if (space_prefix_ && prepend_scheme_ != PrependScheme::first) {
      spelled.insert(0, metaspace);
    } else if (space_prefix_ && is_input_start) {
      prepend_missing_metaspace(spelled);
    }
    const auto stretch = [&](size_t begin, size_t end) { return std::string_view(spelled).substr(begin, end - begin); };

    const auto join = [&](const Merger::Symbol& left, const Merger::Symbol& right) {
      const Token token = vocabulary_.find_plain(stretch(left.begin, right.end));
      return token == no_token ? Merger::Join{} : Merger::Join{-scores_[token], token};
    };
    const auto emit = [&](const Merger::Symbol& symbol) {
      if (symbol.token != no_token) return tokens.push_back(symbol.token);
      for (const uint8_t byte : stretch(symbol.begin, symbol.end)) tokens.push_back(byte_tokens_[byte]);
    };

    Merger merger;
    for (size_t at = 0; at < spelled.size();) {
      if (words_stay_apart_ && starts_word(spelled, at)) merger.run(join, emit);
      const size_t end = at + std::max<size_t>(character_bytes(stretch(at, spelled.size())), 1);
      merger.add(at, end, vocabulary_.find_plain(stretch(at, end)));
      at = end;
    }
    merger.run(join, emit);
  }

  std::string decode(std::string_view spelling) const override { return replace_substring(spelling, metaspace, " "); }

  bool adds_bos_by_default() const override { return true; }

 private:
  const Vocabulary& vocabulary_;
  bool space_prefix_;
  PrependScheme prepend_scheme_;
  bool words_stay_apart_ = true;  // no token spans two words, so each can be merged alone, in a small heap
  std::vector<float> scores_;
  std::array<Token, 256> byte_tokens_{};
};

}  // namespace

std::unique_ptr<Subwords> make_sentencepiece(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  return std::make_unique<SentencePiece>(metadata, vocabulary);
}

}  // namespace ochre
