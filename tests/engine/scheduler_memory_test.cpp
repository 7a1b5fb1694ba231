#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <map>
#include <new>
#include <thread>

#include "engine/batcher_fixture.h"
#include "engine/drafters.h"

namespace ochre::test {
namespace {

// On `failing_thread`, `operator new` fails while the countdown is from -`failure_count` to -1.
std::atomic<std::thread::id> failing_thread;
std::atomic<int64_t> allocation_countdown = INT64_MAX;
std::atomic<int> failure_count = 0;

[[maybe_unused]] bool should_fail_allocation() {
  if (std::this_thread::get_id() != failing_thread.load()) return false;
  const int64_t remaining = --allocation_countdown;
  return remaining < 0 && remaining >= -failure_count;
}

// Selects the scheduler's thread, which is the one that calls drafters.
struct ThreadSelector final : Drafter {
  void read(std::span<const Token> /*text*/, bool /*checkpoints*/) override {
    failing_thread = std::this_thread::get_id();
  }
  std::vector<Token> guess(int /*sequence*/, std::span<const Token> /*text*/, int /*max_count*/,
                           const Sampling& /*sampling*/) override {
    return {};
  }
};

std::map<int, Tokens> collect_tokens(Job& job) {
  std::map<int, Tokens> tokens;
  while (!job.done()) {
    for (const Update& update : job.next(std::chrono::seconds(1))) {
      EXPECT_EQ(update.error, "");
      for (const Piece& piece : update.pieces) tokens[update.task].push_back(piece.token);
    }
  }
  return tokens;
}

void wait_for_status(const Scheduler& scheduler, const std::function<bool(const SchedulerStatus&)>& condition) {
  while (!condition(scheduler.status())) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace

// Fails the allocations of one job at every stage, from its arrival to its last update.
void Batching::check_allocation_failures() {
  start(1000, 2);
  Speculation speculation;
  speculation.drafters.push_back(std::make_unique<ThreadSelector>());
  Scheduler scheduler(*engine, tokenizer, {.queue = 0, .speculation = std::move(speculation)});
  std::vector<Task> tasks = {task(text(4), 2), task(text(3), 3), task(text(2), 1)};
  tasks[1].options.alternatives = 2;
  std::map<int, Tokens> expected;
  for (int index = 0; index < std::ssize(tasks); ++index) expected[index] = alone(tasks[index]);
  const auto run_job = [&](const std::vector<Task>& job_tasks) {
    Job job = scheduler.submit(job_tasks);
    return collect_tokens(job);
  };
  run_job({tasks[0]});
  if (allocation_countdown == INT64_MAX) GTEST_SKIP() << "operator new is not replaced under a sanitizer";

  int failed_job_count = 0;
  // An odd stride keeps the sweep short, and reaches different allocations in each step.
  for (int64_t skipped_count = 0, remaining = -1; remaining < 0; skipped_count += skipped_count < 100 ? 1 : 7) {
    failure_count = skipped_count % 2 == 0 ? 1 : 4;
    allocation_countdown = skipped_count;
    try {
      EXPECT_EQ(run_job(tasks), expected) << skipped_count;
    } catch (const std::bad_alloc&) {
      ++failed_job_count;
    }
    remaining = allocation_countdown.exchange(INT64_MAX);
    wait_for_status(scheduler, [](const SchedulerStatus& status) { return status.running + status.waiting == 0; });
    ASSERT_EQ(scheduler.status().fault, "") << skipped_count;
  }
  EXPECT_GT(failed_job_count, 100);
  EXPECT_EQ(run_job(tasks), expected);
  failing_thread = std::thread::id();
}

TEST_P(Batching, AFailedAllocationFailsJobsAndLeavesTheSchedulerWorking) {
  check_allocation_failures();
}

TEST_P(BatchingOverHosts, AFailedAllocationFailsJobsAndLeavesTheSchedulerWorking) {
  check_allocation_failures();
}

// The server caches compiled grammars, so one that a failed request used is used again.
TEST(GrammarCache, RemainsValidAfterAFailedAllocation) {
  const TemporaryFolder directory;
  const Tokenizer tokenizer(write_model(directory / "m.gguf", {.layers = 1}).metadata);
  const auto trie = std::make_shared<TokenTrie>(tokenizer, 301);
  const Tokens tokens = tokenizer.encode("((ab)c)");
  const auto compile_grammar = [&] {
    return std::make_shared<Grammar>(R"gbnf(root ::= "(" (root | [a-c])+ ")")gbnf", trie);
  };
  const auto collect_masks = [&](const std::shared_ptr<Grammar>& grammar) {
    Constraint constraint(grammar);
    std::vector<uint32_t> masks;
    for (const Token token : tokens) {
      std::ranges::copy(constraint.allowed(), std::back_inserter(masks));
      masks.push_back(constraint.accept(token) ? 1 : 0);
    }
    return masks;
  };
  const std::vector<uint32_t> expected = collect_masks(compile_grammar());
  failure_count = 1;
  bool has_failed = true;
  for (int64_t skipped_count = 0; has_failed; ++skipped_count) {
    const std::shared_ptr<Grammar> grammar = compile_grammar();
    allocation_countdown = skipped_count;
    failing_thread = std::this_thread::get_id();
    try {
      collect_masks(grammar);
      has_failed = false;
    } catch (const std::bad_alloc&) {
      has_failed = true;
    }
    failing_thread = std::thread::id();
    allocation_countdown = INT64_MAX;
    ASSERT_EQ(collect_masks(grammar), expected) << skipped_count;
  }
}

TEST_P(Batching, UnreadUpdatesAreBoundedAndNoneIsLost) {
  start(2000, 1);
  Scheduler scheduler(*engine, tokenizer);
  Task request = task(text(5), 600);
  request.options.alternatives = 301;
  Job unread_job = scheduler.submit({request});
  Job other_job = scheduler.submit({task(text(5), 1)});
  collect_tokens(other_job);  // needs the only slot
  const SchedulerStatus status = scheduler.status();
  EXPECT_EQ(status.waiting, 1);
  EXPECT_LE(status.generated_tokens * 301 * sizeof(Likelihood), Job::max_unread_bytes);
  EXPECT_EQ(collect_tokens(unread_job).at(0), alone(request));
}

}  // namespace ochre::test

// The other forms of `new` and `delete` that have no alignment parameter call these. Sanitizers define their own.
#if !__has_feature(thread_sanitizer) && !__has_feature(address_sanitizer)
[[gnu::noinline]] void* operator new(size_t byte_count) {
  void* const memory = ochre::test::should_fail_allocation() ? nullptr : std::malloc(std::max<size_t>(byte_count, 1));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

[[gnu::noinline]] void operator delete(void* memory) noexcept {
  std::free(memory);
}

[[gnu::noinline]] void operator delete(void* memory, size_t /*byte_count*/) noexcept {
  std::free(memory);
}
#endif
