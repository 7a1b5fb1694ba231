#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"
#include "base/stopwatch.h"
#include "plan/logits.h"
#include "plan/plan.h"
#include "plan/profile.h"
#include "plan/sampling.h"

namespace ochre {

// Positions in one page of the cache.
constexpr int page_positions = 64;
// A back end takes this many decode rows in one pass.
constexpr int most_decode_rows = 16;
constexpr int no_state = -1;

// The mark chooses the arithmetic. A row's results never depend on which other rows share its batch.
enum class Phase : uint8_t { prompt, decode };
enum class Want : uint8_t { nothing, logits, token, embedding };

struct Row {
  int sequence = 0;
  int position = 0;
  Token token = 0;
  Phase phase = Phase::prompt;
  Want want = Want::nothing;
  const Sampling* sampling = nullptr;  // with Want::token
  // Recurrent state lies in numbered places. The first row of a run reads one, unless it is at position 0, and any row
  // may write another. The engine fills these in.
  int state_before = no_state;
  int state_after = no_state;
};

// A run is neighbouring rows of one sequence and phase.
inline bool starts_run(std::span<const Row> rows, size_t index) {
  return index == 0 || rows[index].sequence != rows[index - 1].sequence || rows[index].phase != rows[index - 1].phase;
}

// For each sequence, the cache page that holds each run of `page_positions` positions.
using PageTable = std::vector<std::vector<int32_t>>;

// The engine has validated a batch: tokens are in range, every position has a page, and the rows of a sequence continue
// it in ascending order, without gaps. With recurrent state, a sequence has one run, no place is both read and written,
// and there are at most `most_decode_rows` decode rows.
struct Batch {
  std::span<const Row> rows;
  const PageTable& pages;
  std::span<const float> hidden;  // one vector for each row, if the steps take them
  // Steps with a window have pages of their own. Those that no row can see any more may be missing.
  const PageTable& window_pages = pages;
  bool drafts = false;         // run the plan's draft in place of its steps
  Profile* profile = nullptr;  // gains the time of the steps, which may be run again to find it

  const std::vector<Step>& steps(const Plan& plan) const { return drafts ? plan.draft_steps : plan.steps; }
  bool gives_hidden(const Plan& plan) const { return drafts || !plan.embeds(); }
  const PageTable& pages_of(const Attend& attend) const { return attend.window > 0 ? window_pages : pages; }
};

// Each field holds, in batch order, the rows that have it. `Backend::run` replaces the contents.
struct Output {
  Logits logits;
  std::vector<Token> tokens;
  std::vector<float> embeddings;  // hidden rows, under Score's norm
  std::vector<float> hidden;      // every row, if the plan returns them

  void clear();  // keeps the memory
};

// What a back end reserves at load.
struct Capacity {
  int pages = 1;
  int sequences = 1;
  int rows = 512;  // in one batch
  int window_pages = pages;
  int states = 0;

  int pages_of(const Attend& attend) const { return attend.borrows > 0 ? 0 : attend.window > 0 ? window_pages : pages; }
};

struct Footprint {
  uint64_t weights = 0;
  uint64_t cache = 0;
  uint64_t scratch = 0;

  uint64_t total() const { return weights + cache + scratch; }
};

// The device has failed, and is not to be trusted with more work.
class DeviceError : public Error {
 public:
  using Error::Error;
};

// Runs a plan, which must outlive it, on one device.
class Backend {
 public:
  virtual ~Backend() = default;

  // Returns when the work is done. Logits that are not finite are an Error, and are never sampled.
  virtual void run(const Batch& batch, Output& output) = 0;
  // Copies a page of the cache, for the steps with a window or for those without.
  virtual void copy_page(int from, int to, bool in_window) = 0;
  // The instructions in use, such as "avx2" or "gfx1151".
  virtual std::string target() const = 0;
  virtual Footprint footprint() const = 0;
  // How long a GPU has spent in this back end's kernels, by its own timers.
  virtual double kernel_seconds() const { return 0; }
};

// For a step that the host runs.
template <class Work>
void timed(const Batch& batch, const Step& step, Work work) {
  if (batch.profile == nullptr) return work();
  double& seconds = (*batch.profile)[kind_of(step)];
  const Stopwatch stopwatch;
  work();
  seconds += stopwatch.seconds();
}

[[noreturn]] void refuse_logits(const Row& row);
// For a back end that holds a row's logits on the host. `deliver` checks them, then appends what the row wants.
void cap_logits(float cap, std::span<float> logits);
void deliver(const Row& row, std::span<const float> logits, Output& output);
void deliver_embedding(const Row& row, const Score& score, std::span<const float> hidden, Output& output);

}  // namespace ochre
