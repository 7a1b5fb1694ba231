#include "text/grammar/key_filter.h"

#include <algorithm>

namespace ochre::gbnf {

bool KeyFilter::advance(States::Id state, std::string_view text, KeyTracker& tracker) {
  credit_.spend(1 + text.size() / 4);
  for (const char byte : text) {
    state = states_.after(state, static_cast<uint8_t>(byte));
    if (!tracker.advance(byte, states_.get_key_events(state))) return false;
  }
  return can_complete_unique_key(state, tracker);
}

// Searches along the recorded keys for a byte that the automaton allows and that leaves them.
bool KeyFilter::can_complete_unique_key(States::Id state, const KeyTracker& tracker) {
  if (!tracker.may_repeat_key()) return true;
  for (std::vector<std::pair<States::Id, KeyTracker>> pending = {{state, tracker}}; !pending.empty();) {
    const auto [source, parent] = std::move(pending.back());
    pending.pop_back();
    if (states_.complete(source)) return true;
    credit_.spend(16);
    for (int byte = 0; byte < 256; ++byte) {
      if (parent.is_before_key() && is_json_whitespace(static_cast<char>(byte))) continue;
      const States::Id next = states_.after(source, byte);
      if (next == States::dead) continue;
      KeyTracker child = parent;
      if (!child.advance(byte, states_.get_key_events(next))) continue;
      if (!child.may_repeat_key()) return true;
      pending.emplace_back(next, std::move(child));
    }
  }
  return false;
}

void KeyFilter::find_rejected_tokens(States::Id state, const KeyTracker& tracker, std::vector<Token>& rejected_tokens) {
  if (!tracker.may_repeat_key()) return;
  struct Siblings {
    std::span<const TokenTrie::Node> nodes;
    size_t begin, end;
    States::Id state;
    KeyTracker tracker;
  };
  std::vector<Siblings> pending = {{trie_.unsliced(), 0, trie_.unsliced().size(), state, tracker}};
  for (const TokenTrie::Slice& slice : trie_.slices())
    pending.push_back({slice.nodes, 0, slice.nodes.size(), state, tracker});
  while (!pending.empty()) {
    const Siblings siblings = std::move(pending.back());
    pending.pop_back();
    credit_.spend(8);
    const std::bitset<256> colliding_bytes = siblings.tracker.get_colliding_bytes();
    for (size_t index = siblings.begin; index < siblings.end; index = siblings.nodes[index].after) {
      const TokenTrie::Node& node = siblings.nodes[index];
      if (!colliding_bytes[node.byte]) continue;
      const States::Id next = states_.after(siblings.state, static_cast<uint8_t>(node.byte));
      if (next == States::dead) continue;
      KeyTracker child = siblings.tracker;
      // Whitespace before a key changes nothing, and a node without a token is decided by its descendants.
      const bool needs_check = !child.is_before_key() || !is_json_whitespace(static_cast<char>(node.byte));
      if (!child.advance(node.byte, states_.get_key_events(next)) ||
          (needs_check && trie_.has_token(node) && !can_complete_unique_key(next, child))) {
        for (const TokenTrie::Node& descendant : siblings.nodes.subspan(index, node.after - index)) {
          if (trie_.has_token(descendant)) rejected_tokens.push_back(static_cast<Token>(descendant.token));
        }
      } else if (index + 1 < node.after && child.may_repeat_key()) {
        pending.push_back({siblings.nodes, index + 1, node.after, next, std::move(child)});
      }
    }
  }
}

void KeyFilter::find_candidate_tokens(std::span<const TokenTrie::Node> subtree, const KeyEvents& events,
                                      std::vector<Token>& candidate_tokens) const {
  const bool is_json = events.terminator == KeyEvents::json_string;
  for (const TokenTrie::Node& node : subtree) {
    if (!trie_.has_token(node)) continue;
    const auto token = static_cast<Token>(node.token);
    const std::string_view suffix = trie_.text(token).substr(subtree[0].depth + 1);
    const bool may_complete_key = std::ranges::count(suffix, is_json ? '"' : events.terminator) > (is_json ? 1 : 0);
    if (may_complete_key || events.is_finite) candidate_tokens.push_back(token);
  }
}

}  // namespace ochre::gbnf
