#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "text/grammar/network.h"
#include "text/grammar/stack_sets.h"

namespace ochre::gbnf {

// A deterministic automaton over bytes, built as far as it is walked. A state stands for an expanded set of stacks.
class States {
 public:
  using Id = uint32_t;
  static constexpr Id dead = 0;

  States(const Network& network, Credit& credit);

  // Forgets every state. Whoever holds the old `sets()` keeps them.
  void clear();

  Id start();
  Id of_set(uint32_t set);
  Id of_items(std::vector<Item>& items) { return of_set(sets_->add(items)); }
  Id after(Id state, uint8_t byte) {
    const Id known = moves_[state * classes_ + class_of_[byte]];
    return known != unknown ? known : learn(state, byte);
  }
  Id after(Id state, std::string_view text);

  uint32_t set_of(Id state) const { return set_of_[state]; }
  // Valid until the next move.
  std::span<const Item> items(Id state) const { return (*sets_)[set_of_[state]]; }
  bool complete(Id state) const { return state != dead && items(state).front().node == Network::finish_node; }
  const KeyEvents& get_key_events(Id state) const { return key_events_[state]; }
  // Bytes of one class lead the same way from every state.
  uint8_t class_of(uint8_t byte) const { return class_of_[byte]; }

  const std::shared_ptr<StackSets>& sets() const { return sets_; }
  size_t bytes() const {
    return sets_->bytes() + (moves_.size() + set_of_.size() + state_of_.size() + depth_of_.size()) * sizeof(Id) +
           key_events_.size() * sizeof(KeyEvents);
  }

 private:
  static constexpr Id unknown = UINT32_MAX;

  Id learn(Id state, uint8_t byte);
  void advance_guards(Id state, uint8_t byte);
  void add_key_events(const Item& item, KeyEvents& events);

  const Network& network_;
  Credit& credit_;
  Expander expander_;
  std::array<uint8_t, 256> class_of_{};
  size_t classes_ = 1;
  std::vector<std::bitset<256>> class_sets_;  // the network's byte sets, as sets of classes
  std::shared_ptr<StackSets> sets_;
  std::vector<Id> moves_;  // by state and class
  std::vector<uint32_t> set_of_;
  std::vector<Id> state_of_;           // by set, expanded or not
  std::vector<KeyEvents> key_events_;  // by state
  std::vector<uint32_t> depth_of_;     // by set: the count of @set directives on its deepest stack
  std::vector<Item> moved_;
};

}  // namespace ochre::gbnf
