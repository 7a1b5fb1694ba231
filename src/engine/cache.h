#pragma once

#include <deque>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/page_pool.h"
#include "plan/backend.h"

namespace ochre {

struct CacheShape {
  int context;
  int sequences = 1;
  int batch_rows = 1;
  int window = 0;  // the plan's
  bool recurrent = false;
  int guesses = 0;  // decode rows of one call that a recurrent sequence can take back
  int checkpoints = 0;

  // Enough for `context` positions however they are shared out.
  Capacity capacity() const;
};

// Which tokens each sequence holds, in which pages, and where its recurrent states lie. The contents belong to the back
// ends. Old states, and pages that have left the window, stay until their room is needed; a checkpoint keeps those that
// one length needs. Sequences may share states and full pages, so only a page that is partly kept is ever copied.
class Cache {
 public:
  using CopyPage = std::function<void(int from, int to, bool in_window)>;

  Cache(const CacheShape& shape, CopyPage copy_page);

  int sequences() const { return static_cast<int>(tokens_.size()); }
  int free_positions() const { return free_positions_; }
  std::span<const Token> tokens(int sequence) const { return tokens_[checked(sequence)]; }
  int length(int sequence) const { return static_cast<int>(tokens(sequence).size()); }
  const std::string& get_namespace(int sequence) const { return namespaces_[checked(sequence)]; }
  const PageTable& pages() const { return pages_; }
  const PageTable& window_pages() const { return window_pages_; }
  // Whether a sequence may be unable to continue from an earlier length.
  bool forgets() const { return shape_.recurrent || shape_.window > 0; }
  // The most positions, up to `length`, that the sequence can continue from.
  int reusable(int sequence, int length) const;
  // A shared position counts once.
  int positions_of(std::span<const int> sequences) const;
  // How many of a sequence's first `length` positions lie in full pages that one of `others` holds.
  int shared_with(std::span<const int> others, int sequence, int length) const;

  // Adds the rows of one batch, which need free positions, and fills in their states.
  void admit(std::span<Row> rows);
  // Adds a position that has pages but no state. `truncate` takes it back.
  void push(int sequence, Token token);
  // Keeps the reusable positions, and returns their count. It keeps fewer if it has no room to copy a shared page.
  int truncate(int sequence, int length);
  // Gives an empty sequence what truncating another would leave. Both must be in the same namespace.
  int fork(int from, int to, int length);
  // Makes sure that the sequence can return to its present length. The checkpoint that was used longest ago gives way,
  // but each sequence's last one only after all others.
  void checkpoint(int sequence);
  // Moves an empty sequence to a namespace. Only sequences in the same namespace share pages, states or checkpoints.
  void set_namespace(int sequence, const std::string& cache_namespace);

 private:
  struct Mark {
    int sequence = -1;
    int length = 0;

    bool operator==(const Mark&) const = default;
  };
  struct State {
    std::vector<Mark> marks;  // none: free
    uint64_t birth = 0;
  };

  // Throws an Error unless the sequence was reserved.
  int checked(int sequence) const;
  int first_window_page(int length) const { return std::max(0, length - shape_.window + 1) / page_positions; }
  bool can_continue(const Mark& mark) const;
  int find_state(const Mark& mark) const;
  int take_state(const Mark& mark);
  int32_t take_window_page();
  bool needs_window_page(int sequence, int index) const;
  void refresh_checkpoint(const Mark& mark);
  void bequeath_checkpoints(int sequence, int length);
  void cut(int sequence, int length);

  CacheShape shape_;
  CopyPage copy_page_;
  std::vector<std::vector<Token>> tokens_;
  std::vector<std::string> namespaces_;
  std::vector<int> settled_;  // each sequence's length before the latest batch
  std::vector<int> starts_;   // and before the latest that it was in; its states from there on are kept
  PageTable pages_;
  PageTable window_pages_;
  PagePool pool_;
  PagePool window_pool_;
  std::vector<State> states_;
  std::deque<Mark> checkpoints_;
  uint64_t births_ = 0;
  int free_positions_;
};

}  // namespace ochre
