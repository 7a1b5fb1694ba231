#include "text/pretokenizer_rules.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/unicode.h"
#include "text/normalizer.h"

namespace ochre {
namespace {

// Converts "41-5A B5" to the members of a character class.
std::string format_class_members(std::string_view ranges) {
  return "\\x{" + replace_substring(replace_substring(ranges, "-", "}-\\x{"), " ", "}\\x{") + "}";
}

std::string format_class_run(std::string_view ranges) {
  return "[" + format_class_members(ranges) + "]+";
}

// A class of the letters and marks that are not among `excluded_members`.
std::string format_letter_class(const std::string& excluded_members) {
  return "[^" + excluded_members + R"(\p{N}\p{P}\p{S}\p{Z}\p{C}])";
}

// The letters of DeepSeek LLM: roughly those that have case.
constexpr std::string_view cased_letter_ranges =
    "41-5A 61-7A B5 C0-D6 D8-F6 F8-1BA 1BC-1BF 1C4-293 295-2AF 370-373 376-377 37B-37D 37F 386 388-38A 38C 38E-3A1 "
    "3A3-3F5 3F7-481 48A-52F 531-556 10A0-10C5 13A0-13F5 13F8-13FD 1C90-1CBA 1CBD-1CBF 1D00-1D2B 1D6B-1D77 1D79-1D9A "
    "1E00-1F15 1F18-1F1D 1F20-1F45 1F48-1F4D 1F50-1F57 1F59 1F5B 1F5D 1F5F-1F7D 1F80-1FB4 1FB6-1FBC 1FBE 1FC2-1FC4 "
    "1FC6-1FCC 1FD0-1FD3 1FD6-1FDB 1FE0-1FEC 1FF2-1FF4 1FF6-1FFC 2102 2107 210A-2113 2115 2119-211D 2124 2126 2128 "
    "212A-212D 212F-2134 2139 213C-213F 2145-2149 214E 2183-2184 2C00-2C7B 2C7E-2CE4 2CEB-2CEE 2CF2-2CF3 A640-A66D "
    "A680-A69B A722-A76F A771-A787 A78B-A78E AB70-ABBF FB00-FB06 FB13-FB17 FF21-FF3A FF41-FF5A 10400-1044F "
    "104B0-104D3 104D8-104FB 10C80-10CB2 10CC0-10CF2 118A0-118DF 1E900-1E943";

// Fragments that both the rules and `canonicalize_pattern` use.
constexpr const char* cjk_ranges = "4E00-9FA5 3040-309F 30A0-30FF";
constexpr const char* contraction_pattern = "'(?i:[stmd]|[rv]e|ll)";
constexpr const char* ascii_punctuation_members = R"(!-/:-@\[-`{-~)";
// Groups of three digits, aligned to the end of the run. After a digit, the alignment is known without a lookahead.
constexpr const char* right_aligned_digits_pattern = R"((?<=\p{N})\p{N}{3}|\p{N}{1,3}(?=(?:\p{N}{3})*+(?!\p{N})))";

std::string normalize_soprano(std::string_view text) {
  // U+0130 is the only code point whose full lowercase mapping differs from the simple one.
  return convert_to_lowercase(replace_substring(collapse_whitespace(text), "\u0130", "i\u0307"));
}

std::string remove_bracket_non_joiners(std::string_view text) {
  return replace_substring(replace_substring(text, "[\u200C", "["), "<\u200C", "<");
}

// Matching takes linear time and constant stack space: a repeated group is possessive, and an alternative that scans
// past the end of its match does so a bounded number of times for each run. No pattern matches the empty string.
// Where llama.cpp deviates from a publisher's pattern, the rule follows llama.cpp.
std::vector<PretokenizerRule> create_pretokenizer_rules() {
  using enum PretokenizerRule::Option;
  const std::string contraction = contraction_pattern;
  const std::string ascii_punctuation = ascii_punctuation_members;
  const std::string right_aligned_digits = right_aligned_digits_pattern;
  const std::string digit = R"(\p{N})";
  const std::string digits3 = R"(\p{N}{1,3})";
  const std::string prefix = R"([^\r\n\p{L}\p{N}]?)";
  const std::string word = prefix + R"(\p{L}+|)";
  // These begin with '|', so that they can be appended.
  const std::string symbols = R"(| ?[^\s\p{L}\p{N}]+)";
  const std::string spaces = R"(|\s+(?!\S)|\s+)";
  const std::string whitespace = R"(|\s*[\r\n]+)" + spaces;
  const std::string llama3_tail = symbols + R"([\r\n]*)" + whitespace;
  const std::string o200k_tail = symbols + R"([\r\n/]*)" + whitespace;
  const std::string deepseek3_tail = R"(| ?[\p{P}\p{S}]+[\r\n]*)" + whitespace;

  const auto format_cased_word = [&](const std::string& not_upper, const std::string& not_lower,
                                     const std::string& suffix) {
    const std::string upper = prefix + format_letter_class(not_upper);
    const std::string lower = format_letter_class(not_lower);
    return upper + "*" + lower + "+" + suffix + "|" + upper + "+" + lower + "*" + suffix;
  };
  const std::string optional_contraction = "(?:" + contraction + ")?";
  const std::string tekken_word = format_cased_word("a-z", "A-Z", "") + "|";
  const std::string o200k_word = format_cased_word(R"(\p{Ll})", R"(\p{Lu})", optional_contraction);
  const std::string han = format_class_members("3400-4DBF 4E00-9FFF F900-FAFF 20000-2A6DF 2A700-2EBEF 2F800-2FA1F");
  const std::string kimi_word = format_cased_word(R"(\p{Ll})" + han, R"(\p{Lu})" + han, optional_contraction);
  const std::string cjk = format_class_members(cjk_ranges);
  const std::string cjk_run = "[" + cjk + "]+";
  const auto format_phrase = [](const std::string& letter) { return letter + "(?: ?" + letter + R"(|\p{M})*+|)"; };

  const std::string gpt2 = get_byte_level_pattern();
  const std::string llama3 = contraction + "|" + word + digits3 + llama3_tail;
  const std::string qwen2 = contraction + "|" + word + digit + llama3_tail;
  const std::string qwen35 =
      contraction + "|" + prefix + R"([\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)" + whitespace;
  const std::string tekken = tekken_word + digit + o200k_tail;
  const std::string gpt4o = format_cased_word("a-z", "A-Z", optional_contraction) + "|" + digits3 + o200k_tail;
  const std::string deepseek3_word = "[" + ascii_punctuation + R"(][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)";
  const std::string deepseek_scripts = format_class_run("800-9FA5 AC00-D7FF");
  const std::string bloom = R"( ?[^(\s|.,!?)" + format_class_members("2026 3002 FF0C 3001 964 6D4 60C") + ")]+";
  const std::string lines = R"([^\n]+|\n+)";
  // The first group of a number stays in one segment with the text before it.
  const std::string afmoe_digits = R"(\P{N}*+(?:)" + right_aligned_digits + R"(|\z))";
  // The lookbehind skips the search for a newline in a run of whitespace that has already been searched.
  std::string jais2 = contraction + "|" + word + digits3 + symbols + R"([\r\n]*|(?<![^\S\r\n])\s*[\r\n]+)";
  for (int length = 512; length > 1; length /= 2) jais2 += std::format(R"(|\s{{{}}}(?!\S))", length);
  jais2 += R"(|\s)";

  return {
      {{"default"}, {R"([\p{P}$+<=>^~|]+)", gpt2, R"(\p{N}+)", "[0-9]{3}"}},
      {{"falcon"}, {R"([\p{P}$+<=>^~|`]+)", gpt2, "[0-9]{3}"}},
      {{"gpt-2", "phi-2", "mpt", "olmo", "jais", "trillion", "granite-docling", "exaone4", "gigachat", "a.x-4.0",
        "mellum", "modern-bert", "roberta-bpe", "jina-es", "jina-de", "jina-v1-en", "jina-v2-es", "jina-v2-de",
        "jina-v2-code"},
       {gpt2}},
      {{"smollm", "starcoder", "refact", "command-r", "codeshell", "exaone", "minerva-7b", "mellum2"}, {digit, gpt2}},
      {{"chameleon"},
       {"<sentinel:[0-9]+>", "IMGIMG[A-I]{1,4}Z", R"([\t\n]| {4}| {2})", R"([\p{N}\p{P})" + ascii_punctuation + "]",
        gpt2},
       add_bos},

      {{"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "midm-2.0", "jina-v5-nano", "lfm2"},
       {llama3},
       ignore_merges | add_bos},
      {{"smaug-bpe", "dbrx", "chatglm-bpe"}, {llama3}},
      {{"glm4", "glm5"}, {llama3}, ignore_merges},
      {{"minicpm5"}, {digits3, contraction + "|" + word + R"(\p{N}+)" + llama3_tail}, ignore_merges},
      {{"bilge"}, {word + digits3 + llama3_tail}},
      {{"jais-2"}, {jais2}},
      {{"k2-horizon"}, {contraction + "|" + prefix + R"([\p{L}\p{M}\x{200C}\x{200D}]+|)" + digits3 + llama3_tail}},

      {{"qwen2", "deepseek-r1-qwen", "megrez", "kormo", "f2llmv2", "domyn-edge", "stablelm2", "hunyuan", "solar-open",
        "grok-2", "bailingmoe", "bailingmoe2", "llada-moe"},
       {qwen2}},
      {{"qwen35"}, {qwen35}},
      {{"qwen4"}, {qwen35}, ignore_merges},
      {{"laguna"}, {lines, qwen2}},
      {{"ufakzeka"}, {word + digit + llama3_tail}},
      {{"seed-coder"}, {contraction + "|" + word + digit + symbols + whitespace}},
      {{"exaone-moe"},
       {contraction + "|" + prefix + format_phrase(R"(\p{L})") + digit + symbols + R"([\r\n/]?)" + whitespace}},
      {{"raon"},
       {" ?" + cjk_run + "| ?" + format_phrase(R"([^\P{L})" + cjk + "]") + right_aligned_digits + o200k_tail},
       0,
       normalize_nfc},

      {{"tekken", "pixtral"}, {tekken}, ignore_merges | add_bos},
      {{"nemotron-3.5-embed"}, {tekken}, ignore_merges | add_bos, remove_bracket_non_joiners},
      {{"tekken-num3"}, {tekken_word + right_aligned_digits + o200k_tail}, ignore_merges | add_bos},
      {{"gpt-4o", "llama4", "kanana2", "talkie", "minimax-m2"}, {gpt4o}},
      {{"inkling2", "granite-embed-multi-97m"}, {gpt4o}, ignore_merges},
      {{"tiny_aya", "cohere2moe"}, {afmoe_digits, o200k_word + "|" + digits3 + o200k_tail}},
      {{"kimi-k2"}, {"[" + han + "]+|" + kimi_word + "|" + digits3 + llama3_tail}, optional_merges},
      {{"flint"}, {digits3, cjk_run, o200k_word + deepseek3_tail}},
      {{"youtu"},
       {format_class_run("AC00-D7A3 3131-318E") + "|" +
            format_class_run("FF01 2026 201C 201D 2018 2019 2014 FF1A FF1B FF0C 3001-303F FE30-FE4F") + "|" +
            format_class_run("3105-312F") + "|" + cjk_run,
        o200k_word + "|" + digit + o200k_tail},
       ignore_merges},

      {{"deepseek-v3", "hunyuan-dense", "hy_v4", "joyai-llm"}, {digits3, cjk_run, deepseek3_word + deepseek3_tail}},
      {{"spark2_5"}, {digits3, cjk_run, deepseek3_word + R"(| ?[\p{P}\p{S}]+|[\r\n])" + spaces, digit}},
      {{"afmoe"},
       {afmoe_digits,
        format_class_run("E40-EFF 1000-109F 1100-11FF 1780-17FF 2F00-2FDF 3040-30FF 3400-4DBF 4E00-FAFF FF65-FF9F"),
        deepseek3_word + deepseek3_tail}},
      {{"deepseek-coder"}, {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", deepseek_scripts, digit}},
      {{"deepseek-llm"},
       {R"([\r\n])", R"(\s?)" + format_class_run(cased_letter_ranges),
        R"(\s?)" + format_class_run("21-2F 3A-7E FF01-FF0F FF1A-FF5E 2018-201F 3000-3002"), R"(\s++(*SKIP)\z)",
        deepseek_scripts, R"(\p{N}+)"}},

      {{"bloom", "poro-chat", "gpt3-finnish"}, {bloom}},
      {{"viking"}, {bloom, digit}},
      // A segment ends before each right-aligned group of three ASCII digits.
      {{"superbpe"}, {R"(\p{N}+)", R"((?<=[0-9])[0-9]{3}(?=[0-9])|(?s:.+?)(?=(?:[0-9]{3})++(?![0-9])|\z))"}},
      {{"zonos3"}, {digits3 + R"(| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S))"}},

      {{"gemma4", "granite-embed-multi-311m"}, {lines}, character_level | escape_whitespace | whole_newline_runs},
      {{"mmbert"}, {lines}, character_level | escape_whitespace | whole_newline_runs | prepend_metaspace},
      {{"sarvam-moe", "domyn-small"}, {lines}, character_level | escape_whitespace},
      {{"soprano"},
       {R"(\p{N}|\s+|[\p{L}_]+|[^\s\p{L}\p{N}_]+)"},
       character_level | no_byte_fallback,
       normalize_soprano},
      {{"whitespace"}, {R"(\S+)"}, character_level},
  };
}

// Maps a publisher's spelling of a pattern, and the spelling in the rules, to the same string.
std::string canonicalize_pattern(std::string_view pattern) {
  std::string result;
  while (!pattern.empty()) {
    const auto [code_point, byte_count] = jinja::first_character(pattern);
    result += code_point < 0x80 ? std::string(1, pattern[0]) : std::format("\\x{{{:X}}}", uint32_t{code_point});
    pattern.remove_prefix(byte_count);
  }
  const std::string contraction = contraction_pattern;
  const std::string published_contraction = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
  const std::string upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
  const std::string lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
  const std::string cjk = format_class_members(cjk_ranges);
  const std::string raon_word = "(?:(?:(?![" + cjk + R"(])\p{L})\p{M}*)+)";
  const std::string raon_letter = R"([^\P{L})" + cjk + "]";
  const std::pair<std::string, std::string> substitutions[] = {
      {published_contraction + "?", "(?:" + contraction + ")?"},
      {published_contraction, contraction},
      {"'(?i:[sdmt]|ll|ve|re)", contraction},
      {R"(\p{N}]?+)", R"(\p{N}]?)"},
      {R"(\p{N}]++)", R"(\p{N}]+)"},
      {R"(\p{N}\r\n]+)", R"(\p{N}]+)"},
      {R"(\s*[\r\n]|)", R"(\s*[\r\n]+|)"},
      {R"(\p{N}{1}|)", R"(\p{N}|)"},
      {R"(\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N})))", right_aligned_digits_pattern},
      {R"((?!\p{N}))|\p{N}{1,2}|)", R"((?!\p{N}))|)"},
      {R"(\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff)", cjk},
      {raon_word + "(?: " + raon_word + ")*", raon_letter + "(?: ?" + raon_letter + R"(|\p{M})*+)"},
      {R"(\s|[.,!?)", R"(\s|.,!?)"},
      {R"(\x{60C}])]+)", R"(\x{60C})]+)"},
      {R"((?:\p{L}|\p{M}|\u200C|\u200D)+)", R"([\p{L}\p{M}\x{200C}\x{200D}]+)"},
      {R"((?:\p{L}\p{M}*(?: \p{L}\p{M}*)*)+)", R"(\p{L}(?: ?\p{L}|\p{M})*+)"},
      {R"(!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~)", ascii_punctuation_members},
      {format_letter_class("a-z"), upper},
      {format_letter_class("A-Z"), lower},
      {format_letter_class(R"(\p{Ll})"), upper},
      {format_letter_class(R"(\p{Lu})"), lower},
  };
  for (const auto& [target, replacement] : substitutions) result = replace_substring(result, target, replacement);
  return result;
}

}  // namespace

std::span<const PretokenizerRule> get_pretokenizer_rules() {
  static const std::vector<PretokenizerRule> rules = create_pretokenizer_rules();
  return rules;
}

const PretokenizerRule& get_pretokenizer_rule(std::string_view name, std::string_view origin) {
  for (const PretokenizerRule& rule : get_pretokenizer_rules()) {
    if (std::ranges::find(rule.names, name) != rule.names.end()) return rule;
  }
  throw Error("{}: the pre-tokenizer '{}' is not supported; update ochre, or choose another model", origin, name);
}

std::string get_byte_level_pattern() {
  return R"('(?:[stmd]|[rv]e|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
}

std::string_view identify_pretokenizer(std::span<const std::string> patterns, bool ignores_merges) {
  std::string_view first_match;
  for (const PretokenizerRule& rule : get_pretokenizer_rules()) {
    if (rule.has_option(PretokenizerRule::character_level)) continue;
    if (!std::ranges::equal(patterns, rule.patterns, {}, canonicalize_pattern, canonicalize_pattern)) continue;
    if (rule.has_option(PretokenizerRule::ignore_merges) == ignores_merges) return rule.names.front();
    if (first_match.empty()) first_match = rule.names.front();
  }
  return first_match;
}

}  // namespace ochre
