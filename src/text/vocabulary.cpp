#include "text/vocabulary.h"

#include <algorithm>

#include "base/error.h"
#include "text/normalizer.h"

namespace ochre {
namespace {

// Files name one end token where models use several, and many mark these as ordinary text. Like llama.cpp, we know them
// by their spelling.
// clang-format off
constexpr std::string_view end_of_generation_spellings[] = {
    "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|end_of_text|>", "<|endoftext|>", "<|im_end|>", "<|ifm|im_end|>",
    "<|end|>", "<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "<end_of_turn>", "<turn|>", "<|tool_response>",
    "</s>", "<eos>", "<EOT>", "_<EOT>", "[EOT]", "[EOS]", "[e~[", "<｜end▁of▁sentence｜>", "<end_of_utterance>"};
// clang-format on
// In gpt-oss's format these delimit the messages within one response, so the response parser needs their text.
constexpr std::string_view message_delimiters[] = {"<|start|>", "<|channel|>", "<|constrain|>", "<|message|>"};

// A special token: the one that tokenizer.ggml.<key>_token_id names or, without such a key, the first of `spellings`.
struct TokenRole {
  std::vector<std::string_view> keys;
  bool ends_generation;
  std::vector<std::string_view> spellings;
};

std::vector<TokenRole> get_token_roles() {
  return {
      {{"eot"}, true, {}},
      {{"eom"}, true, {}},
      {{"fim_pad"}, true, {"<|fim_pad|>", "<fim_pad>", "<fim-pad>", "<PAD>", "[PAD]"}},
      {{"fim_rep"}, true, {"<|repo_name|>", "<reponame>", "<|fim_repo|>", "<fim-repo>", "<REPO>"}},
      {{"fim_sep"}, true, {"<|file_sep|>", "<|plamo:file_separator|>"}},
      {{"fim_pre", "prefix"},
       false,
       {"<|fim_prefix|>", "<fim_prefix>", "<fim-prefix>", "<｜fim▁begin｜>", "▁<PRE>", "<PRE>", "<|code_prefix|>",
        "<|prefix|>", "<|plamo:fim_prefix|>"}},
      {{"fim_suf", "suffix"},
       false,
       {"<|fim_suffix|>", "<fim_suffix>", "<fim-suffix>", "<｜fim▁hole｜>", "▁<SUF>", "<SUF>", "<|code_suffix|>",
        "<|suffix|>", "<|plamo:fim_suffix|>"}},
      {{"fim_mid", "middle"},
       false,
       {"<|fim_middle|>", "<fim_middle>", "<fim-middle>", "<｜fim▁end｜>", "▁<MID>", "<MID>", "<|code_middle|>",
        "<|middle|>", "<|plamo:fim_middle|>"}},
  };
}

uint32_t hash_of(std::string_view text) {
  return static_cast<uint32_t>(std::hash<std::string_view>{}(text));
}

}  // namespace

Vocabulary::Vocabulary(const gguf::Metadata& metadata) : ids_(metadata.texts("tokenizer.ggml.tokens").size()) {
  const auto tokens = metadata.texts("tokenizer.ggml.tokens");
  if (tokens.empty()) throw Error("{}: the vocabulary is empty; convert the model again", metadata.origin);
  starts_.reserve(tokens.size() + 1);
  starts_.push_back(0);
  for (const std::string& token : tokens) starts_.push_back((texts_ += token).size());

  kinds_.assign(tokens.size(), TokenKind::normal);
  if (metadata.has("tokenizer.ggml.token_type")) {
    const auto types = metadata.integers("tokenizer.ggml.token_type");
    if (types.size() < tokens.size()) {
      throw Error("{}: has {} token types for {} tokens; convert the model again", metadata.origin, types.size(),
                  tokens.size());
    }
    std::ranges::transform(types.first(tokens.size()), kinds_.begin(), [](int64_t type) {
      return type > 0 && type <= static_cast<int>(TokenKind::byte) ? static_cast<TokenKind>(type)
                                                                   : TokenKind::undefined;
    });
  }

  for (Token token = 0; token < size(); ++token) {
    const uint32_t hash = hash_of(text(token));
    ids_.place(hash, [&](Entry entry) { return entry.hash == hash && text(entry.token) == text(token); }) = {hash,
                                                                                                             token};
  }
  detect_control_tokens(metadata);
  detect_stripping_tokens(metadata);
}

Token Vocabulary::mark_control_token(std::string_view spelling) {
  const Token token = find(spelling);
  if (token != no_token) kinds_[token] = TokenKind::control;
  return token;
}

void Vocabulary::detect_control_tokens(const gguf::Metadata& metadata) {
  const auto contains = [&](std::string_view spelling) { return find(spelling) != no_token; };
  for (const TokenRole& role : get_token_roles()) {
    const auto key = std::ranges::find_if(role.keys, [&](auto name) { return named(metadata, name).has_value(); });
    Token token = no_token;
    if (key != role.keys.end()) {
      token = named(metadata, *key).value_or(no_token);
    } else if (const auto spelling = std::ranges::find_if(role.spellings, contains); spelling != role.spellings.end()) {
      token = mark_control_token(*spelling);
    }
    if (role.ends_generation) enders_.push_back(token);
  }

  if (constexpr std::string_view key = "tokenizer.ggml.eos_token_ids"; metadata.has(key)) {  // written by Ollama
    for (const int64_t id : metadata.integers(key)) {
      if (id >= 0 && id < size()) enders_.push_back(static_cast<Token>(id));
    }
  }

  // Gemma 3's vocabulary has </s> as an HTML tag.
  const bool is_gemma3 = contains("<start_of_turn>");
  for (const std::string_view spelling : end_of_generation_spellings) {
    if (!is_gemma3 || spelling != "</s>") enders_.push_back(mark_control_token(spelling));
  }
  if (metadata.text("tokenizer.ggml.pre", "") == "flint") {
    for (const char* spelling : {"<|user|>", "<|observation|>"}) enders_.push_back(mark_control_token(spelling));
  }

  for (const std::string_view spelling : message_delimiters) shown_.push_back(mark_control_token(spelling));
  if ((contains("<|call|>") || contains("<|calls|>")) && (contains("<|return|>") || contains("<|flush|>"))) {
    shown_.push_back(find("<|end|>"));
    std::erase(enders_, shown_.back());
  }
  // In the vocabularies of Gemma 4, PLaMo and Beam, </s> is a normal token.
  const bool has_html_tag =
      contains("<|tool_response>") || contains("<|plamo:eos|>") || contains("<rfl:parameter name=\"");
  if (const Token token = find("</s>"); has_html_tag && token != no_token) {
    kinds_[token] = TokenKind::normal;
    std::erase(enders_, token);
  }
  std::erase(enders_, no_token);
  std::erase(shown_, no_token);
}

// GGUF has no key for a token's lstrip and rstrip attributes, so they are inferred from the model's names.
void Vocabulary::detect_stripping_tokens(const gguf::Metadata& metadata) {
  const std::string pretokenizer_name = metadata.text("tokenizer.ggml.pre", "");
  const std::string model_name = convert_to_lowercase(metadata.text("general.name", ""));
  if (pretokenizer_name.starts_with("jina-v2-") || pretokenizer_name == "mmbert") {
    left_stripping_token_ = find("<mask>");
  } else if (model_name.find("phi-3") != std::string::npos || model_name.find("phi3") != std::string::npos) {
    strips_right_ = true;
  } else if (model_name.find("modern-bert") != std::string::npos) {
    left_stripping_token_ = find("[MASK]");
  }
}

std::string_view Vocabulary::strip_whitespace(std::string_view fragment, Token previous_token, Token next_token) const {
  constexpr std::string_view whitespace = " \t\n\v\f\r";
  if (strips_right_ && previous_token != no_token) {
    const std::string_view spelling = text(previous_token);
    if (spelling != "<unk>" && spelling != "<s>" && spelling != "<|endoftext|>") {
      fragment.remove_prefix(std::min(fragment.find_first_not_of(whitespace), fragment.size()));
    }
  }
  if (next_token != no_token && next_token == left_stripping_token_) {
    fragment = fragment.substr(0, fragment.find_last_not_of(whitespace) + 1);
  }
  return fragment;
}

bool Vocabulary::ends_generation(Token token) const {
  return std::ranges::find(enders_, token) != enders_.end();
}

bool Vocabulary::is_shown(Token token) const {
  return std::ranges::find(shown_, token) != shown_.end();
}

Token Vocabulary::find_plain(std::string_view spelling) const {
  const Token token = find(spelling);
  if (token == no_token || is_control(token)) return no_token;
  const bool is_tag = kind(token) == TokenKind::user_defined && spelling.size() > 2 &&
                      (spelling.starts_with('<') || spelling.starts_with('[')) && !spelling.starts_with("<0x");
  return is_tag ? no_token : token;
}

Token Vocabulary::find(std::string_view spelling) const {
  const uint32_t hash = hash_of(spelling);
  return ids_.find(hash, [&](Entry entry) { return entry.hash == hash && text(entry.token) == spelling; }).token;
}

std::optional<Token> Vocabulary::named(const gguf::Metadata& metadata, std::string_view role, Token fallback) const {
  // Publishers write -1, in various widths, for a token that the model lacks.
  for (const int64_t id : {metadata.integer(std::format("tokenizer.ggml.{}_token_id", role), -1), int64_t{fallback}}) {
    if (id >= 0 && id < size()) return static_cast<Token>(id);
  }
  return std::nullopt;
}

}  // namespace ochre
