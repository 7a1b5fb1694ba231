#include "engine/cache.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "base/error.h"

namespace ochre {
namespace {

constexpr int32_t no_page = PagePool::no_page;

}  // namespace

Capacity CacheShape::capacity() const {
  // Each further sequence may waste part of a page, and a stretch of positions may waste part of one at each end.
  const int pages = divide_up(context, page_positions) + sequences - 1;
  const int64_t stretch = (window + most_decode_rows) / page_positions + 2;
  const int64_t in_windows = (sequences + checkpoints) * stretch + sequences + batch_rows / page_positions;
  return {.pages = pages,
          .sequences = sequences,
          .rows = std::min(batch_rows, context),
          .window_pages = window > 0 ? static_cast<int>(std::min<int64_t>(pages, in_windows)) : 0,
          .states = recurrent ? sequences * (2 + guesses) + checkpoints : 0};
}

Cache::Cache(const CacheShape& shape, CopyPage copy_page)
    : shape_(shape),
      copy_page_(std::move(copy_page)),
      tokens_(shape.sequences),
      namespaces_(shape.sequences),
      settled_(shape.sequences),
      starts_(shape.sequences),
      pages_(shape.sequences),
      window_pages_(shape.sequences),
      pool_(shape.capacity().pages),
      window_pool_(shape.capacity().window_pages),
      states_(shape.capacity().states),
      free_positions_(shape.context) {}

int Cache::reusable(int sequence, int length) const {
  length = std::clamp(length, 0, this->length(sequence));
  if (!shape_.recurrent) {
    while (length > 0 && !can_continue({sequence, length})) --length;
    return length;
  }
  int best = 0;
  for (const State& state : states_) {
    for (const Mark& mark : state.marks) {
      if (mark.sequence == sequence && mark.length > best && mark.length <= length && can_continue(mark))
        best = mark.length;
    }
  }
  return best;
}

int Cache::positions_of(std::span<const int> sequences) const {
  int positions = 0;
  for (size_t i = 0; i < sequences.size(); ++i) {
    positions += length(sequences[i]) - shared_with(sequences.first(i), sequences[i], length(sequences[i]));
  }
  return positions;
}

// Two sequences that share a page share all before it.
int Cache::shared_with(std::span<const int> others, int sequence, int length) const {
  const std::span<const int32_t> own = std::span(pages_[sequence]).first(length / page_positions);
  ptrdiff_t most = 0;
  for (const int other : others) most = std::max(most, std::ranges::mismatch(own, pages_[other]).in1 - own.begin());
  return static_cast<int>(most) * page_positions;
}

void Cache::admit(std::span<Row> rows) {
  for (int sequence = 0; sequence < sequences(); ++sequence) settled_[sequence] = length(sequence);
  for (const Row& row : rows) push(row.sequence, row.token);
  if (!shape_.recurrent) return;
  for (const Row& row : rows) starts_[row.sequence] = settled_[row.sequence];
  for (Row& row : rows) {
    const int later_rows = length(row.sequence) - 1 - row.position;
    const bool is_kept = later_rows <= (row.phase == Phase::decode ? shape_.guesses : 0);
    row.state_before = row.position == settled_[row.sequence] ? find_state({row.sequence, row.position}) : no_state;
    row.state_after = is_kept ? take_state({row.sequence, row.position + 1}) : no_state;
  }
}

void Cache::push(int sequence, Token token) {
  if (tokens_[sequence].size() % page_positions == 0) {
    pages_[sequence].push_back(pool_.take());
    if (shape_.window > 0) window_pages_[sequence].push_back(take_window_page());
  }
  tokens_[sequence].push_back(token);
  --free_positions_;
}

int Cache::truncate(int sequence, int length) {
  while (true) {
    length = reusable(sequence, length);
    cut(sequence, length);
    const int part = length % page_positions;
    if (part == 0 || !pool_.is_shared(pages_[sequence].back())) break;
    if (part > free_positions_) {
      length -= part;
      continue;
    }
    const auto own = [&](PagePool& pool, int32_t& page, int32_t copy) {
      copy_page_(page, copy, &pool == &window_pool_);
      pool.release(std::exchange(page, copy));
    };
    own(pool_, pages_[sequence].back(), pool_.take());
    if (shape_.window > 0) own(window_pool_, window_pages_[sequence].back(), take_window_page());
    free_positions_ -= part;
    break;
  }
  refresh_checkpoint({sequence, length});
  return length;
}

int Cache::fork(int from, int to, int length) {
  if (this->length(to) > 0) throw std::logic_error("only an empty sequence can share another's start");
  if (get_namespace(from) != get_namespace(to)) throw std::logic_error("a fork must stay within its cache namespace");
  length = reusable(from, length);
  refresh_checkpoint({from, length});
  const int count = divide_up(length, page_positions);
  tokens_[to].assign(tokens_[from].begin(), tokens_[from].begin() + length);
  for (int index = 0; index < count; ++index) {
    pool_.share(pages_[to].emplace_back(pages_[from][index]));
    if (shape_.window > 0) window_pool_.share(window_pages_[to].emplace_back(window_pages_[from][index]));
  }
  for (State& state : states_) {
    const auto own = std::ranges::find(state.marks, from, &Mark::sequence);
    if (own != state.marks.end() && own->length <= length) state.marks.push_back({to, own->length});
  }
  settled_[to] = starts_[to] = length;
  return truncate(to, length);
}

void Cache::checkpoint(int sequence) {
  const Mark mark{sequence, length(sequence)};
  if (mark.length == 0) return;
  std::erase(checkpoints_, mark);
  checkpoints_.push_back(mark);
  if (std::ssize(checkpoints_) <= shape_.checkpoints) return;
  const auto superseded = std::ranges::find_if(checkpoints_, [&](const Mark& old) {
    return std::ranges::any_of(
        checkpoints_, [&](const Mark& other) { return other.sequence == old.sequence && other.length > old.length; });
  });
  checkpoints_.erase(superseded != checkpoints_.end() ? superseded : checkpoints_.begin());
}

void Cache::set_namespace(int sequence, const std::string& cache_namespace) {
  if (length(sequence) > 0) throw std::logic_error("only an empty sequence can change its cache namespace");
  namespaces_[sequence] = cache_namespace;
}

void Cache::refresh_checkpoint(const Mark& mark) {
  if (std::erase(checkpoints_, mark) > 0) checkpoints_.push_back(mark);
}

// A checkpoint past `length` passes to a sequence in the same namespace with the same prefix, if there is one.
void Cache::bequeath_checkpoints(int sequence, int length) {
  const auto is_lost = [&](const Mark& mark) { return mark.sequence == sequence && mark.length > length; };
  for (Mark& mark : checkpoints_) {
    for (Mark heir{0, mark.length}; heir.sequence < sequences() && is_lost(mark); ++heir.sequence) {
      if (namespaces_[heir.sequence] != namespaces_[sequence]) continue;
      if (this->length(heir.sequence) < mark.length || std::ranges::count(checkpoints_, heir) > 0) continue;
      const auto start = [&](int of) { return tokens(of).first(mark.length); };
      if (can_continue(heir) && std::ranges::equal(start(heir.sequence), start(sequence))) mark = heir;
    }
  }
  std::erase_if(checkpoints_, is_lost);
}

// The positions of a shared page stay taken, since another holder has them all.
void Cache::cut(int sequence, int length) {
  bequeath_checkpoints(sequence, length);
  std::vector<int32_t>& pages = pages_[sequence];
  for (int end = this->length(sequence); end > length;) {
    const int first = (end - 1) / page_positions * page_positions;
    if (!pool_.is_shared(pages.back())) free_positions_ += end - std::max(first, length);
    end = first;
    if (first < length) break;
    pool_.release(pages.back());
    pages.pop_back();
    if (shape_.window == 0) continue;
    window_pool_.release(window_pages_[sequence].back());
    window_pages_[sequence].pop_back();
  }
  tokens_[sequence].resize(length);
  starts_[sequence] = std::min(starts_[sequence], length);
  settled_[sequence] = std::min(settled_[sequence], length);
  for (State& state : states_) {
    std::erase_if(state.marks, [&](const Mark& mark) { return mark.sequence == sequence && mark.length > length; });
  }
}

int Cache::checked(int sequence) const {
  if (sequence < 0 || sequence >= sequences()) {
    throw Error("sequence {} is outside the {} that were reserved", sequence, sequences());
  }
  return sequence;
}

bool Cache::can_continue(const Mark& mark) const {
  if (shape_.recurrent && find_state(mark) == no_state) return false;
  if (shape_.window == 0) return true;
  const auto pages = window_pages_[mark.sequence].begin();
  return std::none_of(pages + first_window_page(mark.length), pages + divide_up(mark.length, page_positions),
                      [](int32_t page) { return page == no_page; });
}

int Cache::find_state(const Mark& mark) const {
  const auto found =
      std::ranges::find_if(states_, [&](const State& state) { return std::ranges::count(state.marks, mark) > 0; });
  return found == states_.end() ? no_state : static_cast<int>(found - states_.begin());
}

int Cache::take_state(const Mark& mark) {
  const auto is_needed = [&](const State& state) {
    return std::ranges::any_of(state.marks, [&](const Mark& each) {
      return each.length >= starts_[each.sequence] || std::ranges::count(checkpoints_, each) > 0;
    });
  };
  const auto oldest = std::ranges::min_element(states_, {}, [&](const State& state) {
    return std::pair(is_needed(state), state.marks.empty() ? 0 : state.birth);
  });
  if (is_needed(*oldest)) throw std::logic_error("too few recurrent states were reserved");
  *oldest = {{mark}, ++births_};
  return static_cast<int>(oldest - states_.begin());
}

bool Cache::needs_window_page(int sequence, int index) const {
  return index >= first_window_page(settled_[sequence] - most_decode_rows) ||
         std::ranges::any_of(checkpoints_, [&](const Mark& mark) {
           return mark.sequence == sequence && index >= first_window_page(mark.length) &&
                  index * page_positions < mark.length;
         });
}

// With none free, a page that has left the windows of all its holders is taken from them.
int32_t Cache::take_window_page() {
  for (int sequence = 0; sequence < sequences() && !window_pool_.has_free(); ++sequence) {
    for (int index = 0; index < std::ssize(window_pages_[sequence]) && !window_pool_.has_free(); ++index) {
      const int32_t page = window_pages_[sequence][index];
      if (page == no_page) continue;
      std::vector<int> holders;
      for (int other = 0; other < sequences(); ++other) {
        if (index < std::ssize(window_pages_[other]) && window_pages_[other][index] == page) holders.push_back(other);
      }
      if (std::ranges::any_of(holders, [&](int holder) { return needs_window_page(holder, index); })) continue;
      for (const int holder : holders) window_pool_.release(std::exchange(window_pages_[holder][index], no_page));
    }
  }
  if (!window_pool_.has_free()) throw std::logic_error("too few pages were reserved for the window");
  return window_pool_.take();
}

}  // namespace ochre
