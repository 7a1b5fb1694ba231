#include "text/pretokenizer.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "support/files.h"

namespace ochre {
namespace {

using Words = std::vector<std::string>;

Words cut(std::string_view name, std::string_view text) {
  Words words;
  Pretokenizer(get_pretokenizer_rule(name, "test")).split(text, [&](std::string_view word) {
    words.emplace_back(word);
  });
  return words;
}

TEST(Pretokenizer, CutsContractionsNumbersAndWhitespace) {
  const std::string text = "I'M 12345  ok!\n\n x";
  EXPECT_EQ(cut("llama-bpe", text), (Words{"I", "'M", " ", "123", "45", " ", " ok", "!\n\n", " x"}));
  EXPECT_EQ(cut("qwen2", text), (Words{"I", "'M", " ", "1", "2", "3", "4", "5", " ", " ok", "!\n\n", " x"}));
  EXPECT_EQ(cut("gpt-2", text), (Words{"I", "'", "M", " 12345", " ", " ok", "!", "\n\n", " x"}));
  EXPECT_EQ(cut("smollm", text), (Words{"I", "'", "M", " ", "1", "2", "3", "4", "5", " ", " ok", "!", "\n\n", " x"}));
}

TEST(Pretokenizer, TreatsMarksAsEachFamilyDoes) {
  EXPECT_EQ(cut("qwen35", "e\u0301a"), (Words{"e\u0301a"}));
  EXPECT_EQ(cut("qwen2", "e\u0301a"), (Words{"e", "\u0301a"}));
  EXPECT_EQ(cut("gpt-2", "e\u0301a"), (Words{"e", "\u0301", "a"}));
}

TEST(Pretokenizer, TekkenCutsAtCapitals) {
  EXPECT_EQ(cut("tekken", "getHTTPServer ABC;\n/x"), (Words{"get", "HTTPServer", " ABC", ";\n/", "x"}));
}

TEST(Pretokenizer, Gpt4oKeepsContractionsWithTheirWords) {
  EXPECT_EQ(cut("gpt-4o", "getHTTP I'M don't 12345"), (Words{"get", "HTTP", " I'M", " don't", " ", "123", "45"}));
}

TEST(Pretokenizer, DeepSeekCutsInPasses) {
  EXPECT_EQ(cut("deepseek-v3", "a.b 1234中文c"), (Words{"a", ".b", " ", "123", "4", "中文", "c"}));
  EXPECT_EQ(cut("deepseek-coder", "a, b\n12"), (Words{"a", ",", " b", "\n", "1", "2"}));
  EXPECT_EQ(cut("deepseek-llm", "aб 中 12  "), (Words{"a", "б", " ", "中", " ", "12", "  "}));
}

TEST(Pretokenizer, KnowsUnicodeWhitespace) {
  EXPECT_EQ(cut("gpt-2", "!\u0085!\u3000!\u180E!"), (Words{"!", "\u0085", "!", "\u3000", "!\u180E!"}));
}

TEST(Pretokenizer, SplitsAsEachRuleDefines) {
  const std::pair<std::string_view, Words> cases[] = {
      {"glm4", {"a", "'\u017F", "t", " ", "123", "4"}},
      {"minicpm5", {"a", "  ", "123", "4", "'s"}},
      {"bilge", {"Ali", "'de", " ", "123", "4"}},
      {"ufakzeka", {"Ali", "'den", " ", "1", "2"}},
      {"seed-coder", {"a", ";", "\n\n", "1", "2"}},
      {"jais-2", {"a", "    ", "  ", " ", " b", "     \n", "  ", " ", "\tc"}},
      {"k2-horizon", {" a\u200Cb\u0301", "123", "4"}},
      {"laguna", {"a", ";", "\n\n", " ", " b"}},
      {"exaone-moe", {"two words", ",", " and more", ";\n", "\n"}},
      {"raon", {"two words", " 中文", "a", " ", "1", "234", "567"}},
      {"pixtral", {"e\u0301aÉ", "Ab", "1", "2"}},
      {"tekken-num3", {"a", "12", "345", "678", "b", "123"}},
      {"tiny_aya", {"é", "Éa's", " ", " ", "1", "234"}},
      {"kimi-k2", {"中文", "かなa's", "É", "123", "4"}},
      {"flint", {"é", "Éa's", "中かな", "123", "4", " ~!\n"}},
      {"youtu", {"한글", "\u3001\u2026", "中", "ㄅ", "a", "B", "1", "2"}},
      {"deepseek-v3", {" ~!", " a"}},
      {"spark2_5", {"a", ";", "\n", "\n", "1", "2"}},
      {"afmoe", {"a", " ", " ", "1", "234", "中한", "a"}},
      {"bloom", {"a1's", ", (", " b", "\u3002\n"}},
      {"viking", {"a", "1", "2", " b"}},
      {"superbpe", {"two words ", "1", "234", "567\u0663", "890", "."}},
      {"zonos3", {"two words, more ", "123", "4", " ...\n", "a", " ", " b"}},
      {"chameleon", {"a", "    ", "  ", " b", "!", "!", "1", "2", "IMGIMGABZ", "c"}},
      {"soprano", {"a_b", "1", "2", " ", "?!"}},
  };
  for (const auto& [name, words] : cases) {
    std::string text;
    for (const std::string& word : words) text += word;
    EXPECT_EQ(cut(name, text), words) << name;
  }
}

TEST(Pretokenizer, KeepsEveryByte) {
  std::mt19937 random(1);
  for (const PretokenizerRule& rule : get_pretokenizer_rules()) {
    std::string text(20000, '\0');
    for (char& byte : text) byte = static_cast<char>(random());
    std::string joined;
    for (const std::string& word : cut(rule.names[0], text)) joined += word;
    EXPECT_TRUE(joined == text) << rule.names[0];
  }
}

// A quadratic pattern would not finish here, and a backtracking group would exhaust PCRE2's stack.
TEST(Pretokenizer, SplitsLongRuns) {
  for (const PretokenizerRule& rule : get_pretokenizer_rules()) {
    const Pretokenizer pretokenizer(rule);
    for (const std::string_view unit : {"a", "A", " ", "\u3000", "éA", "7", "a ", "\u0301"}) {
      std::string text = "a";
      while (text.size() < 1 << 17) text += unit;
      text += "7";
      size_t byte_count = 0;
      pretokenizer.split(text, [&](std::string_view word) { byte_count += word.size(); });
      EXPECT_EQ(byte_count, text.size()) << rule.names[0];
    }
  }
}

TEST(Pretokenizer, HasOneRuleForEachName) {
  std::set<std::string_view> names;
  for (const PretokenizerRule& rule : get_pretokenizer_rules()) {
    for (const std::string_view name : rule.names) EXPECT_TRUE(names.insert(name).second) << name;
  }
  EXPECT_TRUE(
      test::fails_with("model.gguf: the pre-tokenizer 'new'", [] { get_pretokenizer_rule("new", "model.gguf"); }));
}

TEST(CharacterBytes, AcceptsWellFormedCharactersAlone) {
  EXPECT_EQ(character_bytes("aé"), 1);
  EXPECT_EQ(character_bytes("éa"), 2);
  EXPECT_EQ(character_bytes("\uD7FF"), 3);
  EXPECT_EQ(character_bytes("\U0010FFFF"), 4);
  for (const std::string_view bad : {"", "\x80", "\xC1\xBF", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xE2\x82", "\xE2\x82z",
                                     "\xF0\x8F\xBF\xBF", "\xF4\x90\x80\x80", "\xF5\x80\x80\x80"}) {
    EXPECT_EQ(character_bytes(bad), 0);
  }
}

}  // namespace
}  // namespace ochre
