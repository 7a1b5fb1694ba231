#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "text/grammar/network.h"

namespace ochre::gbnf {

// The top of some stacks: a node of the network, and the set of places to which its rule returns.
struct Item {
  // In `count`, this bit marks the number of a set: the matched members of @set, as member_end nodes with their counts.
  static constexpr uint32_t set_flag = 1U << 31;

  uint32_t get_matched_set() const { return (count & set_flag) != 0 ? count & ~set_flag : 0; }

  uint32_t node;
  uint32_t count;  // at a repetition, the rounds that are done; at a key event, 1 once it has been followed
  uint32_t below;

  auto operator<=>(const Item&) const = default;
};

// Numbers sets of items, so that equal sets have one number. Stacks share what lies below their tops, which keeps an
// ambiguous grammar from doubling them at each level. A set refers only to sets with lower numbers, and 0 is empty.
class StackSets {
 public:
  // Sorts the items and drops repeats.
  uint32_t add(std::vector<Item>& items);
  // Copies a set of `other`, and all below it.
  uint32_t import(const StackSets& other, uint32_t set);

  // Valid until the next set is added.
  std::span<const Item> operator[](uint32_t set) const {
    return std::span(items_).subspan(starts_[set], starts_[set + 1] - starts_[set]);
  }
  size_t size() const { return starts_.size() - 1; }
  size_t bytes() const { return items_.size() * sizeof(Item) + (starts_.size() + table_.size()) * sizeof(uint32_t); }

 private:
  uint32_t& slot_of(std::span<const Item> items);

  std::vector<Item> items_;
  std::vector<uint32_t> starts_ = {0, 0};
  std::vector<uint32_t> table_ = std::vector<uint32_t>(64);
};

// The steps that the answer at hand may still take. Running out is an Error.
struct Credit {
  void spend(size_t steps) {
    *left -= static_cast<int64_t>(steps);
    if (*left < 0) overdraw();
  }
  [[noreturn]] static void overdraw();

  int64_t* left = nullptr;
};

// Follows forks, calls and returns, until every stack waits for a byte, a token or the end of the text.
class Expander {
 public:
  Expander(const Network& network, Credit& credit) : network_(network), credit_(credit) {}

  uint32_t expand(StackSets& sets, uint32_t set);

 private:
  struct Visit {
    Item item;
    uint32_t round = 0;
  };
  struct Call {
    uint32_t rank, rule;
    Item resume;

    bool operator<(const Call& other) const { return rank < other.rank; }
  };

  bool first_visit(const Item& item);
  void call(uint32_t rule, const Item& resume);
  void follow(StackSets& sets, bool returning);
  void follow_member_set(const StackSets& sets, const Item& item);
  void record_member(StackSets& sets, const Item& item);
  uint32_t add_returns(StackSets& sets, std::vector<Item>& items) const;
  void merge_tops(StackSets& sets);

  const Network& network_;
  Credit& credit_;
  std::vector<Item> open_, waiting_, scratch_, matched_members_;
  std::vector<Call> calls_;                              // a heap
  std::vector<Visit> visits_ = std::vector<Visit>(256);  // a hash table, in which earlier rounds count as vacant
  size_t visited_ = 0;
  uint32_t round_ = 0;
};

}  // namespace ochre::gbnf
