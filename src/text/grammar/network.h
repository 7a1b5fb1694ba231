#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/grammar/key_tracker.h"
#include "text/tokenizer.h"

namespace ochre::gbnf {

constexpr size_t max_grammar_bytes = size_t{4} << 20;
constexpr uint32_t max_repetition = 1'000'000;
constexpr uint32_t unbounded = UINT32_MAX;

// A grammar as a graph over bytes, in which rules call one another.
struct Network {
  enum class Kind : uint8_t {
    finish,  // the text may end
    leave,   // the end of a rule
    dead,
    jump,  // only until `link`
    fork,  // to `next` and to `operand`
    bytes,
    token,
    call,
    repeat,  // calls its rule `min` to `max` times. The count lies on the stack, so large ones cost nothing
    // @set has a member_set node, then a member_choice node, then one member_end node for each member.
    member_set,     // before the first member or after any
    member_choice,  // after the prefix or a separator
    member_end,     // where the rule of a member returns
    key_event,      // @object or @key
    guard,          // one byte of the literal of @except; the last has dead_node as `next`
  };
  struct Node {
    Kind kind;
    uint32_t next = 0;
    uint32_t operand = 0;  // a node, a byte set, a token set, a rule, a member set or key events
    uint32_t min = 0, max = 0;
  };
  struct Rule {
    uint32_t entry = dead_node;
    uint32_t rank = 0;  // above that of every rule that it can call before it has read anything
    bool nullable = false;
  };
  struct TokenSet {
    std::vector<std::pair<Token, Token>> ranges;  // inclusive, sorted and apart
    bool negated = false;
  };

  // Members in any order. The members matched so far lie on the stack, so the network is linear in their count.
  struct MemberSet {
    enum class Occurrence : uint8_t { required, optional, repeatable };
    struct Member {
      uint32_t rule;
      Occurrence occurrence;
    };

    uint32_t get_choice_node() const { return node + 1; }
    uint32_t get_end_node(size_t member_index) const { return node + 2 + member_index; }
    const Member& get_member(uint32_t end_node) const { return members[end_node - get_end_node(0)]; }
    bool may_be_empty() const { return min_count == 0 && required_count == 0; }

    uint32_t node = 0;
    uint32_t prefix_rule = 0, separator_rule = 0;  // before the first member, and before each later one
    uint32_t min_count = 0, max_count = unbounded, required_count = 0;
    std::vector<Member> members;
  };

  static constexpr uint32_t finish_node = 0, leave_node = 1, dead_node = 2;

  // Finds the nullable rules, ranks all, skips jumps, and kills the nodes from which no text leads to the end.
  // Returns the rules of a left-recursive cycle if there is one, and the network is then useless.
  std::vector<uint32_t> link();

  std::vector<Node> nodes = {{Kind::finish}, {Kind::leave}, {Kind::dead}};
  std::vector<Rule> rules;  // the root is the first
  std::vector<std::bitset<256>> byte_sets;
  std::vector<TokenSet> token_sets;
  std::vector<MemberSet> member_sets;
  std::vector<KeyEvents> key_events;    // with depth 0
  std::vector<uint32_t> guarded_nodes;  // sorted: the bytes nodes of @except, which a completed guard cancels
};

// Bad GBNF is an Error that gives the line and column.
Network parse(std::string_view gbnf, const Tokenizer& tokenizer);
// The grammar with `prefix` before each name of a rule. It is checked as by `parse`, but for its tokens.
std::string with_prefix(std::string_view gbnf, std::string_view prefix);

}  // namespace ochre::gbnf
