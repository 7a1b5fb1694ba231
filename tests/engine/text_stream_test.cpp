#include "engine/text_stream.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace ochre {
namespace {

TEST(CharacterStream, HoldsBackAnUnfinishedCharacter) {
  CharacterStream stream;
  EXPECT_EQ(stream.push("a\xF0\x9F"), "a");
  EXPECT_EQ(stream.push("\x98"), "");
  EXPECT_EQ(stream.push("\x80é\xE8"), "😀é");
  EXPECT_EQ(stream.push("b"), "�b");
}

TEST(CharacterStream, ReplacesWhatCannotBeACharacter) {
  EXPECT_EQ(CharacterStream().push("\x80\xFF"), "��");
  EXPECT_EQ(CharacterStream().push("\xC0\xAF"), "��");            // overlong
  EXPECT_EQ(CharacterStream().push("\xE0\x9F\xBF"), "���");       // overlong
  EXPECT_EQ(CharacterStream().push("\xED\xA0\x80"), "���");       // a surrogate
  EXPECT_EQ(CharacterStream().push("\xF4\x90\x80\x80"), "����");  // past U+10FFFF
  EXPECT_EQ(CharacterStream().push("\u0800\uD7FF\U00010000\U0010FFFF"), "\u0800\uD7FF\U00010000\U0010FFFF");
}

TEST(CharacterStream, GivesTheSameWholeCharactersHoweverTheBytesAreCut) {
  std::mt19937 random(1);
  std::string bytes(20000, 0);
  std::ranges::generate(bytes, [&] { return static_cast<char>(random()); });
  CharacterStream stream;
  std::string joined;
  for (size_t start = 0, length = 0; start < bytes.size(); start += length) {
    length = random() % 5;
    const std::string piece = stream.push(bytes.substr(start, length));
    ASSERT_EQ(CharacterStream().push(piece), piece);
    joined += piece;
  }
  EXPECT_EQ(joined, CharacterStream().push(bytes));
}

TEST(StopFinder, EndsAtTheSamePlaceHoweverTheTextIsCut) {
  std::mt19937 random(1);
  const auto word = [&](size_t length) {
    std::string letters(length, 0);
    std::ranges::generate(letters, [&] { return static_cast<char>('a' + random() % 3); });
    return letters;
  };
  for (int turn = 0; turn < 2000; ++turn) {
    const std::vector<std::string> stops = {word(2 + random() % 2), word(4)};
    const std::string text = word(random() % 30);
    std::string expected;
    std::string stop;
    for (size_t i = 0; i < text.size() && stop.empty(); ++i) {
      expected += text[i];
      for (const std::string& each : stops) stop = expected.ends_with(each) ? each : stop;
    }
    expected.resize(expected.size() - stop.size());

    StopFinder finder(stops);
    std::string passed;
    for (size_t start = 0, length = 0; start < text.size() && finder.found().empty(); start += length) {
      length = random() % 6;
      passed += finder.push(text.substr(start, length));
    }
    ASSERT_EQ(passed + finder.flush(), expected) << text;
    ASSERT_EQ(finder.found(), stop) << text;
  }
}

}  // namespace
}  // namespace ochre
