#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>

#include "engine/batcher.h"
#include "engine/threaded_ring.h"
#include "support/files.h"
#include "support/models.h"

// batcher_test.cpp instantiates both suites for each kind of cache.
namespace ochre::test {

using Tokens = std::vector<Token>;

struct Outcome {
  Tokens tokens;
  std::vector<Piece> pieces;
  Update last;
  bool is_gone = false;
  bool is_backlogged = false;
};

class Batching : public ::testing::TestWithParam<const char*> {
 protected:
  explicit Batching(int hosts = 1) : ring(hosts > 1 ? std::make_unique<ThreadedRing>(file, hosts) : nullptr) {}

  void start(int context, int slots, Speculation speculation = {}, int checkpoint_count = -1) {
    batcher.reset();
    engine.reset();
    engine = std::make_unique<Engine>(file, EngineOptions{.device = "cpu",
                                                          .context = context,
                                                          .sequences = slots,
                                                          .batch_rows = batch_row_count,
                                                          .threads = 1,
                                                          .guesses = speculation.guesses,
                                                          .checkpoints = checkpoint_count,
                                                          .ring = ring.get()});
    batcher = std::make_unique<Batcher>(*engine, tokenizer, std::move(speculation));
  }

  Tokens text(int length, Tokens start = {}) {
    std::generate_n(std::back_inserter(start), length, [&] { return random() % 300; });
    return start;
  }

  static Task task(Tokens prompt, int tokens) {
    return {std::move(prompt), {.sampler = {.repeat_penalty = 1.2F, .seed = 7}, .max_tokens = tokens, .ban_end = true}};
  }

  Outcome& add(Task added) { return add_job({std::move(added)}); }

  // Appends one outcome for each task, and returns the first, whose flags apply to the whole job.
  Outcome& add_job(const std::vector<Task>& tasks) {
    const size_t first_index = outcomes.size();
    outcomes.resize(first_index + tasks.size());
    const auto report = [this, first_index](Update update) {
      Outcome& outcome = outcomes.at(first_index + update.task);
      EXPECT_FALSE(outcome.last.done);
      for (const Piece& piece : update.pieces) outcome.tokens.push_back(outcome.pieces.emplace_back(piece).token);
      outcome.last = std::move(update);
    };
    Outcome& first = outcomes[first_index];
    batcher->add_job(tasks, {report, [&first] { return first.is_gone; }, [&first] { return first.is_backlogged; }});
    return first;
  }

  // Returns the number of steps.
  int step_until(const std::function<bool()>& condition) {
    int step_count = 0;
    for (; !condition() && step_count < 100000; ++step_count) batcher->step();
    EXPECT_TRUE(condition());
    return step_count;
  }

  void finish() {
    for (int step = 0; !batcher->is_idle(); ++step) {
      ASSERT_LT(step, 100000);
      batcher->step();
    }
  }

  Tokens alone(const Task& plain) {
    single.truncate(0, 0);
    Answer answer(single, tokenizer, plain.prompt, plain.options);
    answer.move_to(0);
    while (!answer.done()) Speculation().advance(single, answer, 512);
    return {answer.text().begin() + answer.prompt_length(), answer.text().end()};
  }

  void serve_crowds();
  void serve_a_doomed_task();
  void check_preemption_between_jobs();
  void check_backlogged_job();
  void check_pooling_types();
  void check_allocation_failures();

  int batch_row_count = 48;  // above 32, the size of a prefill batch depends on the measured speed
  TemporaryFolder folder;
  gguf::File file = write_model(
      folder / "m.gguf",
      {.architecture = GetParam(), .layers = 6, .width = 32, .feed_forward = 32, .heads = 2, .head_size = 32});
  Tokenizer tokenizer{file.metadata};
  Engine single{file, {.device = "cpu", .context = 2000, .threads = 1}};
  std::unique_ptr<ThreadedRing> ring;
  std::unique_ptr<Engine> engine;
  std::unique_ptr<Batcher> batcher;
  std::deque<Outcome> outcomes;
  std::mt19937 random{1};
};

class BatchingOverHosts : public Batching {
 protected:
  BatchingOverHosts() : Batching(3) {}
};

}  // namespace ochre::test
