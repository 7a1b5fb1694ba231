#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ochre {

// The definition of one or more values of tokenizer.ggml.pre.
struct PretokenizerRule {
  enum Option : unsigned {
    ignore_merges = 1 << 0,       // a word that is in the vocabulary is not merged
    add_bos = 1 << 1,             // the default of tokenizer.ggml.add_bos_token is true
    character_level = 1 << 2,     // merges start from code points, and tokens are not byte-encoded
    escape_whitespace = 1 << 3,   // tokens spell a space as U+2581
    prepend_metaspace = 1 << 4,   // the default of tokenizer.ggml.metaspace.prepend_scheme is "always"
    whole_newline_runs = 1 << 5,  // `ignore_merges` for runs of line feeds only
    no_byte_fallback = 1 << 6,    // a character that is not in the vocabulary becomes the unknown token
    optional_merges = 1 << 7,     // tokenizer.ggml.merges may be absent
  };

  bool has_option(Option option) const { return (options & option) != 0; }

  std::vector<std::string_view> names;
  // PCRE2 patterns, applied in order. Each splits every segment into its matches and the text between them.
  std::vector<std::string> patterns;
  unsigned options = 0;
  std::string (*normalize)(std::string_view text) = nullptr;  // applied before the patterns
};

std::span<const PretokenizerRule> get_pretokenizer_rules();

// Throws an Error that names `origin` if `name` is unknown.
const PretokenizerRule& get_pretokenizer_rule(std::string_view name, std::string_view origin);

// The pattern that a ByteLevel pre-tokenizer of a tokenizer.json applies.
std::string get_byte_level_pattern();

// Returns the name of the byte-level rule with the `patterns` of a tokenizer.json, or an empty string. If several rules
// have them, `ignores_merges` selects one.
std::string_view identify_pretokenizer(std::span<const std::string> patterns, bool ignores_merges);

}  // namespace ochre
