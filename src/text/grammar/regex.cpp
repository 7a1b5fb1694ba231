#include "text/grammar/regex.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace ochre::gbnf {
namespace {

constexpr size_t max_regex_nodes = 100'000;
constexpr int max_group_nesting = 64;
constexpr int no_limit = -1;

bool is_digit(char32_t code) {
  return code >= '0' && code <= '9';
}

Characters only(char32_t code) {
  return {{code, code}};
}

std::optional<Characters> shorthand(char32_t letter) {
  if (letter == 'd') return Characters{{'0', '9'}};
  if (letter == 'w') return Characters{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
  if (letter == 's') {
    return Characters{{0x09, 0x0D},     {0x20, 0x20},     {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
                      {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
  }
  return std::nullopt;
}

class PatternParser {
 public:
  PatternParser(Regex& regex, std::string_view pattern) : regex_(regex), text_(code_points(pattern)) {}

  int search() {
    Piece all = repeated(one_of(complement({})), regex_.nodes.size(), 0, no_limit);
    append(all, alternatives(0));
    if (at_ < text_.size()) fail("a ')' without its '('");
    return all.entry;
  }

 private:
  // The `next` of the exit is still to be set, and until then it is the match.
  struct Piece {
    int entry, exit;
  };

  [[noreturn]] void fail(std::string_view what) const {
    throw Unenforceable("the pattern has {} near character {}", what, at_);
  }

  bool sees(std::u32string_view word) const { return std::u32string_view(text_).substr(at_).starts_with(word); }

  bool take(std::u32string_view word) {
    if (!sees(word)) return false;
    at_ += word.size();
    return true;
  }

  char32_t next() {
    if (at_ == text_.size()) fail("an early end");
    return text_[at_++];
  }

  Piece single(Regex::Node node) {
    if (regex_.nodes.size() >= max_regex_nodes) throw Unenforceable("the pattern is too large");
    regex_.nodes.push_back(node);
    const int at = static_cast<int>(regex_.nodes.size()) - 1;
    return {at, at};
  }

  Piece one_of(Characters set) {
    regex_.sets.push_back(normalized(std::move(set)));
    return single({Regex::Kind::characters, 0, static_cast<int>(regex_.sets.size()) - 1});
  }

  void append(Piece& piece, Piece more) {
    regex_.nodes[piece.exit].next = more.entry;
    piece.exit = more.exit;
  }

  Piece alternatives(int depth) {
    if (depth > max_group_nesting) fail("groups that nest too deeply");
    Piece all = sequence(depth);
    append(all, single({Regex::Kind::jump}));
    while (take(U"|")) {
      const Piece other = sequence(depth);
      regex_.nodes[other.exit].next = all.exit;
      all.entry = single({Regex::Kind::fork, all.entry, other.entry}).entry;
    }
    return all;
  }

  Piece sequence(int depth) {
    Piece all = single({Regex::Kind::jump});
    while (at_ < text_.size() && !sees(U"|") && !sees(U")")) {
      const size_t first = regex_.nodes.size();
      Piece piece = atom(depth);
      if (const auto range = counts()) {
        piece = repeated(piece, first, range->first, range->second);
        take(U"?");  // laziness does not change what matches
      }
      append(all, piece);
    }
    return all;
  }

  std::optional<int> number() {
    std::optional<int> value;
    for (; at_ < text_.size() && is_digit(text_[at_]); ++at_) {
      value = std::min<int>(value.value_or(0) * 10 + (text_[at_] - '0'), max_regex_nodes);
    }
    return value;
  }

  std::optional<std::pair<int, int>> counts() {
    if (take(U"*")) return {{0, no_limit}};
    if (take(U"+")) return {{1, no_limit}};
    if (take(U"?")) return {{0, 1}};
    const size_t start = at_;
    if (const std::optional<int> min = take(U"{") ? number() : std::nullopt) {
      const int max = take(U",") ? number().value_or(no_limit) : *min;
      if (take(U"}")) {
        if (max != no_limit && max < *min) fail("counts that run backwards");
        return {{*min, max}};
      }
    }
    at_ = start;  // any other brace is a plain character
    return std::nullopt;
  }

  // The piece's nodes are those from `first` to `end`.
  Piece copy(Piece piece, size_t first, size_t end) {
    const int shift = static_cast<int>(regex_.nodes.size() - first);
    for (size_t at = first; at < end; ++at) {
      Regex::Node node = regex_.nodes[at];
      if (node.next != 0) node.next += shift;
      if (node.kind == Regex::Kind::fork || node.kind == Regex::Kind::ahead || node.kind == Regex::Kind::not_ahead)
        node.operand += shift;
      single(node);
    }
    return {piece.entry + shift, piece.exit + shift};
  }

  Piece repeated(Piece piece, size_t first, int min, int max) {
    const size_t end = regex_.nodes.size();
    const int rounds = max == no_limit ? std::max(min, 1) : max;
    const Piece exit = single({Regex::Kind::jump});
    Piece all = single({Regex::Kind::jump});
    for (int round = 0; round < rounds; ++round) {
      Piece body = round + 1 < rounds ? copy(piece, first, end) : piece;
      if (max == no_limit && round + 1 == rounds) append(body, single({Regex::Kind::fork, 0, body.entry}));
      if (round >= min) append(all, single({Regex::Kind::fork, 0, exit.entry}));
      append(all, body);
    }
    append(all, exit);
    return all;
  }

  Piece atom(int depth) {
    if (counts()) fail("a repetition of nothing");
    if (take(U"^") || take(U"\\A")) return single({Regex::Kind::at_start});
    if (take(U"$") || take(U"\\Z") || take(U"\\z")) return single({Regex::Kind::at_end});
    if (take(U".")) return one_of(complement({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}));
    if (take(U"[")) return one_of(character_class());
    if (take(U"(")) return group(depth);
    if (sees(U"\\b") || sees(U"\\B")) fail("a word boundary");
    return one_of(character());
  }

  Piece group(int depth) {
    if (sees(U"?<=") || sees(U"?<!")) fail("a look-behind");
    const Regex::Kind kind = take(U"?=")   ? Regex::Kind::ahead
                             : take(U"?!") ? Regex::Kind::not_ahead
                                           : Regex::Kind::jump;
    if (kind == Regex::Kind::jump && (take(U"?<") || take(U"?P<"))) {
      while (next() != '>') continue;
    } else if (kind == Regex::Kind::jump && !take(U"?:") && sees(U"?")) {
      fail("flags, or an unknown kind of group");
    }
    const Piece inner = alternatives(depth + 1);
    if (!take(U")")) fail("a '(' that is never closed");
    return kind == Regex::Kind::jump ? inner : single({kind, 0, inner.entry});
  }

  char32_t hexadecimal(int digits) {
    char32_t code = 0;
    for (int i = 0; i < digits && !(i > 0 && digits == 6 && sees(U"}")); ++i) {
      const size_t digit = std::u32string_view(U"0123456789abcdefABCDEF").find(next());
      if (digit == std::u32string_view::npos) fail("a bad hexadecimal escape");
      code = code * 16 + (digit < 16 ? digit : digit - 6);
    }
    return code;
  }

  char32_t unicode_escape() {
    if (take(U"{")) {
      const char32_t code = hexadecimal(6);
      if (!take(U"}")) fail("a bad hexadecimal escape");
      return code;
    }
    const char32_t high = hexadecimal(4);
    const size_t start = at_;
    if (high >> 10 == 0x36 && take(U"\\u") && !sees(U"{")) {
      if (const char32_t low = hexadecimal(4); low >> 10 == 0x37)
        return 0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF);
    }
    at_ = start;
    return high;
  }

  // One character, or a shorthand such as \d.
  Characters character() {
    if (!take(U"\\")) return only(next());
    const char32_t letter = next();
    const bool capital = letter >= 'A' && letter <= 'Z';
    if (const auto set = shorthand(capital ? letter - 'A' + 'a' : letter)) return capital ? complement(*set) : *set;
    if (const size_t known = std::u32string_view(U"btnvfr").find(letter); known != std::u32string_view::npos) {
      return only('\b' + known);
    }
    if (letter == '0') return only(0);
    if (letter == 'x') return only(hexadecimal(2));
    if (letter == 'u') return only(unicode_escape());
    if (letter == 'p' || letter == 'P') fail("a Unicode property");
    if (letter == 'k' || is_digit(letter)) fail("a back-reference");
    if (capital || (letter >= 'a' && letter <= 'z')) fail("an unknown escape");
    return only(letter);
  }

  Characters character_class() {
    const auto is_one = [](const Characters& set) { return set.size() == 1 && set[0].first == set[0].second; };
    const bool negated = take(U"^");
    Characters all;
    while (!take(U"]")) {
      Characters set = character();
      if (is_one(set) && !sees(U"-]") && take(U"-")) {
        const Characters last = character();
        if (is_one(last) && last[0].first < set[0].first) fail("a range that runs backwards");
        set.push_back(is_one(last) ? std::pair(set[0].first, last[0].first) : std::pair(U'-', U'-'));
        all.insert(all.end(), last.begin(), last.end());
      }
      all.insert(all.end(), set.begin(), set.end());
    }
    all = normalized(std::move(all));
    return negated ? complement(all) : all;
  }

  Regex& regex_;
  std::u32string text_;
  size_t at_ = 0;
};

}  // namespace

int Regex::add_search(std::string_view pattern) {
  if (pattern.size() > max_regex_nodes) throw Unenforceable("the pattern is too large");
  return PatternParser(*this, pattern).search();
}

std::string escape_pattern(std::string_view text) {
  std::string pattern;
  for (const char c : text) {
    if (std::string_view("\\^$.|?*+()[]{}").find(c) != std::string_view::npos) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

std::string pattern_of_texts(std::span<const std::string_view> texts) {
  std::string pattern = "^([]";
  for (const std::string_view text : texts) pattern += '|' + escape_pattern(text);
  return pattern + ")$";
}

}  // namespace ochre::gbnf
