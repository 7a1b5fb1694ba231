#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "base/error.h"
#include "text/vocabulary.h"

namespace ochre {

// The loop that byte-level BPE and SentencePiece share: join the best pair of neighbours, leftmost on ties, until no
// pair is left. It takes O(n log n), and keeps its memory from one word to the next.
class Merger {
 public:
  struct Symbol {
    uint32_t begin, end;  // bytes of the caller's text
    Token token;
  };
  struct Join {
    float cost = 0;  // the lowest goes first
    Token token = no_token;
  };

  void add(size_t begin, size_t end, Token token) {
    if (end > INT32_MAX) throw Error("the text is over the limit of 2 GiB; shorten it");
    const auto place = static_cast<uint32_t>(nodes_.size());
    nodes_.push_back({{static_cast<uint32_t>(begin), static_cast<uint32_t>(end), token}, place - 1, place + 1});
  }

  // `join(left, right)` gives a Join, with `no_token` for a pair that stays apart. `emit` gets the symbols that remain.
  void run(const auto& join, const auto& emit) {
    const auto count = static_cast<uint32_t>(nodes_.size());
    horizon_ = count > longest_usual_word ? -INFINITY : INFINITY;
    const auto offer = [&](uint32_t left, uint32_t right) {
      if (left >= count || right >= count) return;
      const Join result = join(nodes_[left].symbol, nodes_[right].symbol);
      if (result.token != no_token) keep({result, left, nodes_[right].symbol.end});
    };
    for (uint32_t right = 1; right < count; ++right) offer(right - 1, right);
    while (!heap_.empty() || !due_.empty() || !waiting_.empty()) {
      const Offer best = take_best();
      Node& left = nodes_[best.left];
      if (left.next >= count || nodes_[left.next].symbol.end != best.end) continue;  // a side has since joined
      left.symbol = {left.symbol.begin, best.end, best.join.token};
      left.next = std::exchange(nodes_[left.next].next, count);
      if (left.next < count) nodes_[left.next].previous = best.left;
      offer(left.previous, best.left);
      offer(best.left, left.next);
    }
    for (uint32_t at = 0; at < count; at = nodes_[at].next) emit(nodes_[at].symbol);
    nodes_.clear();
  }

 private:
  struct Node {
    Symbol symbol;
    uint32_t previous, next;  // out of range at either end; a node that was absorbed has no next
  };
  struct Offer {
    Join join;
    uint32_t left, end;
  };
  static constexpr auto later = [](const Offer& a, const Offer& b) {
    return std::tie(a.join.cost, a.left) > std::tie(b.join.cost, b.left);
  };

  static constexpr uint32_t longest_usual_word = 256;

  void keep(const Offer& offer) {
    if (offer.join.cost > horizon_) return waiting_[offer.join.cost].push_back(offer);
    heap_.push_back(offer);
    std::ranges::push_heap(heap_, later);
  }

  Offer take_best() {
    if (heap_.empty() && due_.empty()) {
      auto cheapest = waiting_.extract(waiting_.begin());
      horizon_ = cheapest.key();
      due_ = std::move(cheapest.mapped());
      std::ranges::stable_sort(due_, later);
    }
    const bool is_due = heap_.empty() || (!due_.empty() && later(heap_.front(), due_.back()));
    if (!is_due) std::ranges::pop_heap(heap_, later);
    std::vector<Offer>& offers = is_due ? due_ : heap_;
    const Offer best = offers.back();
    offers.pop_back();
    return best;
  }

  std::vector<Node> nodes_;
  std::vector<Offer> heap_;
  // One heap for a long word would not fit the processor's cache. So offers that cost more than `horizon_` wait,
  // unsorted, with their equals, and are then due together.
  float horizon_ = 0;
  std::map<float, std::vector<Offer>> waiting_;
  std::vector<Offer> due_;
};

}  // namespace ochre
