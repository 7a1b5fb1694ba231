// BPE over code points with a list of merges, as in Gemma 4: the rules with PretokenizerRule::character_level.

#include <array>

#include "text/merge_table.h"
#include "text/normalizer.h"
#include "text/pretokenizer.h"
#include "text/subwords.h"

namespace ochre {
namespace {

class CharacterPairs : public Subwords {
 public:
  CharacterPairs(const gguf::Metadata& metadata, const Vocabulary& vocabulary, const PretokenizerRule& rule)
      : vocabulary_(vocabulary),
        missing_bytes_(metadata.origin),
        rule_(rule),
        pretokenizer_(rule),
        merges_(metadata.texts("tokenizer.ggml.merges"), vocabulary),
        prepend_scheme_(read_prepend_scheme(metadata, rule.has_option(PretokenizerRule::prepend_metaspace))),
        unknown_token_(vocabulary.named(metadata, "unknown", 0).value_or(0)),
        removes_whitespace_(metadata.text("tokenizer.ggml.model") == "whitespace"),
        lowercases_(removes_whitespace_ && metadata.flag("tokenizer.ggml.normalizer.lowercase", false)) {
    for (int byte = 0; byte < 256; ++byte) byte_tokens_[byte] = vocabulary.find_plain(std::format("<0x{:02X}>", byte));
  }

  void encode(std::string_view text, bool is_input_start, std::vector<Token>& tokens) const override {
    std::string normalized = rule_.normalize != nullptr ? rule_.normalize(text) : std::string(text);
    if (removes_whitespace_) normalized = collapse_whitespace(normalized);
    if (lowercases_) normalized = convert_to_lowercase(normalized);
    if (rule_.has_option(PretokenizerRule::escape_whitespace))
      normalized = replace_substring(normalized, " ", metaspace);
    if (prepend_scheme_ == PrependScheme::first && is_input_start) prepend_missing_metaspace(normalized);

    Merger merger;
    pretokenizer_.split(normalized, [&](std::string_view segment) {
      if (removes_whitespace_ && segment == " ") return;
      const bool is_newline_run = segment.find_first_not_of('\n') == std::string_view::npos;
      if (is_newline_run && rule_.has_option(PretokenizerRule::whole_newline_runs)) {
        if (const Token token = vocabulary_.find_plain(segment); token != no_token) return tokens.push_back(token);
      }
      if (is_newline_run || prepend_scheme_ != PrependScheme::always) return encode_word(segment, merger, tokens);

      std::string line(segment);
      prepend_missing_metaspace(line);
      for (size_t begin = 0, end = 0; begin < line.size(); begin = end) {
        end = std::min(line.find(metaspace, begin + metaspace.size()), line.size());
        encode_word(std::string_view(line).substr(begin, end - begin), merger, tokens);
      }
    });
  }

  std::string decode(std::string_view spelling) const override {
    if (!rule_.has_option(PretokenizerRule::escape_whitespace)) return std::string(spelling);
    return replace_substring(spelling, metaspace, " ");
  }

  bool adds_bos_by_default() const override { return rule_.has_option(PretokenizerRule::add_bos); }

 private:
  void encode_word(std::string_view word, Merger& merger, std::vector<Token>& tokens) const {
    for (size_t offset = 0, length = 0; offset < word.size(); offset += length) {
      length = std::max<size_t>(character_bytes(word.substr(offset)), 1);
      merger.add(offset, offset + length, vocabulary_.find_plain(word.substr(offset, length)));
    }
    merger.run(merges_, [&](const Merger::Symbol& symbol) {
      if (symbol.token != no_token) return tokens.push_back(symbol.token);
      if (rule_.has_option(PretokenizerRule::no_byte_fallback)) return tokens.push_back(unknown_token_);
      for (const uint8_t byte : word.substr(symbol.begin, symbol.end - symbol.begin)) {
        if (byte_tokens_[byte] != no_token) {
          tokens.push_back(byte_tokens_[byte]);
        } else {
          missing_bytes_.log_once(byte);
        }
      }
    });
  }

  const Vocabulary& vocabulary_;
  MissingByteLogger missing_bytes_;
  const PretokenizerRule& rule_;
  Pretokenizer pretokenizer_;
  MergeTable merges_;
  PrependScheme prepend_scheme_;
  Token unknown_token_;
  bool removes_whitespace_, lowercases_;
  std::array<Token, 256> byte_tokens_{};
};

}  // namespace

std::unique_ptr<Subwords> make_character_pairs(const gguf::Metadata& metadata, const Vocabulary& vocabulary,
                                               const PretokenizerRule& rule) {
  return std::make_unique<CharacterPairs>(metadata, vocabulary, rule);
}

}  // namespace ochre
