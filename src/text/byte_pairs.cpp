// Byte-level BPE: tokenizer.ggml.model = "gpt2".

#include <array>

#include "text/merge_table.h"
#include "text/pretokenizer.h"
#include "text/subwords.h"

namespace ochre {
namespace {

// Tokens spell each byte as a visible character: its own if it has one, else the next from U+0100 on.
struct Alphabet {
  std::array<uint16_t, 256> character_of{};
  std::array<int16_t, 256 + 68> byte_of{};  // -1 for none

  constexpr Alphabet() {
    byte_of.fill(-1);
    int spare = 256;
    for (int byte = 0; byte < 256; ++byte) {
      const bool visible = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
      character_of[byte] = visible ? byte : spare++;
      byte_of[character_of[byte]] = static_cast<int16_t>(byte);
    }
  }
};
constexpr Alphabet alphabet;

void spell(std::string_view bytes, std::string& spelling) {
  spelling.clear();
  for (const uint8_t byte : bytes) {
    const int character = alphabet.character_of[byte];
    if (character >= 0x80) spelling += static_cast<char>(0xC0 | (character >> 6));
    spelling += static_cast<char>(character < 0x80 ? character : 0x80 | (character & 0x3F));
  }
}

std::span<const std::string> read_merge_list(const gguf::Metadata& metadata, const PretokenizerRule& rule) {
  constexpr std::string_view key = "tokenizer.ggml.merges";
  if (rule.has_option(PretokenizerRule::optional_merges) && !metadata.has(key)) return {};
  return metadata.texts(key);
}

class BytePairs : public Subwords {
 public:
  BytePairs(const gguf::Metadata& metadata, const Vocabulary& vocabulary, const PretokenizerRule& rule)
      : vocabulary_(vocabulary),
        missing_bytes_(metadata.origin),
        rule_(rule),
        pretokenizer_(rule),
        merges_(read_merge_list(metadata, rule), vocabulary) {
    std::string spelling;
    for (int byte = 0; byte < 256; ++byte) {
      spell(std::string(1, static_cast<char>(byte)), spelling);
      byte_tokens_[byte] = vocabulary.find_plain(spelling);
    }
  }

  void encode(std::string_view text, bool /*is_input_start*/, std::vector<Token>& tokens) const override {
    std::string normalized = replace_unspellable(text);
    if (rule_.normalize != nullptr) normalized = rule_.normalize(normalized);
    Merger merger;
    std::string spelling;
    pretokenizer_.split(normalized, [&](std::string_view word) {
      if (rule_.has_option(PretokenizerRule::ignore_merges)) {
        spell(word, spelling);
        if (const Token token = vocabulary_.find_plain(spelling); token != no_token) return tokens.push_back(token);
      }
      for (size_t at = 0; at < word.size(); ++at) merger.add(at, at + 1, byte_token(word[at]));
      merger.run(merges_, [&](const Merger::Symbol& symbol) {
        if (symbol.token != no_token) return tokens.push_back(symbol.token);
        missing_bytes_.log_once(word[symbol.begin]);
      });
    });
  }

  std::string decode(std::string_view spelling) const override {
    std::string bytes;
    while (!spelling.empty()) {
      const size_t length = std::max<size_t>(character_bytes(spelling), 1);
      const size_t character = length == 2 ? (spelling[0] & 0x1F) << 6 | (spelling[1] & 0x3F) : alphabet.byte_of.size();
      if (character < alphabet.byte_of.size() && alphabet.byte_of[character] >= 0) {
        bytes += static_cast<char>(alphabet.byte_of[character]);
      } else {
        bytes += spelling.substr(0, length);
      }
      spelling.remove_prefix(length);
    }
    return bytes;
  }

  bool adds_bos_by_default() const override { return rule_.has_option(PretokenizerRule::add_bos); }

 private:
  Token byte_token(char byte) const { return byte_tokens_[static_cast<uint8_t>(byte)]; }

  // Some vocabularies lack the bytes that UTF-8 never uses. Those become U+FFFD; other stray bytes stay as they are.
  std::string replace_unspellable(std::string_view text) const {
    std::string result;
    result.reserve(text.size());
    while (!text.empty()) {
      const size_t length = character_bytes(text);
      const std::string_view character = text.substr(0, std::max<size_t>(length, 1));
      result += length == 0 && byte_token(text[0]) == no_token ? "\uFFFD" : character;
      text.remove_prefix(character.size());
    }
    return result;
  }

  const Vocabulary& vocabulary_;
  MissingByteLogger missing_bytes_;
  const PretokenizerRule& rule_;
  Pretokenizer pretokenizer_;
  std::array<Token, 256> byte_tokens_{};
  MergeTable merges_;
};

}  // namespace

std::unique_ptr<Subwords> make_byte_pairs(const gguf::Metadata& metadata, const Vocabulary& vocabulary,
                                          const PretokenizerRule& rule) {
  return std::make_unique<BytePairs>(metadata, vocabulary, rule);
}

}  // namespace ochre
