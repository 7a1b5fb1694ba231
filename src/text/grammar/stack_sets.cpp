#include "text/grammar/stack_sets.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "text/grammar/dead_end.h"

namespace ochre::gbnf {
namespace {

using Kind = Network::Kind;

// Without this limit, a model that overlooks a required member could write undeclared ones until max_tokens.
constexpr uint32_t max_repeats_before_required = 32;

uint64_t mix(uint64_t hash, const Item& item) {
  hash = (hash ^ (uint64_t{item.node} << 32 | item.below)) * 0x9E3779B97F4A7C15;
  hash = (hash ^ hash >> 32 ^ item.count) * 0x9E3779B97F4A7C15;
  return hash ^ hash >> 32;
}

}  // namespace

uint32_t& StackSets::slot_of(std::span<const Item> items) {
  uint64_t hash = 0;
  for (const Item& item : items) hash = mix(hash, item);
  for (;; ++hash) {
    uint32_t& slot = table_[hash & (table_.size() - 1)];
    if (slot == 0 || std::ranges::equal((*this)[slot], items)) return slot;
  }
}

uint32_t StackSets::add(std::vector<Item>& items) {
  if (items.empty()) return 0;
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
  if (2 * size() > table_.size()) {
    table_.assign(2 * table_.size(), 0);
    for (uint32_t set = 1; set < size(); ++set) slot_of((*this)[set]) = set;
  }
  uint32_t& slot = slot_of(items);
  if (slot == 0) {
    items_.insert(items_.end(), items.begin(), items.end());
    starts_.push_back(items_.size());
    slot = size() - 1;
  }
  return slot;
}

uint32_t StackSets::import(const StackSets& other, uint32_t set) {
  std::map<uint32_t, uint32_t> numbers = {{set, 0}};
  for (auto at = numbers.end(); at != numbers.begin();) {
    for (const Item& item : other[(--at)->first]) {
      numbers.try_emplace(item.below);
      numbers.try_emplace(item.get_matched_set());
    }
  }
  std::vector<Item> items;
  for (auto& [old, number] : numbers) {
    items.assign(other[old].begin(), other[old].end());
    for (Item& item : items) {
      item.below = numbers[item.below];
      if (item.get_matched_set() != 0) item.count = numbers[item.get_matched_set()] | Item::set_flag;
    }
    number = add(items);
  }
  return numbers[set];
}

void Credit::overdraw() {
  throw DeadEnd("the grammar is too ambiguous to follow; rewrite it so that a text can be read in fewer ways");
}

bool Expander::first_visit(const Item& item) {
  if (2 * visited_ > visits_.size()) {
    visited_ = 0;
    for (const Visit& visit : std::exchange(visits_, std::vector<Visit>(2 * visits_.size()))) {
      if (visit.round == round_) first_visit(visit.item);
    }
  }
  for (uint64_t hash = mix(0, item);; ++hash) {
    Visit& visit = visits_[hash & (visits_.size() - 1)];
    if (visit.round == round_ && visit.item == item) return false;
    if (visit.round == round_) continue;
    visit = {item, round_};
    ++visited_;
    return true;
  }
}

void Expander::call(uint32_t rule, const Item& resume) {
  calls_.push_back({network_.rules[rule].rank, rule, resume});
  std::push_heap(calls_.begin(), calls_.end());
}

// At a member_set node: leaves the set if it is complete, and calls the prefix or separator if a member may follow.
// At a member_choice node: calls each such member.
void Expander::follow_member_set(const StackSets& sets, const Item& item) {
  using Occurrence = Network::MemberSet::Occurrence;
  const Network::Node& node = network_.nodes[item.node];
  const Network::MemberSet& set = network_.member_sets[node.operand];
  const std::span<const Item> matched = sets[item.get_matched_set()];
  credit_.spend(set.members.size() / 8);
  uint32_t member_count = 0, missing_count = set.required_count;
  for (const Item& member : matched) {
    member_count += member.count;
    if (set.get_member(member.node).occurrence == Occurrence::required) --missing_count;
  }
  if (node.kind == Kind::member_set && missing_count == 0 && member_count >= set.min_count) {
    open_.push_back({node.next, 0, item.below});
  }
  const bool has_spare_capacity = member_count + missing_count < set.max_count;
  auto next_matched = matched.begin();
  for (size_t index = 0; index < set.members.size(); ++index) {
    const auto [rule, occurrence] = set.members[index];
    if (next_matched != matched.end() && next_matched->node == set.get_end_node(index)) {
      const bool is_stalled = (next_matched++)->count >= max_repeats_before_required && missing_count > 0;
      if (occurrence != Occurrence::repeatable || is_stalled) continue;
    }
    if (occurrence != Occurrence::required && !has_spare_capacity) continue;
    if (network_.nodes[network_.rules[rule].entry].kind == Kind::dead) continue;
    if (node.kind == Kind::member_choice) {
      call(rule, {set.get_end_node(index), item.count, item.below});
      continue;
    }
    const uint32_t lead_rule = matched.empty() ? set.prefix_rule : set.separator_rule;
    const Item choice = {set.get_choice_node(), item.count, item.below};
    call(lead_rule, choice);
    if (network_.rules[lead_rule].nullable) open_.push_back(choice);
    return;
  }
}

void Expander::record_member(StackSets& sets, const Item& item) {
  const Network::MemberSet& set = network_.member_sets[network_.nodes[item.node].operand];
  const std::span<const Item> matched = sets[item.get_matched_set()];
  credit_.spend(matched.size());
  matched_members_.assign(matched.begin(), matched.end());
  auto member = std::ranges::lower_bound(matched_members_, item.node, {}, &Item::node);
  if (member == matched_members_.end() || member->node != item.node) {
    matched_members_.insert(member, {item.node, 1, 0});
  } else if (set.max_count != unbounded || member->count < set.min_count ||
             (set.required_count > 0 && member->count < max_repeats_before_required)) {
    ++member->count;  // only as far as it matters, so that a long object returns to the same state
  }
  open_.push_back({set.node, sets.add(matched_members_) | Item::set_flag, item.below});
}

// A rule that has only just been entered does not return: its callers step over it if it is nullable.
void Expander::follow(StackSets& sets, bool returning) {
  while (!open_.empty()) {
    const Item item = open_.back();
    open_.pop_back();
    credit_.spend(1);
    if (!first_visit(item)) continue;
    const Network::Node& node = network_.nodes[item.node];
    const Item next = {node.next, 0, item.below};
    switch (node.kind) {
      case Kind::finish:
      case Kind::bytes:
      case Kind::token:
        waiting_.push_back(item);
        break;
      case Kind::leave:
        if (returning) open_.insert(open_.end(), sets[item.below].begin(), sets[item.below].end());
        break;
      case Kind::fork:
        open_.push_back(next);
        open_.push_back({node.operand, 0, item.below});
        break;
      case Kind::call:
        if (node.next == Network::leave_node) {  // a jump, so that right recursion comes back to the same state
          open_.push_back({network_.rules[node.operand].entry, 0, item.below});
          break;
        }
        call(node.operand, next);
        if (network_.rules[node.operand].nullable) open_.push_back(next);
        break;
      case Kind::repeat:
        if (item.count >= node.min) open_.push_back(next);
        if (item.count < node.max) {
          const uint32_t count = node.max == unbounded ? std::min(item.count + 1, node.min) : item.count + 1;
          call(node.operand, {item.node, count, item.below});
        }
        break;
      case Kind::member_set:
      case Kind::member_choice:
        follow_member_set(sets, item);
        break;
      case Kind::member_end:
        record_member(sets, item);
        break;
      case Kind::key_event:
        waiting_.push_back({item.node, 1, item.below});
        if (item.count == 0) open_.push_back(next);
        break;
      case Kind::guard:
        waiting_.push_back({item.node, 0, 0});
        break;
      case Kind::dead:
      case Kind::jump:
        break;
    }
  }
}

// Once a repetition has had its least count, fewer rounds allow all that more do, so only the fewest are kept. A text
// that splits into rounds in many ways then leaves one item instead of one for each way.
uint32_t Expander::add_returns(StackSets& sets, std::vector<Item>& items) const {
  std::ranges::sort(items, {}, [](const Item& item) { return std::tuple(item.node, item.below, item.count); });
  const auto needless = std::ranges::unique(items, {}, [&](const Item& item) {
    const Network::Node& node = network_.nodes[item.node];
    return node.kind == Kind::repeat ? Item{item.node, std::min(item.count, node.min), item.below} : item;
  });
  items.erase(needless.begin(), needless.end());
  return sets.add(items);
}

// Leaves one item for each node, over the union of what lay below.
void Expander::merge_tops(StackSets& sets) {
  std::sort(waiting_.begin(), waiting_.end());
  size_t kept = 0;
  for (size_t first = 0, end = 0; first < waiting_.size(); first = end) {
    Item top = waiting_[first];
    while (end < waiting_.size() && waiting_[end].node == top.node) ++end;
    if (end > first + 1) {
      scratch_.clear();
      for (size_t i = first; i < end; ++i) {
        const std::span<const Item> below = sets[waiting_[i].below];
        credit_.spend(2 * below.size());
        scratch_.insert(scratch_.end(), below.begin(), below.end());
      }
      top.below = add_returns(sets, scratch_);
    }
    waiting_[kept++] = top;
  }
  waiting_.resize(kept);
}

uint32_t Expander::expand(StackSets& sets, uint32_t set) {
  if (++round_ == 0) {
    std::ranges::fill(visits_, Visit{});
    round_ = 1;
  }
  visited_ = 0;
  waiting_.clear();
  calls_.clear();
  open_.assign(sets[set].begin(), sets[set].end());
  follow(sets, true);
  // By falling rank, so that a rule is entered once, when all its callers are known.
  while (!calls_.empty()) {
    const uint32_t rule = calls_.front().rule;
    scratch_.clear();
    while (!calls_.empty() && calls_.front().rule == rule) {
      scratch_.push_back(calls_.front().resume);
      std::pop_heap(calls_.begin(), calls_.end());
      calls_.pop_back();
    }
    credit_.spend(2 * scratch_.size());
    open_.push_back({network_.rules[rule].entry, 0, add_returns(sets, scratch_)});
    follow(sets, false);
  }
  credit_.spend(waiting_.size());
  merge_tops(sets);
  return sets.add(waiting_);
}

}  // namespace ochre::gbnf
