#include "text/grammar/states.h"

#include <algorithm>

namespace ochre::gbnf {

States::States(const Network& network, Credit& credit)
    : network_(network), credit_(credit), expander_(network, credit) {
  for (const std::bitset<256>& set : network.byte_sets) {
    std::array<int, 512> halves{};  // by old class and membership: the new class, plus one
    classes_ = 0;
    for (int byte = 0; byte < 256; ++byte) {
      int& half = halves[2 * class_of_[byte] + (set[byte] ? 1 : 0)];
      if (half == 0) half = ++classes_;
      class_of_[byte] = half - 1;
    }
  }
  for (const std::bitset<256>& set : network.byte_sets) {
    std::bitset<256>& classes = class_sets_.emplace_back();
    for (int byte = 0; byte < 256; ++byte) classes[class_of_[byte]] = set[byte];
  }
  clear();
}

void States::clear() {
  sets_ = std::make_shared<StackSets>();
  moves_ = std::vector<Id>(classes_, dead);
  set_of_ = std::vector<uint32_t>(1, 0);
  state_of_ = std::vector<Id>(1, dead);
  key_events_ = std::vector<KeyEvents>(1);
  depth_of_ = std::vector<uint32_t>();
}

States::Id States::start() {
  moved_ = {{Network::finish_node, 0, 0}};
  moved_ = {{network_.rules[0].entry, 0, sets_->add(moved_)}};
  return of_items(moved_);
}

States::Id States::of_set(uint32_t set) {
  if (set < state_of_.size() && state_of_[set] != unknown) return state_of_[set];
  credit_.spend(8 + classes_ / 4);
  const uint32_t expanded = expander_.expand(*sets_, set);
  state_of_.resize(sets_->size(), unknown);
  if (state_of_[expanded] == unknown) {
    // Most bytes lead nowhere from most states, and one pass over the items settles all of those.
    std::bitset<256> wanted;
    KeyEvents events;
    for (const Item& item : (*sets_)[expanded]) {
      const Network::Node& node = network_.nodes[item.node];
      if (node.kind == Network::Kind::bytes) wanted |= class_sets_[node.operand];
      if (node.kind == Network::Kind::key_event) add_key_events(item, events);
    }
    key_events_.push_back(events);
    const size_t row = moves_.size();
    moves_.resize(row + classes_);
    for (size_t i = 0; i < classes_; ++i) moves_[row + i] = wanted[i] ? unknown : dead;
    state_of_[expanded] = set_of_.size();
    set_of_.push_back(expanded);
  }
  return state_of_[set] = state_of_[expanded];
}

void States::add_key_events(const Item& item, KeyEvents& events) {
  while (depth_of_.size() <= item.below) {
    uint32_t depth = 0;
    for (const Item& frame : (*sets_)[depth_of_.size()]) {
      const Network::Kind kind = network_.nodes[frame.node].kind;
      const bool is_in_set = kind == Network::Kind::member_choice || kind == Network::Kind::member_end;
      depth = std::max(depth, depth_of_[frame.below] + (is_in_set ? 1 : 0));
    }
    depth_of_.push_back(depth);
  }
  const KeyEvents& directive = network_.key_events[network_.nodes[item.node].operand];
  if (!directive.starts_key()) {
    events.object_depth = depth_of_[item.below];
    return;
  }
  events.key_depth = depth_of_[item.below];
  events.terminator = directive.terminator;
  events.is_finite |= directive.is_finite;
}

// Adjusts `moved_`, the bytes nodes that accept `byte`. A guard alone keeps no state alive.
void States::advance_guards(Id state, uint8_t byte) {
  std::vector<Item> guards;
  for (const Item& item : items(state)) {
    const Network::Node& node = network_.nodes[item.node];
    if (node.kind != Network::Kind::guard || !network_.byte_sets[node.operand][byte]) continue;
    if (node.next != Network::dead_node) {
      guards.push_back(item);
    } else {
      std::erase_if(moved_,
                    [&](const Item& moved) { return std::ranges::binary_search(network_.guarded_nodes, moved.node); });
    }
  }
  if (!moved_.empty()) moved_.insert(moved_.end(), guards.begin(), guards.end());
}

States::Id States::learn(Id state, uint8_t byte) {
  moved_.clear();
  for (const Item& item : items(state)) {
    const Network::Node& node = network_.nodes[item.node];
    if (node.kind == Network::Kind::bytes && network_.byte_sets[node.operand][byte]) moved_.push_back(item);
  }
  if (!network_.guarded_nodes.empty()) advance_guards(state, byte);
  for (Item& item : moved_) item.node = network_.nodes[item.node].next;
  credit_.spend(1 + items(state).size() / 4 + moved_.size());
  const Id next = of_items(moved_);
  return moves_[state * classes_ + class_of_[byte]] = next;
}

States::Id States::after(Id state, std::string_view text) {
  for (const char byte : text) state = after(state, static_cast<uint8_t>(byte));
  return state;
}

}  // namespace ochre::gbnf
