#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gguf/metadata.h"
#include "text/pretokenizer_rules.h"
#include "text/vocabulary.h"

namespace ochre {

// One value of tokenizer.ggml.model: how the text between special tokens becomes tokens, and back.
class Subwords {
 public:
  virtual ~Subwords() = default;

  // Appends to `tokens`. `is_input_start` is false if a special token precedes `text` in the input.
  virtual void encode(std::string_view text, bool is_input_start, std::vector<Token>& tokens) const = 0;
  // The bytes that a normal token's spelling stands for.
  virtual std::string decode(std::string_view spelling) const = 0;
  virtual bool adds_bos_by_default() const = 0;
};

// Logs the first byte that is omitted from the output because the vocabulary has no token for it.
class MissingByteLogger {
 public:
  explicit MissingByteLogger(std::string origin) : origin_(std::move(origin)) {}
  void log_once(uint8_t byte) const;

 private:
  std::string origin_;
  mutable std::atomic<bool> has_logged_ = false;
};

// Returns tokenizer.ggml.model, or throws an Error if it is not supported.
std::string read_tokenizer_model(const gguf::Metadata& metadata);

// Selects the algorithm that `metadata` names. The result keeps a reference to `vocabulary`.
std::unique_ptr<Subwords> make_subwords(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

std::unique_ptr<Subwords> make_sentencepiece(const gguf::Metadata& metadata, const Vocabulary& vocabulary);
std::unique_ptr<Subwords> make_byte_pairs(const gguf::Metadata& metadata, const Vocabulary& vocabulary,
                                          const PretokenizerRule& rule);
std::unique_ptr<Subwords> make_character_pairs(const gguf::Metadata& metadata, const Vocabulary& vocabulary,
                                               const PretokenizerRule& rule);

// Whether the tokenizer is Gemma 4's, which Ollama's files call "llama". It needs BOS, whatever add_bos_token says.
bool is_gemma4(const gguf::Metadata& metadata);

// The spelling of a space in vocabularies that are not byte-level.
constexpr std::string_view metaspace = "\u2581";

// tokenizer.ggml.metaspace.prepend_scheme: which text fragments begin with `metaspace`.
enum class PrependScheme { never, first, always };

PrependScheme read_prepend_scheme(const gguf::Metadata& metadata, bool defaults_to_always = false);
void prepend_missing_metaspace(std::string& text);

}  // namespace ochre
