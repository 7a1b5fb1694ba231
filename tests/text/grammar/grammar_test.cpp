#include "text/grammar/grammar.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <random>

#include "base/error.h"
#include "text/grammar/expression.h"
#include "text/grammar/schema.h"
#include "text/grammar/small_vocabulary.h"

namespace ochre {
namespace {

using Texts = std::vector<std::string>;
using Tokens = std::vector<Token>;

struct Model {
  explicit Model(const Texts& words = {}, int padding = 0)
      : tokenizer(small_vocabulary(words)), trie(std::make_shared<TokenTrie>(tokenizer, tokenizer.size() + padding)) {}

  std::shared_ptr<Grammar> compile(std::string_view gbnf, const Tokens& spelled = {},
                                   size_t cache_bytes = Grammar::default_cache_bytes) const {
    return std::make_shared<Grammar>(gbnf, trie, spelled, cache_bytes);
  }

  Tokenizer tokenizer;
  std::shared_ptr<const TokenTrie> trie;
};

const Model& bytes() {
  static const Model model;
  return model;
}

Tokens allowed(Constraint& constraint) {
  const std::span<const uint32_t> mask = constraint.allowed();
  Tokens tokens;
  for (Token token = 0; token < static_cast<Token>(32 * mask.size()); ++token) {
    if (has_token(mask, token)) tokens.push_back(token);
  }
  return tokens;
}

Tokens accepted(const Constraint& constraint, const Model& model) {
  Tokens tokens;
  for (Token token = 0; token < model.tokenizer.size(); ++token) {
    if (Constraint(constraint).accept(token)) tokens.push_back(token);
  }
  return tokens;
}

void expect_language(const std::string& gbnf, const Texts& good, const Texts& bad) {
  const auto grammar = bytes().compile(gbnf);
  for (const std::string& text : good) EXPECT_TRUE(matches(grammar, text)) << gbnf << "\nrefused " << text;
  for (const std::string& text : bad) EXPECT_FALSE(matches(grammar, text)) << gbnf << "\ntook " << text;
}

std::string error_of(const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::string times(std::string_view text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

// Every text of the letters, up to a length.
Texts all_texts(std::string_view letters, size_t length) {
  Texts texts = {""};
  for (size_t at = 0; texts[at].size() < length; ++at) {
    for (const char letter : letters) texts.push_back(texts[at] + letter);
  }
  return texts;
}

TEST(Gbnf, ReadsEveryConstruct) {
  expect_language(R"(root ::= "a\x41\u00e9\U0001F600\n\r\t\\\"\[\]")", {"aAé😀\n\r\t\\\"[]"}, {"a"});
  expect_language(R"(root ::= [a-cぁ-ゟ\]+-] [^\n0-9] .)", {"aéx", "あ😀\n", "-xx", "]xx"},
                  {"dxx", "a5x", "ax", "アxx"});
  expect_language(R"(root ::= "a"{2} "b"{ 1 , 2 } "c"{2,} "d"{0})", {"aabcc", "aabbcccc"},
                  {"abcc", "aabbbcc", "aabccd"});
  expect_language(R"(root ::= "ab"+ ("c" | "d")* "e"?)", {"ab", "ababdcde"}, {"", "abb", "abee"});
  expect_language("# a\nroot ::= # b\n  my-1 |\n  ( \"x\" # c\n \"#\" )\nmy-1 ::= | \"y\" # d", {"", "y", "x#"}, {"x"});
  expect_language("root ::= \"a\"\nroot ::= \"b\"", {"b"}, {"a"});
  expect_language(R"(root ::= "a"{999,1000000})", {times("a", 999), times("a", 3000)}, {times("a", 998)});
}

TEST(Gbnf, IgnoresLineEndsAndByteOrderMark) {
  expect_language("\xEF\xBB\xBFroot ::= a # c\r\n\r\na ::= \"x\r\ny\" |\r\n \"z\"\r\n", {"x\ny", "z"}, {"x\r\ny"});
}

TEST(Gbnf, ErrorsNameThePlaceAndTheCause) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "no rule 'root'"},
      {"a ::= root", "no rule 'root'"},
      {"root = \"a\"", "line 1, column 6: expected '::=', found '='"},
      {"root ::= a\r\na ::= \"é\" b", "line 2, column 11: the rule 'b' is not defined"},
      {"\xEF\xBB\xBFroot ::= \"a", "line 1, column 10: this '\"' is never closed"},
      {"root ::= [a", "column 10: this '[' is never closed"},
      {"root ::= (\"a\"\nb ::= \"b\"", "line 1, column 10: this '(' is never closed"},
      {"root ::= \"a\")", "column 13: expected an item, '|' or the next rule, found ')'"},
      {"root ::= *", "column 10: expected an item"},
      {R"(root ::= "\q")", "column 12: expected one of"},
      {R"(root ::= "\u12")", "column 11: this escape needs 4 hexadecimal digits"},
      {R"(root ::= "\uD800")", "column 11: this is not a Unicode character"},
      {"root ::= \"\xFF\"", "column 11: this byte is not UTF-8"},
      {"root ::= [z-a]", "column 11: this range runs backwards"},
      {"root ::= \"a\"{3,2}", "column 13: the least count, 3, is above"},
      {"root ::= \"a\"{x}", "expected a repetition count, found 'x'"},
      {"root ::= \"a\"{1000001}", "can be at most 1000000"},
      {"root ::= \"a\"{1,99999999999999999999}", "can be at most 1000000"},
      {"root ::= <[260]>", "can be at most 259"},
      {"root ::= <nothing>", "<nothing> is not one token of this model"},
      {"root ::= !\"a\"", "expected a token"},
      {"root ::= sum\nsum ::= sum \"+\" | \"1\"", "line 2, column 1: the rule 'sum' is left-recursive"},
      {"root ::= a\na ::= b? a{2} | \"1\"\nb ::= \"b\"", "the rule 'a' is left-recursive"},
      {"root ::= \"a\" root", "no text matches 'root'"},
      {"root ::= " + times("(", 100'000), "column 266: parentheses nest deeper than the limit of 256"},
      {"root ::= " + times(" ", 4 << 20), "the limit is 4194304"},
      {"root ::= \"" + times("a", 2'000'000) + "\"", "limit of 2000000 elements"},
  };
  for (const auto& [gbnf, words] : cases) {
    const std::string message = error_of([&] { bytes().compile(gbnf); });
    EXPECT_NE(message.find(words), std::string::npos) << message << "\nlacks " << words;
  }
}

TEST(Gbnf, LongChainsOfRulesNeedNoDeepRecursion) {
  std::string gbnf = "root ::= r0\nr50000 ::= \"a\"\n";
  for (int i = 0; i < 50'000; ++i) gbnf += std::format("r{} ::= r{} \"b\"?\n", i, i + 1);
  expect_language(gbnf, {"a"}, {"b"});
}

TEST(Matcher, AgreesWithBruteForceOnRandomGrammars) {
  const Texts texts = all_texts("abc", 4);
  const Model model(Texts(texts.begin() + 1, texts.end()));
  std::mt19937 random(7);
  int compiled = 0, matched = 0;
  for (int round = 0; round < 4000; ++round) {
    std::vector<Expression> rules;
    std::string gbnf = "root ::= r0\n";
    for (int i = 0; i < 3; ++i) {
      gbnf += std::format("r{} ::= {}\n", i, rules.emplace_back(Expression::random(random, 2 + round % 2, 3)).gbnf());
    }
    std::shared_ptr<Grammar> grammar;
    const std::string message = error_of([&] { grammar = model.compile(gbnf, {}, round % 4 == 0 ? 0 : 1 << 20); });
    if (message.find("left-recursive") != std::string::npos) continue;
    compiled += grammar ? 1 : 0;
    for (const std::string& text : texts) {
      const bool expected = rules[0].ends(rules, text, {0}).contains(text.size());
      ASSERT_EQ(grammar && matches(grammar, text), expected) << gbnf << text << '\n' << message;
      matched += expected ? 1 : 0;
    }
    if (!grammar) continue;
    Constraint constraint(grammar);
    for (int step = 0; step < 3; ++step) {
      const Tokens tokens = allowed(constraint);
      ASSERT_EQ(tokens, accepted(constraint, model)) << gbnf;
      ASSERT_TRUE(constraint.accept(tokens[random() % tokens.size()]));
    }
  }
  EXPECT_GT(compiled, 300);
  EXPECT_GT(matched, 2000);
}

TEST(Matcher, TakesOnlyWellFormedUtf8) {
  expect_language("root ::= .",
                  {"\x7F", "\xC2\x80", "\xE0\xA0\x80", "\xED\x9F\xBF", "\xEE\x80\x80", "\xF4\x8F\xBF\xBF"},
                  {"\x80", "\xC1\xBF", "\xC2", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF0\x8F\xBF\xBF", "\xF4\x90\x80\x80"});
}

TEST(Matcher, RangesHoldExactlyTheirCharacters) {
  const auto encoded = [](uint32_t code) {
    if (code < 0x80) return std::string(1, static_cast<char>(code));
    std::string text;
    for (uint32_t room = 0x3F; text.empty() || code > room; code >>= 6, room >>= 1) text.insert(0, 1, 0x80 | code % 64);
    return static_cast<char>(0xFF80 >> text.size() | code) + text;
  };
  std::mt19937 random(3);
  const auto any_code = [&] { return static_cast<uint32_t>(random() % (0x110000 >> random() % 14)); };
  for (int round = 0; round < 300; ++round) {
    const auto [first, last] = std::minmax({any_code(), any_code()});
    const auto grammar = bytes().compile(std::format("root ::= [\\U{:08X}-\\U{:08X}] | \"\"", first, last));
    for (const uint32_t near : {first, last, first | 63, first | 4095, last & ~63U, last & ~4095U, any_code()}) {
      for (const uint32_t code : {std::max(near, 1U) - 1, near, near + 1}) {
        const bool inside = code >= first && code <= last && (code < 0xD800 || code > 0xDFFF);
        ASSERT_EQ(matches(grammar, encoded(code)), inside) << first << ' ' << last << ' ' << code;
      }
    }
  }
}

// `accept` reads a token byte by byte, and so checks the shortcuts that masks take.
TEST(Masks, AgreeWithAcceptingEachToken) {
  std::mt19937 random(5);
  const Texts pieces = {"a", "b", "Z", " ", "é", "語", "😀", "1", "<", "/", ">", "\"", "\\", "\n", "\xE8", "\xAA\x9E"};
  Texts words = {"a", "a", "</a>", "</a>1", times("a", 20), times("a", 21), times("語", 20), times("b", 40)};
  words.insert(words.end(), {"a\u2027", "a\u2028", "a\u2029", "a\u2030", "a\u2040"});
  while (words.size() < 900) {
    const size_t alphabet = 1 + random() % pieces.size();
    words.emplace_back();
    for (size_t count = 1 + random() % (2 << random() % 4); count > 0; --count)
      words.back() += pieces[random() % alphabet];
  }
  const Model model(words, 45);
  GrammarBuilder builder;
  const Texts grammars = {
      R"(root ::= ("\"" ([^"\\\x00-\x1F] | "\\" ["\\/b]){2,30} "\"")+)",
      R"(root ::= ([a-zA-Z]{0,25} "1")*)",
      R"(root ::= ([a-zA-Z ]{3,9} "\n" | [^\n]{4} "\n\n")*)",
      R"(root ::= ([^語"]{0,7} "\"" | [^\U0001F600]{3})*)",
      R"(root ::= ([^\u2028\u2029\n]{0,9} "\n")*)",
      R"(root ::= ([^\u2027] [^\u2027] [^\u2030] [^\u2040])*)",
      R"(root ::= ([^<] | "<" root ">")*)",
      R"(root ::= (<think> !<call>{0,3} <call> | [a-z<>]+ | <[260-300,97]> "1")*)",
      builder.finish("(" + builder.text_through("</a>") + " [0-9])+"),
  };
  for (const std::string& gbnf : grammars) {
    for (const size_t cache_bytes : {size_t{4000}, Grammar::default_cache_bytes}) {
      Constraint constraint(model.compile(gbnf, {call_token}, cache_bytes));
      for (int step = 0; step < (cache_bytes == 4000 ? 15 : 150); ++step) {
        const Tokens tokens = allowed(constraint);
        ASSERT_EQ(tokens, accepted(constraint, model)) << gbnf << " at step " << step;
        ASSERT_TRUE(constraint.accept(tokens[random() % tokens.size()]));
      }
    }
  }
}

TEST(Masks, EndTokensWaitForACompleteText) {
  Constraint constraint(bytes().compile(R"(root ::= "a" "b"?)"));
  EXPECT_EQ(allowed(constraint), Tokens{'a'});
  for (const Token token : {end_token, Token{'b'}, -1, 1 << 20}) EXPECT_FALSE(constraint.accept(token));
  ASSERT_TRUE(constraint.accept('a'));
  EXPECT_EQ(allowed(constraint), (Tokens{'b', end_token, other_end_token}));
  EXPECT_TRUE(constraint.accept(end_token));
}

TEST(Masks, ControlTokensMatchOnlyIfSpelledOrNamed) {
  const auto first = [](std::string_view gbnf, const Tokens& spelled) {
    Constraint constraint(bytes().compile(gbnf, spelled));
    return allowed(constraint);
  };
  EXPECT_EQ(first(R"(root ::= "<call>" | "<think>")", {}), (Tokens{'<', think_token}));
  EXPECT_EQ(first(R"(root ::= "<call>")", {call_token}), (Tokens{'<', call_token}));
  EXPECT_EQ(first(R"(root ::= <call> | <[97-98]>)", {}), (Tokens{'a', 'b', call_token}));
  EXPECT_EQ(first(R"(root ::= "<think>" <think>)", {}), Tokens{'<'});
  EXPECT_EQ(first(R"(root ::= !<[0-96,98-255]>)", {}), (Tokens{'a', think_token}));
  EXPECT_EQ(first(R"(root ::= "<|im_end|>")", {other_end_token}), (Tokens{'<', other_end_token}));
  EXPECT_EQ(first(R"(root ::= "<|im_end|>" "a")", {other_end_token}), Tokens{'<'});
}

TEST(Masks, ADeadEndIsAnError) {
  Constraint constraint(bytes().compile(R"(root ::= "a" <[97]>)"));
  EXPECT_NE(error_of([&] { constraint.allowed(); }).find("no token of this model"), std::string::npos);
}

TEST(Directives, SetTakesEachMemberOnceInAnyOrder) {
  const std::string rules = R"(
    empty ::= ""  comma ::= ","  a ::= "a"  b ::= "b"  c ::= "c"  loop ::= "x" loop)";
  expect_language("root ::= @set(empty comma a b? c*)" + rules, {"a", "b,a", "c,a,c,b"},
                  {"", "b", "a,a", "b,a,b", "a,"});
  expect_language("root ::= @set{2,3}(empty comma a b? c*)" + rules, {"c,a", "c,c,a"}, {"a", "c,c,c", "a,c,c,c"});
  Constraint constraint(bytes().compile("root ::= @set(empty comma a loop?)" + rules));
  ASSERT_TRUE(constraint.accept('a'));
  EXPECT_EQ(allowed(constraint), (Tokens{end_token, other_end_token}));
  for (const auto& [body, message] : {std::pair{"@set(empty comma empty?)", "matches empty text"},
                                      {"@set(empty comma root)", "left-recursive"},
                                      {"@set(empty comma loop)", "no text matches"},
                                      {"@set(empty", "expected"},
                                      {"@except(\"\")", "non-empty literal"},
                                      {"@other", "expected @set"}}) {
    const std::string gbnf = rules + "\nroot ::= " + body;
    EXPECT_NE(error_of([&] { bytes().compile(gbnf); }).find(message), std::string::npos) << body;
  }
}

TEST(Directives, ExceptCountsCharactersAndExcludesItsLiteral) {
  expect_language(R"(root ::= @except("<|>"){2,4} "<|>")", {"<|<|>", "<<é|<|>", "ab<|>"},
                  {"a<|>", "<|><|>", "a<|><|>", "abcde<|>"});
}

// Tokens that span keys, and a cache so small that every step imports the matched members.
TEST(Masks, ExcludeExactlyTheTokensThatRepeatAKey) {
  const Model model({R"(")",    R"(":)", R"(":1,)", R"(a":1,"a")", R"(,"a")",    R"(,"")", R"({"a":1,"a)",
                     R"("a":)", "ab",    "1,",      R"(1,"b)",     R"(\u0061")", "},",     R"(":{")",
                     "a:1,a:",  ",a:",   ",b",      "a:",          "{a:",        "<|\"|>", "<|\"|>a<"});
  std::mt19937 random(1);
  for (const char* schema :
       {R"({"additionalProperties": {"anyOf": [{"const": 1}, {"$ref": "#"}]}})",
        R"({"additionalProperties": {"const": 1}, "propertyNames": {"pattern": "^(a|ab|b)$"}})",
        R"({"properties": {"a": {"const": 1}, "b": {"$ref": "#"}}, "additionalProperties": {"const": 1}})"}) {
    for (const std::string_view delimiter : {"", "<|\"|>"}) {
      GrammarBuilder builder;
      const std::string root = builder.write_arguments(nlohmann::ordered_json::parse(schema),
                                                       {.string_delimiter = delimiter}, Strictness::refuse);
      for (int round = 0; round < 20; ++round) {
        Constraint constraint(
            model.compile(builder.finish(root), {}, round % 10 == 0 ? 0 : Grammar::default_cache_bytes));
        std::string text;
        for (int step = 0; step < (round % 10 == 0 ? 8 : 25) && !constraint.complete(); ++step) {
          const Tokens tokens = allowed(constraint);
          ASSERT_EQ(tokens, accepted(constraint, model)) << schema << "\n" << text;
          const auto word_count = static_cast<size_t>(tokens.end() - std::ranges::lower_bound(tokens, first_word));
          const size_t choice_count = word_count > 0 && random() % 8 != 0 ? word_count : tokens.size();
          const Token token = tokens[tokens.size() - 1 - random() % choice_count];
          ASSERT_TRUE(constraint.accept(token));
          text += model.trie->text(token);
        }
      }
    }
  }
}

TEST(Cache, StaysBoundedWhileCopiesStayValid) {
  constexpr size_t cache_bytes = 20'000;
  const auto grammar = bytes().compile(R"(root ::= "\x28" root "\x29" | [a-z]{0,5000} ".")", {}, cache_bytes);
  Constraint constraint(grammar);
  for (int i = 0; i < 50; ++i) ASSERT_TRUE(constraint.accept('('));
  const Constraint early = constraint;
  for (int i = 0; i < 5000; ++i) {
    ASSERT_TRUE(has_token(constraint.allowed(), 'x') && constraint.accept('x'));
    ASSERT_LT(grammar->cached_bytes(), 2 * cache_bytes);
  }
  EXPECT_EQ(allowed(constraint), Tokens{'.'});
  for (Constraint copy : {constraint, early}) {
    for (const char byte : "." + times(")", 50)) ASSERT_TRUE(!copy.complete() && copy.accept(byte));
    EXPECT_TRUE(copy.complete());
  }
}

TEST(Ambiguity, DoesNotDoubleTheStacks) {
  expect_language(R"(root ::= "(" root "a" | "(" root "b" | "")", {times("(", 2000) + times("ab", 1000)}, {"((a"});
  expect_language("root ::= word{1,200}\nword ::= [a-z]+ \" \"?", {times("a", 1000)}, {times("a ", 201)});
  expect_language(R"(root ::= ((("a"*){1000000})*){1000000} "b")", {"b", "aaab"}, {"a"});
}

TEST(Ambiguity, RoundsThatSplitInManyWaysShareAState) {
  const auto grammar = bytes().compile(R"(root ::= ([a-z]+ " "?){2,5000})");
  EXPECT_TRUE(matches(grammar, times("a", 5000)));
  EXPECT_LT(grammar->cached_bytes(), 2000U);
  expect_language(R"(root ::= ("a" | "aaa"){4,5})", {times("a", 4), times("a", 12), times("a", 15)},
                  {times("a", 3), times("a", 14), times("a", 16)});
}

TEST(Ambiguity, TooMuchIsAnErrorThatSparesOtherAnswers) {
  const auto grammar = bytes().compile("root ::= x | \"b\"\nx ::= \"a\" x x x | \"a\" x x | \"a\" x | \"a\"");
  EXPECT_NE(error_of([&] { matches(grammar, times("a", 100'000)); }).find("too ambiguous"), std::string::npos);
  EXPECT_TRUE(matches(grammar, "b"));
  EXPECT_TRUE(matches(grammar, "aaaa"));
}

TEST(Ambiguity, WorkDoneByCopiesCountsForTheAnswer) {
  const Texts words = all_texts("abc", 6);
  const Model model(Texts(words.begin() + 1, words.end()));
  Constraint constraint(model.compile(R"(root ::= [a-c]* ("a" [a-c]{1000} | "b" [a-c]{1000}))"));
  std::mt19937 random(1);
  const auto answer = [&] {
    for (int step = 0; step < 300; ++step) {
      Constraint(constraint).allowed();
      constraint.accept("abc"[random() % 3]);
    }
  };
  EXPECT_NE(error_of(answer).find("too ambiguous"), std::string::npos);
}

TEST(Builder, TextUpToAMarkerAgreesWithSearching) {
  const Texts texts = all_texts("abc", 7);
  for (const std::string marker : {"a", "aa", "aab", "abab", "abaab"}) {
    GrammarBuilder builder;
    const auto through = bytes().compile(builder.finish(builder.text_through(marker)));
    const auto without = bytes().compile(builder.finish(builder.text_without(marker)));
    for (const std::string& text : texts) {
      const size_t found = text.find(marker);
      ASSERT_EQ(matches(without, text), found == std::string::npos) << marker << ' ' << text;
      ASSERT_EQ(matches(through, text), found != std::string::npos && found + marker.size() == text.size());
    }
  }
}

TEST(Builder, LiteralsAndMarkersStayText) {
  const std::string odd = std::string("\"\\]^-#\r\n｜😀") + '\0';
  GrammarBuilder builder;
  expect_language(builder.finish(GrammarBuilder::literal(odd) + builder.text_through(odd)), {odd + "x" + odd}, {odd});
}

TEST(Builder, EmbeddedGrammarsKeepTheirNamesAndTheirLines) {
  GrammarBuilder builder;
  const std::string one = builder.embed("\xEF\xBB\xBFroot ::= r0 \"r0\"\r\nr0 ::= [a] # root");
  const std::string two = builder.embed("r0 ::= \"b\"\nroot ::= r0 root?");
  expect_language(builder.finish(one + " " + builder.rule(R"("," | ";")") + "+ " + two), {"ar0,b", "ar0;,bb"},
                  {"ar0,a"});
  EXPECT_TRUE(error_of([&] { builder.embed("\nroot ::= r1"); }).starts_with("line 2, column 10"));
}

}  // namespace
}  // namespace ochre
