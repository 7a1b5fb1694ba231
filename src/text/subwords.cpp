#include "text/subwords.h"

#include "base/error.h"
#include "base/log.h"

namespace ochre {
namespace {

std::string get_pretokenizer_name(const gguf::Metadata& metadata) {
  if (is_gemma4(metadata)) return "gemma4";
  if (metadata.text("tokenizer.ggml.model") == "whitespace") return "whitespace";
  // In Ollama's files, the architecture implies the pre-tokenizer.
  const std::string architecture = metadata.text("general.architecture", "");
  if (architecture == "gptoss") return "gpt-4o";
  std::string name = metadata.text("tokenizer.ggml.pre", "");
  if (name.empty() || name == "default") {
    if (architecture == "mistral3") return "tekken";
    if (architecture == "gpt-oss") return "gpt-4o";
  }
  if (!name.empty()) return name;
  log("{}: names no pre-tokenizer, so answers may be worse; convert the model again", metadata.origin);
  return "default";
}

}  // namespace

void MissingByteLogger::log_once(uint8_t byte) const {
  if (!has_logged_.exchange(true))
    log("{}: has no token for the byte 0x{:02X}; such bytes are left out", origin_, byte);
}

std::string read_tokenizer_model(const gguf::Metadata& metadata) {
  std::string model = metadata.text("tokenizer.ggml.model");
  if (model == "llama" || model == "gpt2" || model == "gemma4" || model == "whitespace") return model;
  throw Error(
      "{}: the tokenizer '{}' is not supported; use a model with 'gpt2' (byte-level BPE), 'llama' (SentencePiece), "
      "'gemma4' or 'whitespace'",
      metadata.origin, model);
}

std::unique_ptr<Subwords> make_subwords(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  if (read_tokenizer_model(metadata) == "llama" && !is_gemma4(metadata)) {
    return make_sentencepiece(metadata, vocabulary);
  }
  const PretokenizerRule& rule = get_pretokenizer_rule(get_pretokenizer_name(metadata), metadata.origin);
  return rule.has_option(PretokenizerRule::character_level) ? make_character_pairs(metadata, vocabulary, rule)
                                                            : make_byte_pairs(metadata, vocabulary, rule);
}

bool is_gemma4(const gguf::Metadata& metadata) {
  const std::string name = metadata.text("tokenizer.ggml.pre", "");
  return metadata.text("tokenizer.ggml.model") == "gemma4" || name == "gemma4" || name == "granite-embed-multi-311m";
}

PrependScheme read_prepend_scheme(const gguf::Metadata& metadata, bool defaults_to_always) {
  constexpr std::string_view key = "tokenizer.ggml.metaspace.prepend_scheme";
  const std::string scheme = metadata.text(key, defaults_to_always ? "always" : "never");
  if (scheme == "never") return PrependScheme::never;
  if (scheme == "first") return PrependScheme::first;
  if (scheme == "always") return PrependScheme::always;
  throw Error("{}: {} is '{}'; expected 'never', 'first' or 'always'", metadata.origin, key, scheme);
}

void prepend_missing_metaspace(std::string& text) {
  if (!text.starts_with(metaspace)) text.insert(0, metaspace);
}

}  // namespace ochre
