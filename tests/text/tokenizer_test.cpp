#include "text/tokenizer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <format>
#include <random>

#include "support/files.h"
#include "text/vocabulary.h"

namespace ochre {
namespace {

using gguf::Value;
using Pieces = std::vector<std::string>;
using Ranges = std::vector<std::pair<size_t, size_t>>;

// A vocabulary in the making. It starts with <unk>, <s>, </s> and the 256 bytes.
struct Draft {
  Draft(const std::string& model, const std::string& pre) {
    set("model", Value::text(model));
    set("pre", Value::text(pre));
    set("bos_token_id", Value::u32(1));
    set("eos_token_id", Value::u32(2));
    add("<unk>", TokenKind::unknown);
    add("<s>", TokenKind::control);
    add("</s>", TokenKind::control);
    for (int byte = 0, spare = 256; byte < 256; ++byte) {
      const int code = (byte > 32 && byte < 127) || (byte > 160 && byte != 173) ? byte : spare++;
      if (model != "gpt2") {
        add(std::format("<0x{:02X}>", byte), TokenKind::byte);
      } else {
        add(code < 128 ? std::string(1, code) : std::string{char(0xC0 | code >> 6), char(0x80 | (code & 63))});
      }
    }
  }

  void set(const std::string& key, Value value) { metadata.values["tokenizer.ggml." + key] = std::move(value); }

  // Earlier tokens score higher.
  Token add(const std::string& text, TokenKind kind = TokenKind::normal) {
    tokens.push_back(text);
    kinds.push_back(static_cast<int>(kind));
    scores.push_back(-static_cast<double>(scores.size()));
    return static_cast<Token>(tokens.size() - 1);
  }

  void merge(const std::string& left, const std::string& right) {
    merges.push_back(left + ' ' + right);
    if (std::ranges::find(tokens, left + right) == tokens.end()) add(left + right);
  }

  gguf::Metadata finish() {
    set("tokens", Value::texts(tokens));
    set("token_type", Value::i32s(kinds));
    set("scores", Value::f32s(scores));
    set("merges", Value::texts(merges));
    return metadata;
  }

  gguf::Metadata metadata{"model.gguf"};
  Pieces tokens, merges;
  std::vector<int64_t> kinds;
  std::vector<double> scores;
};

Pieces pieces(const Tokenizer& tokenizer, std::string_view text, EncodeOptions options = {.add_special = false}) {
  Pieces result;
  for (const Token token : tokenizer.encode(text, options)) result.push_back(tokenizer.piece(token, true));
  return result;
}

std::string round_trip(const Tokenizer& tokenizer, std::string_view text) {
  std::string result;
  for (const Token token : tokenizer.encode(text, {.parse_special = false})) result += tokenizer.piece(token);
  return result;
}

// The definition of BPE, with no care for speed.
Pieces merge_slowly(const std::string& word, const Pieces& merges) {
  Pieces symbols;
  for (const char letter : word) symbols.emplace_back(1, letter);
  while (true) {
    auto best = merges.end();
    size_t place = 0;
    for (size_t at = 0; at + 1 < symbols.size(); ++at) {
      const auto rank = std::find(merges.begin(), best, symbols[at] + ' ' + symbols[at + 1]);
      if (rank != best) best = rank, place = at;
    }
    if (best == merges.end()) return symbols;
    symbols[place] += symbols[place + 1];
    symbols.erase(symbols.begin() + place + 1);
  }
}

TEST(BytePairs, MergesByRankAndLeftmostOnTies) {
  std::mt19937 random(2);
  for (int round = 0; round < 40; ++round) {
    Draft draft("gpt2", "qwen2");
    Pieces known = {"a", "b", "c"};
    for (int step = 0; step < 25; ++step) {
      const std::string left = known[random() % known.size() / 2];
      const std::string right = known[random() % known.size()];
      draft.merge(left, right);
      known.push_back(left + right);
    }
    std::ranges::shuffle(draft.merges, random);
    const Tokenizer tokenizer(draft.finish());
    for (int trial = 0; trial < 20; ++trial) {
      std::string word(1 + random() % 40, 'a');
      for (char& letter : word) letter = "aabc"[random() % 4];
      ASSERT_EQ(pieces(tokenizer, word), merge_slowly(word, draft.merges)) << word;
    }
  }
}

TEST(BytePairs, Llama3TakesWholeWordsAndStartsWithBos) {
  for (const std::string pre : {"llama-bpe", "tekken", "lfm2", "qwen2"}) {
    Draft draft("gpt2", pre);
    draft.add("Ġab");
    const Tokenizer tokenizer(draft.finish());
    EXPECT_EQ(pieces(tokenizer, " ab", {}), (pre == "qwen2" ? Pieces{" ", "a", "b"} : Pieces{"<s>", " ab"})) << pre;
  }
}

TEST(BytePairs, IgnoreMergesAndAddBosAreIndependent) {
  for (const std::string pre : {"glm4", "minicpm5", "qwen4", "chameleon"}) {
    Draft draft("gpt2", pre);
    draft.add("ab");
    const Pieces expected = pre == "chameleon" ? Pieces{"<s>", "a", "b"} : Pieces{"ab"};
    EXPECT_EQ(pieces(Tokenizer(draft.finish()), "ab", {}), expected) << pre;
  }
}

TEST(BytePairs, NormalizesTextIfTheRuleRequiresIt) {
  const std::string text = "e\u0301[\u200C<\u200C\u200C";
  EXPECT_EQ(round_trip(Tokenizer(Draft("gpt2", "raon").finish()), text), "\u00E9[\u200C<\u200C\u200C");
  EXPECT_EQ(round_trip(Tokenizer(Draft("gpt2", "nemotron-3.5-embed").finish()), text), "e\u0301[<\u200C");
  EXPECT_EQ(round_trip(Tokenizer(Draft("gpt2", "tekken").finish()), text), text);
}

TEST(BytePairs, OnlyKimiLoadsWithoutMerges) {
  gguf::Metadata metadata = Draft("gpt2", "kimi-k2").finish();
  metadata.values.erase("tokenizer.ggml.merges");
  EXPECT_EQ(pieces(Tokenizer(metadata), "ab"), (Pieces{"a", "b"}));
  metadata.values["tokenizer.ggml.pre"] = Value::text("qwen2");
  EXPECT_TRUE(test::fails_with("tokenizer.ggml.merges", [&] { Tokenizer{metadata}; }));
}

TEST(BytePairs, ReadsOllamaGptOssMetadata) {
  Draft draft("gpt2", "default");
  draft.metadata.values["general.architecture"] = Value::text("gptoss");
  draft.merge("a", "'");
  draft.add("<|return|>");
  draft.add("<|call|>");
  const Token message_end = draft.add("<|end|>");
  const Token listed_end = draft.add("<listed>");
  draft.set("eos_token_ids", Value::i32s({listed_end, message_end, -1, 100000}));
  const Tokenizer tokenizer(draft.finish());
  EXPECT_EQ(pieces(tokenizer, "a's"), (Pieces{"a'", "s"}));
  EXPECT_TRUE(tokenizer.ends_generation(listed_end));
  EXPECT_FALSE(tokenizer.ends_generation(message_end));
}

// A vocabulary with <0xXX> byte tokens, under tokenizer.ggml.model = "gpt2".
Draft create_character_vocabulary(const std::string& pre) {
  Draft draft("llama", pre);
  draft.set("model", Value::text("gpt2"));
  for (const char* text : {"a", "b", "é", "▁", " ", "\n", "\n\n"}) draft.add(text);
  draft.add("<mask>", TokenKind::control);
  draft.merge("a", "▁");
  draft.merge("▁", "a");
  draft.merge("a", "é");
  return draft;
}

TEST(CharacterPairs, AppliesTheWhitespaceOptionsOfTheRule) {
  const std::pair<std::string, Pieces> cases[] = {
      {"sarvam-moe", {"a ", "aé", "\n", "\n", "b", " ", "<mask>", "c"}},
      {"granite-embed-multi-311m", {"<s>", "a ", "aé", "\n\n", "b", " ", "<mask>", "c"}},
      {"mmbert", {" a", " a", "é", "\n\n", " ", "b", "<mask>", " ", "c"}},
  };
  for (const auto& [pre, expected] : cases) {
    EXPECT_EQ(pieces(Tokenizer(create_character_vocabulary(pre).finish()), "a aé\n\nb <mask>c", {}), expected) << pre;
  }
}

TEST(CharacterPairs, SopranoLowercasesAndHasNoByteFallback) {
  const Tokenizer tokenizer(create_character_vocabulary("soprano").finish());
  EXPECT_EQ(pieces(tokenizer, "AÉ\t\n b中"), (Pieces{"aé", " ", "b", "<unk>"}));
}

TEST(CharacterPairs, WhitespaceModelRemovesWhitespace) {
  Draft draft = create_character_vocabulary("whitespace");
  draft.set("model", Value::text("whitespace"));
  EXPECT_EQ(pieces(Tokenizer(draft.finish()), " aé\u3000\nA"), (Pieces{"aé", "A"}));
  draft.set("normalizer.lowercase", Value::boolean(true));
  EXPECT_EQ(pieces(Tokenizer(draft.finish()), "A É"), (Pieces{"a", "é"}));
}

TEST(Tokenizer, PrependSchemeFirstAddsASpaceAtTheStartOnly) {
  for (const std::string model : {"llama", "gpt2"}) {
    Draft draft = create_character_vocabulary("domyn-small");
    draft.set("model", Value::text(model));
    draft.set("metaspace.prepend_scheme", Value::text("first"));
    const Tokenizer tokenizer(draft.finish());
    EXPECT_EQ(pieces(tokenizer, "a</s>a"), (Pieces{" a", "</s>", "a"})) << model;
    EXPECT_EQ(pieces(tokenizer, " a"), (Pieces{" a"})) << model;
    EXPECT_EQ(pieces(tokenizer, "<s>a"), (Pieces{"<s>", "a"})) << model;
  }
}

TEST(Tokenizer, Phi3SpecialTokensStripFollowingWhitespace) {
  Draft draft("gpt2", "qwen2");
  draft.metadata.values["general.name"] = Value::text("Phi-3 Mini");
  EXPECT_EQ(pieces(Tokenizer(draft.finish()), "<s> a</s> \nb"), (Pieces{"<s>", " ", "a", "</s>", "b"}));
}

TEST(BytePairs, ReplacesAStrayByteThatHasNoToken) {
  Draft draft("gpt2", "smollm");
  draft.tokens[3 + 0xFF] = "gone";
  EXPECT_EQ(round_trip(Tokenizer(draft.finish()), "a\xFF\x80z"), "a\uFFFD\x80z");
}

TEST(SentencePiece, MergesByScoreAndFallsBackToBytes) {
  Draft draft("llama", "default");
  for (const char* text : {"bc", "ab", "▁a", "▁", "a", "b", "c"}) draft.add(text);
  const Tokenizer tokenizer(draft.finish());
  EXPECT_EQ(pieces(tokenizer, "abc é", {}), (Pieces{"<s>", " a", "bc", " ", "\xC3", "\xA9"}));
  EXPECT_EQ(pieces(tokenizer, "b</s>a"), (Pieces{" ", "b", "</s>", " a"}));
  EXPECT_EQ(pieces(tokenizer, "", {}), (Pieces{"<s>"}));

  draft.set("add_space_prefix", Value::boolean(false));
  draft.set("add_bos_token", Value::boolean(false));
  draft.set("add_eos_token", Value::boolean(true));
  EXPECT_EQ(pieces(Tokenizer(draft.finish()), "ab", {}), (Pieces{"ab", "</s>"}));
}

TEST(SentencePiece, ATokenMaySpanWords) {
  Draft draft("llama", "default");
  for (const char* text : {"▁a", "▁b", "▁a▁b"}) draft.add(text);
  EXPECT_EQ(pieces(Tokenizer(draft.finish()), "a b a"), (Pieces{" a b", " a"}));
}

TEST(SentencePiece, MergesNeverSpellAControlToken) {
  Draft draft("llama", "default");
  draft.add("<s");
  draft.set("add_space_prefix", Value::boolean(false));
  EXPECT_EQ(pieces(Tokenizer(draft.finish()), "<s>", {false, false}), (Pieces{"<s", ">"}));
}

TEST(Vocabulary, UserDefinedTagsAreNotPlainTokens) {
  Draft draft("gpt2", "qwen2");
  draft.add("</think>", TokenKind::user_defined);
  draft.add("[THINK]", TokenKind::user_defined);
  const Token indent = draft.add("    ", TokenKind::user_defined);
  const Vocabulary vocabulary(draft.finish());
  EXPECT_EQ(vocabulary.find_plain("</think>"), no_token);
  EXPECT_EQ(vocabulary.find_plain("[THINK]"), no_token);
  EXPECT_EQ(vocabulary.find_plain("    "), indent);
}

TEST(Tokenizer, KeepsArbitraryBytes) {
  std::mt19937 random(3);
  for (const std::string model : {"gpt2", "llama"}) {
    Draft draft(model, "qwen2");
    draft.add("▁");
    draft.set("add_space_prefix", Value::boolean(false));
    std::string text(50000, '\0');
    for (char& byte : text) byte = static_cast<char>(random());
    EXPECT_TRUE(round_trip(Tokenizer(draft.finish()), text) == text) << model;
  }
}

// Quadratic merging would run for hours.
TEST(Tokenizer, TakesAMegabyteWord) {
  for (const std::string model : {"gpt2", "llama"}) {
    Draft draft(model, "qwen2");
    draft.set("add_space_prefix", Value::boolean(false));
    draft.merge("a", "a");
    draft.merge("aa", "aa");
    const Token four = static_cast<Token>(draft.tokens.size() - 1);
    const auto tokens = Tokenizer(draft.finish()).encode(std::string(1 << 20, 'a'), {.add_special = false});
    EXPECT_TRUE(tokens == std::vector<Token>(1 << 18, four)) << model;
  }
}

TEST(Tokenizer, LongerSpecialTokensWin) {
  Draft draft("gpt2", "qwen2");
  draft.add("ab", TokenKind::user_defined);
  draft.add("bcd", TokenKind::control);
  const Tokenizer tokenizer(draft.finish());
  EXPECT_EQ(pieces(tokenizer, "abcdab"), (Pieces{"a", "bcd", "ab"}));
  EXPECT_EQ(pieces(tokenizer, "abcd", {false, false}), (Pieces{"ab", "c", "d"}));
}

TEST(Tokenizer, ControlTextThatTouchesAPlainRangeStaysText) {
  Draft draft("gpt2", "qwen2");
  draft.add("<t>", TokenKind::user_defined);
  const Tokenizer tokenizer(draft.finish());
  const std::string text = "<s><s><s><t>";
  EXPECT_EQ(tokenizer.find_control_text(text), (Ranges{{0, 3}, {3, 6}, {6, 9}}));
  const auto with = [&](const Ranges& ranges) { return pieces(tokenizer, text, {false, true, ranges}); };
  for (const Ranges& ranges : {Ranges{{3, 6}}, Ranges{{4, 5}}, Ranges{{1, 1}, {3, 3}, {5, 6}, {9, 12}}}) {
    EXPECT_EQ(with(ranges), (Pieces{"<s>", "<", "s", ">", "<s>", "<t>"}));
  }
  EXPECT_EQ(with({{2, 4}}), (Pieces{"<", "s", ">", "<", "s", ">", "<s>", "<t>"}));
}

TEST(Tokenizer, KnowsEveryEndOfGeneration) {
  Draft draft("gpt2", "qwen2");
  const Token by_spelling = draft.add("<|im_end|>");
  const Token by_key = draft.add("<stop>", TokenKind::control);
  const Token unused = draft.add("[PAD261]", TokenKind::unused);
  draft.set("eot_token_id", Value::u32(by_key));
  const Tokenizer tokenizer(draft.finish());
  for (Token token = 0; token < tokenizer.size(); ++token) {
    EXPECT_EQ(tokenizer.ends_generation(token), token == 2 || token == by_spelling || token == by_key) << token;
  }
  EXPECT_EQ(tokenizer.piece(by_spelling), "");
  EXPECT_EQ(tokenizer.piece(by_spelling, true), "<|im_end|>");
  EXPECT_EQ(tokenizer.piece(unused, true), "");
  EXPECT_TRUE(test::fails_with("outside the vocabulary", [&] { tokenizer.piece(tokenizer.size()); }));
}

TEST(Tokenizer, DetectsEndTokensBySpellingKeyAndPretokenizer) {
  for (const std::string pre : {"flint", "qwen2"}) {
    Draft draft("gpt2", pre);
    std::vector<Token> expected = {2};
    for (const char* text : {"<|eot|>", "[EOS]", "[e~[", "<|flush|>", "<|calls|>", "<|fim_repo|>"}) {
      expected.push_back(draft.add(text));
    }
    draft.add("<|end|>");      // continues generation beside <|flush|> and <|calls|>
    draft.add("<|fim_pad|>");  // the key takes precedence
    draft.set("fim_pad_token_id", Value::u32(expected.emplace_back(draft.add("<padding>"))));
    if (const Token token = draft.add("<|observation|>"); pre == "flint") expected.push_back(token);
    const Tokenizer tokenizer(draft.finish());
    std::vector<Token> actual;
    for (Token token = 0; token < tokenizer.size(); ++token) {
      if (tokenizer.ends_generation(token)) actual.push_back(token);
    }
    EXPECT_EQ(actual, expected) << pre;
  }
}

TEST(Tokenizer, IgnoresAStartTokenOutsideTheVocabulary) {
  Draft draft("gpt2", "llama-bpe");
  draft.set("bos_token_id", Value::u32(UINT32_MAX));
  const Tokenizer tokenizer(draft.finish());
  EXPECT_EQ(tokenizer.bos(), std::nullopt);
  EXPECT_EQ(pieces(tokenizer, "a", {}), Pieces{"a"});
}

TEST(Tokenizer, GptOssGoesOnAfterAMessage) {
  Draft draft("gpt2", "gpt-4o");
  const Token end = draft.add("<|end|>", TokenKind::control);
  EXPECT_TRUE(Tokenizer(draft.finish()).ends_generation(end));
  const Token answer = draft.add("<|return|>", TokenKind::control);
  const Token call = draft.add("<|call|>", TokenKind::control);
  const Tokenizer tokenizer(draft.finish());
  EXPECT_FALSE(tokenizer.ends_generation(end));
  EXPECT_TRUE(tokenizer.ends_generation(answer) && tokenizer.ends_generation(call));
  EXPECT_EQ(tokenizer.piece(end) + tokenizer.piece(answer), "<|end|>");
  EXPECT_EQ(tokenizer.encode("<|end|>", {.parse_special = false}).size(), 7U);
}

TEST(Tokenizer, GemmaEndsWithItsTurnAndNotWithHtml) {
  for (const auto& [mark, turn_end] :
       {std::pair{"<start_of_turn>", "<end_of_turn>"}, {"<|tool_response>", "<turn|>"}}) {
    Draft draft("llama", "default");
    draft.add(mark, TokenKind::control);
    draft.set("eos_token_id", Value::u32(draft.add("<eos>")));
    const Token end = draft.add(turn_end);
    const Tokenizer tokenizer(draft.finish());
    EXPECT_TRUE(tokenizer.ends_generation(end));
    EXPECT_FALSE(tokenizer.ends_generation(2));
  }
}

TEST(Tokenizer, Gemma4MergesByRankWithinLines) {
  Draft draft("gemma4", "");
  for (const char* text : {"a", "b", "▁", "\n", "ab", "\n\n\n"}) draft.add(text);
  draft.merge("a", "\n");
  draft.merge("▁", "a");
  draft.merge("a", "b");
  draft.merge("\n", "\n");
  draft.set("add_bos_token", Value::boolean(false));
  const Tokenizer tokenizer(draft.finish());
  EXPECT_EQ(pieces(tokenizer, "ab ab"), (Pieces{"ab", " a", "b"}));
  EXPECT_EQ(pieces(tokenizer, "a\n\n\nb\n\n\n\n"), (Pieces{"a", "\n\n\n", "b", "\n\n", "\n\n"}));
  EXPECT_EQ(round_trip(tokenizer, " é\xFF\n"), " é\xFF\n");
  EXPECT_TRUE(tokenizer.adds_bos());
}

TEST(Tokenizer, RefusesABadVocabulary) {
  const auto refused = [](std::string_view words, const std::string& model, const std::string& key, Value value) {
    gguf::Metadata metadata = Draft(model, "qwen2").finish();
    metadata.values["tokenizer.ggml." + key] = std::move(value);
    return test::fails_with(words, [&] { Tokenizer{metadata}; });
  };
  EXPECT_TRUE(refused("model.gguf: the tokenizer 'bert'", "gpt2", "model", Value::text("bert")));
  EXPECT_TRUE(refused("pre-tokenizer 'new'", "gpt2", "pre", Value::text("new")));
  EXPECT_TRUE(refused("prepend_scheme is 'last'", "llama", "metaspace.prepend_scheme", Value::text("last")));
  EXPECT_TRUE(refused("vocabulary is empty", "gpt2", "tokens", Value::texts({})));
  EXPECT_TRUE(refused("1 token types for 259", "gpt2", "token_type", Value::i32s({1})));
  EXPECT_TRUE(refused("lacks a score", "llama", "scores", Value::f32s({1})));
}

}  // namespace
}  // namespace ochre
