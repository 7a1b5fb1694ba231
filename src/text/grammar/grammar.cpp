#include "text/grammar/grammar.h"

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "text/grammar/dead_end.h"
#include "text/grammar/key_filter.h"
#include "text/grammar/network.h"
#include "text/grammar/slice_analyzer.h"
#include "text/grammar/states.h"

namespace ochre {
namespace gbnf {
namespace {

using Mask = TokenTrie::Mask;
using State = States::Id;

// In steps of some tens of nanoseconds. The first bounds one call, the second the mean over an answer.
constexpr int64_t full_credit = 4'000'000;
constexpr int64_t credit_per_token = 200'000;

bool has_bit(const Mask& mask, Token token) {
  return (mask[token / 32] >> token % 32 & 1) != 0;
}

void set_bits(Mask& mask, Token first, Token last) {
  for (Token token = first; token <= last;) {
    const int count = std::min(32 - token % 32, last - token + 1);
    mask[token / 32] |= UINT32_MAX >> (32 - count) << token % 32;
    token += count;
  }
}

void check_not_empty(const Mask& mask) {
  if (std::ranges::all_of(mask, [](uint32_t word) { return word == 0; })) {
    throw DeadEnd("no token of this model can continue the grammar; check that the model can spell what it asks for");
  }
}

}  // namespace

struct MaskHash {
  size_t operator()(const Mask& mask) const {
    return std::hash<std::string_view>()({reinterpret_cast<const char*>(mask.data()), mask.size() * sizeof(uint32_t)});
  }
};

// Joins the automaton to the vocabulary.
class Matcher {
 public:
  Matcher(std::string_view gbnf, std::shared_ptr<const TokenTrie> trie, std::vector<Token>&& spelled,
          size_t cache_bytes)
      : trie_(std::move(trie)),
        network_(parse(gbnf, trie_->tokenizer())),
        states_(network_, credit_),
        key_filter_(states_, *trie_, credit_),
        slice_analyzer_(states_, *trie_, credit_),
        cache_bytes_(cache_bytes),
        textual_(trie_->ordinary()),
        path_(trie_->longest_token() + 1) {
    for (const Token token : spelled) {
      std::string text = trie_->tokenizer().piece(token, true);
      if (token >= trie_->size() || text.empty() || has_bit(trie_->ordinary(), token)) continue;
      spelled_[token] = std::move(text);
      if (!ends(token)) set_bit(textual_, token);
    }
    std::vector<std::pair<Token, Token>> ranges;
    for (const Network::TokenSet& set : network_.token_sets) {
      ranges.insert(ranges.end(), set.ranges.begin(), set.ranges.end());
    }
    std::ranges::sort(ranges);
    named_.resize(textual_.size());
    Token done = 0;
    for (const auto& [first, last] : ranges) {
      set_bits(named_, std::max(first, done), std::min(last, trie_->size() - 1));
      done = std::max(done, last + 1);
    }
  }

  size_t cached_bytes() const { return states_.bytes() + slice_analyzer_.get_cached_bytes() + learnt_bytes_; }

  std::span<const uint32_t> allowed(Place& place) {
    const State state = enter(place);
    auto known = mask_of_.find(state);
    if (known == mask_of_.end()) {
      key_candidates_.clear();
      const auto [mask, fresh] = masks_.insert(compute_mask(state));
      std::erase_if(key_candidates_, [&cached = *mask](Token token) { return !has_bit(cached, token); });
      learnt_bytes_ += hash_entry_bytes + ((fresh ? mask->size() : 0) + key_candidates_.size()) * sizeof(uint32_t);
      known = mask_of_.emplace(state, CachedMask{&*mask, key_candidates_}).first;
    }
    leave(place, state);
    return std::span(remove_duplicate_keys(state, known->second, place.keys)).first(trie_->mask_words());
  }

  bool accept(Place& place, Token token) {
    if (token < 0 || token >= trie_->size()) return false;
    const State state = enter(place);
    State next = after(state, token);
    if (next != States::dead && !network_.key_events.empty()) {
      KeyTracker keys = place.keys;
      if (advance_keys(state, token, keys)) {
        place.keys = std::move(keys);
      } else {
        next = States::dead;
      }
    }
    if (next != States::dead) *place.credit = std::min(*place.credit + credit_per_token, full_credit);
    leave(place, next == States::dead ? state : next);
    return next != States::dead;
  }

  bool complete(Place& place) {
    const State state = enter(place);
    leave(place, state);
    return states_.complete(state);
  }

 private:
  struct CachedMask {
    const Mask* mask;
    std::vector<Token> key_candidates;  // its tokens that start a key which may be a duplicate
  };

  // States are numbered afresh only here, so that the numbers hold throughout a call.
  State enter(const Place& place) {
    // Live stacks do not count, or a deep one would be copied at every token.
    if (std::exchange(is_call_unfinished_, true) || cached_bytes() > cache_bytes_ + 2 * imported_bytes_) {
      states_.clear();
      mask_of_.clear();
      masks_.clear();
      slice_analyzer_.clear();
      learnt_bytes_ = imported_bytes_ = 0;
    }
    credit_.left = place.credit.get();
    if (!place.sets) return states_.start();
    if (place.sets == states_.sets()) return states_.of_set(place.state);
    StackSets& sets = *states_.sets();
    const size_t before = sets.bytes();
    const uint32_t set = sets.import(*place.sets, place.state);
    imported_bytes_ += sets.bytes() - before;
    return states_.of_set(set);
  }

  void leave(Place& place, State state) {
    if (place.sets != states_.sets()) place.sets = states_.sets();
    place.state = states_.set_of(state);
    is_call_unfinished_ = false;
  }

  bool ends(Token token) const { return std::ranges::binary_search(trie_->end_tokens(), token); }

  bool matches(const Network::TokenSet& set, Token token) const {
    const auto range = std::ranges::lower_bound(set.ranges, token, {}, &std::pair<Token, Token>::second);
    const bool listed = range != set.ranges.end() && range->first <= token;
    return set.negated ? !listed && has_bit(textual_, token) : listed;
  }

  State after_text(State state, Token token) {
    if (has_bit(named_, token)) return States::dead;
    if (has_bit(trie_->ordinary(), token)) return states_.after(state, trie_->text(token));
    const auto spelled = spelled_.find(token);
    if (spelled == spelled_.end()) return States::dead;
    const State next = states_.after(state, spelled->second);
    // Nothing follows an end token, so it must not pass for text in the middle.
    return ends(token) && !states_.complete(next) ? States::dead : next;
  }

  State after(State state, Token token) {
    State next = after_text(state, token);
    if (!network_.token_sets.empty()) {
      std::vector<Item> moved(states_.items(next).begin(), states_.items(next).end());
      for (const Item& item : states_.items(state)) {
        const Network::Node& node = network_.nodes[item.node];
        if (node.kind == Network::Kind::token && matches(network_.token_sets[node.operand], token)) {
          moved.push_back({node.next, 0, item.below});
        }
      }
      credit_.spend(states_.items(state).size() / 4 + moved.size());
      next = states_.of_items(moved);
    }
    return next == States::dead && ends(token) && states_.complete(state) ? state : next;
  }

  // Returns false if the token is rejected. One that a token rule matches has no text.
  bool advance_keys(State state, Token token, KeyTracker& keys) {
    if (after_text(state, token) == States::dead) return true;
    return key_filter_.advance(state, has_bit(trie_->ordinary(), token) ? trie_->text(token) : spelled_.at(token),
                               keys);
  }

  const Mask& remove_duplicate_keys(State state, const CachedMask& cached, const KeyTracker& keys) {
    rejected_tokens_.clear();
    key_filter_.find_rejected_tokens(state, keys, rejected_tokens_);
    std::erase_if(rejected_tokens_, [&](Token token) { return has_bit(named_, token); });
    for (const Token token : cached.key_candidates) {
      if (KeyTracker copy = keys; !advance_keys(state, token, copy)) rejected_tokens_.push_back(token);
    }
    if (rejected_tokens_.empty()) return *cached.mask;
    filtered_mask_ = *cached.mask;
    for (const Token token : rejected_tokens_) filtered_mask_[token / 32] &= ~(1U << token % 32);
    check_not_empty(filtered_mask_);
    return filtered_mask_;
  }

  void walk(std::span<const TokenTrie::Node> nodes, Mask& mask) {
    for (size_t at = 0; at < nodes.size();) {
      const TokenTrie::Node& node = nodes[at];
      const State next = states_.after(path_[node.depth], static_cast<uint8_t>(node.byte));
      if (next == States::dead) {
        at = node.after;
        continue;
      }
      path_[node.depth + 1] = next;
      set_bit(mask, node.token);
      if (const KeyEvents& events = states_.get_key_events(next); events.starts_key()) {
        key_filter_.find_candidate_tokens(nodes.subspan(at, node.after - at), events, key_candidates_);
      }
      ++at;
    }
  }

  Mask text_mask(State state) {
    const std::span<const TokenTrie::Slice> slices = trie_->slices();
    Mask mask;
    size_t walked = 0;
    for (; walked < slices.size(); ++walked) {
      if (const std::optional<int> length = slice_analyzer_.find_run_length(state, walked)) {
        mask = slices[walked].up_to[*length];
        break;
      }
    }
    mask.resize(textual_.size());
    path_[0] = state;
    walk(trie_->unsliced(), mask);
    for (const TokenTrie::Slice& slice : slices.first(walked)) walk(slice.nodes, mask);
    for (const auto& [token, text] : spelled_) {
      if (after_text(state, token) == States::dead) continue;
      set_bit(mask, token);
      if (!network_.key_events.empty()) key_candidates_.push_back(token);
    }
    return mask;
  }

  void apply_token_rules(State state, Mask& mask) {
    for (size_t i = 0; i < mask.size(); ++i) mask[i] &= ~named_[i];
    Mask excluded;
    for (const Item& item : states_.items(state)) {
      const Network::Node& node = network_.nodes[item.node];
      if (node.kind != Network::Kind::token) continue;
      const Network::TokenSet& set = network_.token_sets[node.operand];
      if (set.negated) excluded.assign(mask.size(), 0);
      for (const auto& [first, last] : set.ranges) {
        credit_.spend(1 + (last - first) / 256);
        set_bits(set.negated ? excluded : mask, first, std::min(last, trie_->size() - 1));
      }
      if (!set.negated) continue;
      credit_.spend(mask.size() / 32);
      for (size_t i = 0; i < mask.size(); ++i) mask[i] |= textual_[i] & ~excluded[i];
    }
  }

  Mask compute_mask(State state) {
    Mask mask = text_mask(state);
    if (!network_.token_sets.empty()) apply_token_rules(state, mask);
    if (states_.complete(state)) {
      for (const Token token : trie_->end_tokens()) set_bit(mask, token);
    }
    mask.back() = 0;
    check_not_empty(mask);
    return mask;
  }

  std::shared_ptr<const TokenTrie> trie_;
  Network network_;
  Credit credit_;
  States states_;
  KeyFilter key_filter_;
  SliceAnalyzer slice_analyzer_;
  size_t cache_bytes_;
  std::map<Token, std::string> spelled_;
  Mask textual_;  // what a negated token rule chooses from
  Mask named_;    // by a token rule, and so never matched as text

  std::unordered_set<Mask, MaskHash> masks_;  // many states share one
  std::unordered_map<State, CachedMask> mask_of_;
  size_t learnt_bytes_ = 0, imported_bytes_ = 0;
  bool is_call_unfinished_ = false;  // an exception, such as std::bad_alloc, may have left the caches half updated

  // Scratch
  std::vector<State> path_;
  std::vector<Token> key_candidates_, rejected_tokens_;
  Mask filtered_mask_;
};

}  // namespace gbnf

Grammar::Grammar(std::string_view gbnf, std::shared_ptr<const TokenTrie> trie, std::vector<Token> spelled,
                 size_t cache_bytes)
    : matcher_(std::make_unique<gbnf::Matcher>(gbnf, std::move(trie), std::move(spelled), cache_bytes)) {}

Grammar::~Grammar() = default;

size_t Grammar::cached_bytes() const {
  return matcher_->cached_bytes();
}

Constraint::Constraint(std::shared_ptr<Grammar> grammar)
    : grammar_(std::move(grammar)), place_{.credit = std::make_shared<int64_t>(gbnf::full_credit)} {}

std::span<const uint32_t> Constraint::allowed() {
  return grammar_->matcher_->allowed(place_);
}

bool Constraint::accept(Token token) {
  return grammar_->matcher_->accept(place_, token);
}

bool Constraint::complete() {
  return grammar_->matcher_->complete(place_);
}

}  // namespace ochre
