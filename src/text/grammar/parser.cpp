// Reads GBNF straight into a Network.

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/error.h"
#include "text/grammar/characters.h"
#include "text/grammar/network.h"
#include "text/grammar/scanner.h"
#include "text/jinja/unicode.h"

namespace ochre::gbnf {
namespace {

using Kind = Network::Kind;

constexpr int max_nesting = 256;
constexpr size_t max_nodes = 2'000'000;
constexpr size_t max_token_name_bytes = 256;

// Splits a range into ones whose encodings are all the combinations of one range for each byte.
void split_by_encoding(char32_t first, char32_t last, Characters& parts) {
  const auto split_after = [&](char32_t middle) {
    split_by_encoding(first, middle, parts);
    split_by_encoding(middle + 1, last, parts);
  };
  for (const char32_t edge : {0x7F, 0x7FF, 0xFFFF}) {
    if (first <= edge && edge < last) return split_after(edge);
  }
  for (const char32_t low : {0x3F, 0xFFF, 0x3FFFF}) {
    if (last < 0x80 || (first | low) == (last | low)) break;
    if ((first & low) != 0) return split_after(first | low);
    if ((last & low) != low) return split_after((last & ~low) - 1);
  }
  parts.emplace_back(first, last);
}

class Parser : Scanner {
 public:
  // Without a tokenizer, tokens are not looked up.
  Parser(std::string_view text, const Tokenizer* tokenizer) : Scanner(text), tokenizer_(tokenizer) {
    rule_named("root");
    for (skip_space(); at_ < text_.size();) definition();
    check();
  }

  Network take_network() { return std::move(network_); }

  std::string with_prefix(std::string_view prefix) const {
    std::string text;
    size_t done = 0;
    for (const size_t start : name_starts_) {
      text.append(text_.substr(done, start - done)).append(prefix);
      done = start;
    }
    return text.append(text_.substr(done)) + '\n';
  }

 private:
  // A part of the graph. The `next` of its exit is still to be set.
  struct Piece {
    uint32_t entry, exit;
  };
  struct Source {
    std::string_view name;  // none for the body of a counted repetition
    size_t at;              // the definition, or else the first mention
    bool defined;
  };

  // A rule runs up to the next one, so a line may break anywhere.
  bool at_definition() {
    const size_t start = at_;
    name();
    skip_space();
    const bool found = take("::=");
    at_ = start;
    return found;
  }

  uint32_t add_rule(Source source) {
    sources_.push_back(source);
    network_.rules.emplace_back();
    return sources_.size() - 1;
  }

  uint32_t rule_named(std::string_view word) {
    const auto [known, fresh] = rules_.try_emplace(word);
    if (fresh) known->second = add_rule({word, at_ - std::min(at_, word.size()), false});
    return known->second;
  }

  uint32_t mention() {
    name_starts_.push_back(at_);
    return rule_named(name());
  }

  void define(uint32_t rule, Piece body) {
    network_.nodes[body.exit].next = Network::leave_node;
    network_.rules[rule].entry = body.entry;
  }

  void definition() {
    const size_t start = at_;
    if (!is_name(peek())) expected(name_starts_.empty() ? "the name of a rule" : "an item, '|' or the next rule");
    const uint32_t rule = mention();
    skip_space();
    if (!take("::=")) expected("'::='");
    define(rule, alternatives(0));
    sources_[rule].at = start;
    sources_[rule].defined = true;
  }

  void check() {
    if (!sources_[0].defined) throw Error("the grammar has no rule 'root'; add one, as in: root ::= \"yes\" | \"no\"");
    for (const Source& source : sources_) {
      if (!source.defined) fail(source.at, std::format("the rule '{:.80}' is not defined", source.name));
    }
    for (const uint32_t rule : network_.link()) {
      if (sources_[rule].name.empty()) continue;
      fail(sources_[rule].at, std::format("the rule '{:.80}' is left-recursive; begin it with something else, or use "
                                          "a repetition such as item (\",\" item)*",
                                          sources_[rule].name));
    }
    for (const Network::MemberSet& set : network_.member_sets) {
      for (const auto& member : set.members) {
        if (network_.rules[member.rule].nullable) fail(sources_[member.rule].at, "a member of @set matches empty text");
      }
    }
    if (network_.nodes[network_.rules[0].entry].kind == Kind::dead) {
      fail(sources_[0].at, "no text matches 'root'; give every recursion a way to end, and every class a character");
    }
  }

  uint32_t add(Network::Node node) {
    if (network_.nodes.size() >= max_nodes) {
      fail(at_, std::format("the grammar passes the limit of {} elements; use a smaller one", max_nodes));
    }
    network_.nodes.push_back(node);
    return network_.nodes.size() - 1;
  }

  Piece single(Network::Node node) {
    const uint32_t at = add(node);
    return {at, at};
  }

  void append(Piece& piece, Piece more) {
    network_.nodes[piece.exit].next = more.entry;
    piece.exit = more.exit;
  }

  Piece alternatives(int depth) {
    Piece all = sequence(depth);
    if (peek() == '|') append(all, single({Kind::jump}));
    while (take("|")) {
      const Piece other = sequence(depth);
      network_.nodes[other.exit].next = all.exit;
      all.entry = add({Kind::fork, all.entry, other.entry});
    }
    return all;
  }

  Piece sequence(int depth) {
    Piece all = single({Kind::jump});
    for (skip_space();;) {
      const char c = peek();
      if (is_name(c) ? at_definition() : std::string_view("\"[(.<!@").find(c) == std::string_view::npos) return all;
      Piece piece = item(depth);
      for (skip_space(); repeat(piece);) skip_space();
      append(all, piece);
    }
  }

  Piece item(int depth) {
    const size_t start = at_;
    if (peek() == '"') return literal();
    if (peek() == '[') return one_of(character_class());
    if (take(".")) return one_of(complement({}));
    if (peek() == '<' || peek() == '!') return single({Kind::token, 0, token_set()});
    if (take("@")) return parse_directive();
    if (!take("(")) return single({Kind::call, 0, mention()});
    if (depth == max_nesting) fail(start, std::format("parentheses nest deeper than the limit of {}", max_nesting));
    const Piece inner = alternatives(depth + 1);
    if (at_ == text_.size() || is_name(peek())) fail(start, "this '(' is never closed");
    if (!take(")")) expected("an item, '|' or ')'");
    return inner;
  }

  // Applies a repetition, if one follows.
  bool repeat(Piece& piece) {
    uint32_t min = 0, max = unbounded;
    if (take("+")) {
      min = 1;
    } else if (take("?")) {
      max = 1;
    } else if (take("{")) {
      std::tie(min, max) = counts();
    } else if (!take("*")) {
      return false;
    }
    if (min <= 1 && max == unbounded) {
      append(piece, single({Kind::fork, 0, piece.entry}));
      if (min == 0) piece.entry = piece.exit;
    } else if (min == 0 && max == 1) {
      append(piece, single({Kind::jump}));
      piece.entry = add({Kind::fork, piece.exit, piece.entry});
    } else {
      const uint32_t body = add_rule({"", at_, true});
      define(body, piece);
      piece = single({Kind::repeat, 0, body, min, max});
    }
    return true;
  }

  uint32_t byte_set(const std::bitset<256>& bytes) {
    const auto [known, fresh] = byte_sets_.try_emplace(bytes, network_.byte_sets.size());
    if (fresh) network_.byte_sets.push_back(bytes);
    return known->second;
  }

  static std::bitset<256> byte_range(uint8_t first, uint8_t last) {
    return ~std::bitset<256>() >> (255 - (last - first)) << first;
  }

  Piece literal() {
    Piece all = single({Kind::jump});
    for (const char byte : scan_literal()) append(all, single({Kind::bytes, 0, byte_set(byte_range(byte, byte))}));
    return all;
  }

  Piece parse_directive() {
    const size_t start = at_ - 1;
    const std::string_view directive = name();
    if (directive == "set") return parse_member_set();
    if (directive == "except") return parse_except();
    KeyEvents events;
    if (directive == "object") {
      events.object_depth = 0;
    } else if (directive == "key" || directive == "finite-key") {
      events = {.key_depth = 0, .is_finite = directive != "key"};
      if (peek() == '(') events.terminator = scan_literal_argument()[0];
    } else {
      fail(start, "expected @set, @except, @object, @key or @finite-key");
    }
    network_.key_events.push_back(events);
    return single({Kind::key_event, 0, static_cast<uint32_t>(network_.key_events.size() - 1)});
  }

  // {min,max}(prefix separator required optional? repeatable*)
  Piece parse_member_set() {
    using Occurrence = Network::MemberSet::Occurrence;
    const auto parse_rule_name = [&] {
      skip_space();
      if (!is_name(peek())) expected("the name of a rule");
      return mention();
    };
    Network::MemberSet set;
    if (take("{")) std::tie(set.min_count, set.max_count) = counts();
    if (!take("(")) expected("'('");
    set.prefix_rule = parse_rule_name();
    set.separator_rule = parse_rule_name();
    for (skip_space(); !take(")"); skip_space()) {
      const uint32_t rule = parse_rule_name();
      set.members.push_back({rule, take("?")   ? Occurrence::optional
                                   : take("*") ? Occurrence::repeatable
                                               : Occurrence::required});
      if (set.members.back().occurrence == Occurrence::required) ++set.required_count;
    }
    const auto index = static_cast<uint32_t>(network_.member_sets.size());
    const Piece piece = single({Kind::member_set, 0, index});
    set.node = piece.entry;
    add({Kind::member_choice, 0, index});
    for (size_t count = set.members.size(); count > 0; --count) add({Kind::member_end, 0, index});
    network_.member_sets.push_back(std::move(set));
    return piece;
  }

  // Any character, in parallel with a chain of guard nodes that matches the excluded literal.
  Piece parse_except() {
    const std::string excluded = scan_literal_argument();
    uint32_t node = network_.nodes.size();
    const Piece any_character = one_of(complement({}));
    for (; node < network_.nodes.size(); ++node) network_.guarded_nodes.push_back(node);
    uint32_t guard = Network::dead_node;
    for (auto byte = excluded.rbegin(); byte != excluded.rend(); ++byte) {
      guard = add({Kind::guard, guard, byte_set(byte_range(*byte, *byte))});
    }
    return {add({Kind::fork, any_character.entry, guard}), any_character.exit};
  }

  // Only well-formed UTF-8 leads through it.
  Piece one_of(const Characters& set) {
    Characters parts;
    for (const auto& [first, last] : set) split_by_encoding(first, last, parts);
    Piece all = {Network::dead_node, add({Kind::jump})};
    std::map<std::pair<uint32_t, uint32_t>, uint32_t> tails;  // by byte set and next node
    std::map<uint32_t, std::bitset<256>> heads;               // by next node
    for (const auto& [first, last] : parts) {
      const std::string low = jinja::to_utf8(first), high = jinja::to_utf8(last);
      uint32_t next = all.exit;
      for (size_t i = low.size() - 1; i > 0; --i) {
        const uint32_t bytes = byte_set(byte_range(low[i], high[i]));
        uint32_t& tail = tails[{bytes, next}];
        if (tail == 0) tail = add({Kind::bytes, next, bytes});
        next = tail;
      }
      heads[next] |= byte_range(low[0], high[0]);
    }
    for (const auto& [next, bytes] : heads) {
      const uint32_t head = add({Kind::bytes, next, byte_set(bytes)});
      all.entry = all.entry == Network::dead_node ? head : add({Kind::fork, all.entry, head});
    }
    return all;
  }

  void token_numbers(Network::TokenSet& set) {
    const auto token = [&] {
      skip_space();
      return static_cast<Token>(number("the number of a token", tokenizer_ ? tokenizer_->size() - 1 : INT32_MAX));
    };
    std::vector<std::pair<Token, Token>> ranges;
    do {
      const size_t start = at_;
      const Token first = token(), last = take("-") ? token() : first;
      if (last < first) fail(start, "this range runs backwards; swap its ends");
      ranges.emplace_back(first, last);
    } while (take(","));
    if (!take("]>")) expected("']>'");
    std::ranges::sort(ranges);
    for (const auto& [first, last] : ranges) {
      if (set.ranges.empty() || first > set.ranges.back().second) set.ranges.emplace_back(first, last);
      set.ranges.back().second = std::max(set.ranges.back().second, last);
    }
  }

  void token_name(Network::TokenSet& set) {
    const size_t start = at_, length = text_.substr(at_, max_token_name_bytes).find('>');
    if (length == std::string_view::npos) fail(start, "this '<' is never closed");
    at_ += length + 1;
    if (!tokenizer_) return;
    const std::string_view word = text_.substr(start, length + 1);
    const std::vector<Token> tokens = tokenizer_->encode(word, {.add_special = false});
    if (tokens.size() != 1) {
      fail(start, std::format("{} is not one token of this model; put it in quotes to match it as text", word));
    }
    set.ranges = {{tokens[0], tokens[0]}};
  }

  uint32_t token_set() {
    Network::TokenSet set = {.negated = take("!")};
    if (peek() != '<') expected("a token such as <think> or <[42]>");
    take("<[") ? token_numbers(set) : token_name(set);
    network_.token_sets.push_back(std::move(set));
    return network_.token_sets.size() - 1;
  }

  const Tokenizer* tokenizer_;
  Network network_;
  std::vector<Source> sources_;  // by rule
  std::vector<size_t> name_starts_;
  std::unordered_map<std::string_view, uint32_t> rules_;
  std::unordered_map<std::bitset<256>, uint32_t> byte_sets_;
};

}  // namespace

Network parse(std::string_view gbnf, const Tokenizer& tokenizer) {
  return Parser(gbnf, &tokenizer).take_network();
}

std::string with_prefix(std::string_view gbnf, std::string_view prefix) {
  return Parser(gbnf, nullptr).with_prefix(prefix);
}

}  // namespace ochre::gbnf
