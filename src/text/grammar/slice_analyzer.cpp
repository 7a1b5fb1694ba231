#include "text/grammar/slice_analyzer.h"

#include <algorithm>

namespace ochre::gbnf {
namespace {

// Past so many states at one depth, proving that a slice fits costs more than walking it.
constexpr size_t max_frontier = 64;

constexpr std::pair<uint8_t, uint8_t> follower = {0x80, 0xBF};
// The characters of Slice::beyond_ascii.
const std::initializer_list<SliceAnalyzer::ByteRanges> longer_encodings = {
    {{0xC2, 0xDF}, follower},
    {{0xE0, 0xE0}, {0xA0, 0xBF}, follower},
    {{0xE1, 0xE1}, follower, follower},
    {{0xE2, 0xE2}, {0x80, 0x80}, {0x80, 0xA7}},
    {{0xE2, 0xE2}, {0x80, 0x80}, {0xAA, 0xBF}},
    {{0xE2, 0xE2}, {0x81, 0xBF}, follower},
    {{0xE3, 0xEC}, follower, follower},
    {{0xED, 0xED}, {0x80, 0x9F}, follower},
    {{0xEE, 0xEF}, follower, follower},
    {{0xF0, 0xF0}, {0x90, 0xBF}, follower, follower},
    {{0xF1, 0xF3}, follower, follower, follower},
    {{0xF4, 0xF4}, {0x80, 0x8F}, follower, follower},
};

void sort_unique(std::vector<States::Id>& states) {
  std::ranges::sort(states);
  states.erase(std::unique(states.begin(), states.end()), states.end());
}

}  // namespace

void SliceAnalyzer::clear() {
  spreads_.clear();
  cached_bytes_ = 0;
}

void SliceAnalyzer::spread_over(State state, ByteRanges encoding, Spread& spread) {
  from_ = {state};
  for (const auto& [first, last] : encoding) {
    to_.clear();
    for (const State source : from_) {
      credit_.spend(2);
      for (int byte = first; byte <= last; ++byte) {
        if (byte > first && states_.class_of(byte) == states_.class_of(byte - 1)) continue;
        const State next = states_.after(source, byte);
        if (next == States::dead) spread.refuses = true;
        if (next != States::dead && (to_.empty() || to_.back() != next)) to_.push_back(next);
      }
    }
    sort_unique(to_);
    std::swap(from_, to_);
  }
  spread.states.insert(spread.states.end(), from_.begin(), from_.end());
}

// It stops as soon as it has met both a character that is taken and one that is not.
const SliceAnalyzer::Spread& SliceAnalyzer::spread_of(State state, size_t slice_number) {
  const uint64_t key = state * trie_.slices().size() + slice_number;
  if (const auto known = spreads_.find(key); known != spreads_.end()) return known->second;
  const TokenTrie::Slice& slice = trie_.slices()[slice_number];
  Spread spread;
  const auto mixed = [&] { return spread.refuses && !spread.states.empty(); };
  for (int byte = 0; byte < 128 && !mixed(); ++byte) {
    if (!slice.ascii[byte]) continue;
    const State next = states_.after(state, byte);
    if (next == States::dead) spread.refuses = true;
    if (next != States::dead && (spread.states.empty() || spread.states.back() != next)) spread.states.push_back(next);
  }
  for (const ByteRanges encoding : longer_encodings) {
    if (slice.beyond_ascii && !mixed()) spread_over(state, encoding, spread);
  }
  sort_unique(spread.states);
  cached_bytes_ += hash_entry_bytes + spread.states.capacity() * sizeof(State);
  return spreads_[key] = std::move(spread);
}

std::optional<int> SliceAnalyzer::find_run_length(State state, size_t slice_number) {
  std::vector<State> frontier = {state}, next;
  for (int length = 0; length < TokenTrie::slice_characters; ++length) {
    bool refuses = false;
    next.clear();
    for (const State source : frontier) {
      const Spread& spread = spread_of(source, slice_number);
      refuses |= spread.refuses;
      next.insert(next.end(), spread.states.begin(), spread.states.end());
      if (refuses && !next.empty()) return std::nullopt;
    }
    if (refuses) return length;
    sort_unique(next);
    // The walk must visit every token that starts a key.
    const auto starts_key = [&](State target) { return states_.get_key_events(target).starts_key(); };
    if (next.size() > max_frontier || std::ranges::any_of(next, starts_key)) return std::nullopt;
    if (next == frontier) break;
    std::swap(frontier, next);
  }
  return TokenTrie::slice_characters;
}

}  // namespace ochre::gbnf
