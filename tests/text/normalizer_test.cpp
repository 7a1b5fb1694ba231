#include "text/normalizer.h"

#include <gtest/gtest.h>

namespace ochre {
namespace {

TEST(Normalizer, NfcReordersAndComposes) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"", ""},
      {"\u0301e\u0301", "\u0301\u00E9"},
      {"\u212B", "\u00C5"},                                // a singleton
      {"\u0958", "\u0915\u093C"},                          // a composition exclusion
      {"\u1E0B\u0323", "\u1E0D\u0307"},                    // marks in the wrong order
      {"a\u0305\u0301", "a\u0305\u0301"},                  // blocked by a mark of the same class
      {"a\u0316\u0301", "\u00E1\u0316"},                   // not blocked by a mark of a lower class
      {"\u0B47\u0B3E", "\u0B4B"},                          // two starters
      {"\u1112\u1161\u11AB\uD558\u11AB", "\uD55C\uD55C"},  // Hangul
      {"e\xFF\u0301\uFFFD", "e\xFF\u0301\uFFFD"},
  };
  for (const auto& [text, expected] : cases) EXPECT_EQ(normalize_nfc(text), expected);
}

// Reordering by adjacent swaps would run for minutes.
TEST(Normalizer, NfcSortsALongRunOfMarks) {
  std::string above, below;
  for (int index = 0; index < 100000; ++index) above += "\u0305", below += "\u0316";
  EXPECT_TRUE(normalize_nfc("a" + above + below) == "a" + below + above);
}

TEST(Normalizer, LowercasesEveryScript) {
  EXPECT_EQ(convert_to_lowercase("AzÉΣЖǅⅧⒶ\u212A\u0130\U00010400中\xFF"), "azéσжǆⅷⓐki\U00010428中\xFF");
}

TEST(Normalizer, CollapsesUnicodeWhitespace) {
  EXPECT_EQ(collapse_whitespace("\t a\u3000\r\n\u0085z\x1C\u200B "), " a z\x1C\u200B ");
}

TEST(Normalizer, DoesNotRescanAReplacement) {
  EXPECT_EQ(replace_substring("abbab", "ab", "a"), "aba");
}

}  // namespace
}  // namespace ochre
