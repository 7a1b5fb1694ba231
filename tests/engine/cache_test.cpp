#include "engine/cache.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <set>

namespace ochre::test {
namespace {

using Tokens = std::vector<Token>;

// A back end that stores each position's token, and as a state, the whole text.
struct Ledger {
  explicit Ledger(const CacheShape& of)
      : shape(of), pages{Pages(of.capacity().pages), Pages(of.capacity().window_pages)}, texts(of.sequences) {}

  void run(int sequence, const Tokens& tokens) {
    std::vector<Row> rows;
    for (int position = cache.length(sequence); const Token token : tokens)
      rows.push_back({sequence, position++, token});
    cache.admit(rows);
    if (shape.recurrent && rows[0].position > 0) {
      ASSERT_EQ(states.at(rows[0].state_before), texts[sequence]);
    }
    for (const Row& row : rows) {
      texts[sequence].push_back(row.token);
      cell(false, sequence, row.position) = row.token;
      if (shape.window > 0) cell(true, sequence, row.position) = row.token;
      if (row.state_after != no_state) states[row.state_after] = texts[sequence];
    }
  }

  Token& cell(bool in_window, int sequence, int position) {
    const PageTable& table = in_window ? cache.window_pages() : cache.pages();
    return pages[in_window].at(table[sequence].at(position / page_positions))[position % page_positions];
  }

  void check() {
    std::set<const Token*> used;
    std::vector<int> all(shape.sequences);
    std::iota(all.begin(), all.end(), 0);
    for (const int sequence : all) {
      const Tokens& text = texts[sequence];
      ASSERT_TRUE(std::ranges::equal(cache.tokens(sequence), text));
      for (int position = 0; position < std::ssize(text); ++position) {
        ASSERT_EQ(cell(false, sequence, position), text[position]);
        if (position + shape.window > std::ssize(text)) {
          ASSERT_EQ(cell(true, sequence, position), text[position]);
        }
        used.insert(&cell(false, sequence, position));
      }
    }
    ASSERT_EQ(std::ssize(used), shape.context - cache.free_positions());
    ASSERT_EQ(std::ssize(used), cache.positions_of(all));
  }

  using Pages = std::vector<std::array<Token, page_positions>>;
  CacheShape shape;
  Pages pages[2];
  std::map<int, Tokens> states;
  std::vector<Tokens> texts;
  Cache cache{shape, [this](int from, int to, bool in_window) { pages[in_window].at(to) = pages[in_window].at(from); }};
};

TEST(Cache, EverySequenceKeepsItsOwnTextThroughForksAndCuts) {
  std::mt19937 random(1);
  for (const CacheShape& shape :
       {CacheShape{1, 3, 70},
        {64, 3, 70},
        {67, 3, 70},
        {400, 4, 70},
        {.context = 3000, .sequences = 3, .batch_rows = 70, .window = 40, .checkpoints = 2},
        {.context = 500, .sequences = 4, .batch_rows = 70, .recurrent = true, .checkpoints = 3},
        {.context = 300, .sequences = 3, .batch_rows = 70, .window = 70, .recurrent = true}}) {
    Ledger ledger(shape);
    Cache& cache = ledger.cache;
    int shared = 0;
    for (int turn = 0; turn < 1500; ++turn) {
      const int chosen = random() % shape.sequences;
      const int action = random() % (shape.context > 1000 ? 40 : 6);
      const int source = action == 0 ? (chosen + 1) % shape.sequences : chosen;
      const int wanted = static_cast<int>(random() % (cache.length(source) * 5 / 4 + 3)) - 1;
      if (action < 2) {
        if (source != chosen) cache.truncate(chosen, 0);
        const int reusable = cache.reusable(source, wanted);
        const bool has_room = cache.free_positions() >= page_positions;
        const int kept = source != chosen ? cache.fork(source, chosen, wanted) : cache.truncate(chosen, wanted);
        ASSERT_TRUE(has_room ? kept == reusable : kept <= reusable) << shape.context << ' ' << turn;
        if (!cache.forgets()) {
          ASSERT_EQ(reusable, std::clamp<int>(wanted, 0, ledger.texts[source].size()));
        }
        ledger.texts[chosen] = Tokens(ledger.texts[source].begin(), ledger.texts[source].begin() + kept);
        shared += source != chosen && kept > 0;
      } else if (action == 2) {
        cache.checkpoint(chosen);
      } else if (Tokens more(std::min<int>(random() % 70, cache.free_positions())); !more.empty()) {
        std::ranges::generate(more, [&] { return random() % 1000; });
        ledger.run(chosen, more);
      }
      ASSERT_NO_FATAL_FAILURE(ledger.check()) << shape.context << ' ' << turn;
    }
    EXPECT_GT(shared, shape.context > 1 ? 5 : -1) << shape.context;
  }
}

}  // namespace
}  // namespace ochre::test
