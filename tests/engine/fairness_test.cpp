#include <gtest/gtest.h>

#include "engine/batcher_fixture.h"

namespace ochre::test {

TEST_P(Batching, AJobWithManyInputsDoesNotDelayAnother) {
  for (const int slot_count : {1, 4}) {
    start(1000, slot_count);
    std::vector<Task> inputs(2048);
    for (Task& input : inputs) input = {text(20), {.embeds = true}};
    Outcome& large_job = add_job(inputs);
    batcher->step();
    const Outcome& small_job = add(task(text(3), 1));
    EXPECT_LE(step_until([&] { return small_job.last.done; }), 3) << slot_count;
    large_job.is_gone = true;
    finish();
  }
}

TEST_P(Batching, JobsShareTheSlotsEquallyAndKeepThemFull) {
  batch_row_count = 32;
  start(2000, 4);
  for (int job = 0; job < 2; ++job) add_job(std::vector(20, task(text(4), 5)));
  const auto count_done = [&](int job) {
    return std::count_if(outcomes.begin() + 20 * job, outcomes.begin() + 20 * (job + 1),
                         [](const Outcome& outcome) { return outcome.last.done; });
  };
  while (!batcher->is_idle()) {
    batcher->step();
    ASSERT_EQ(count_done(0), count_done(1));
  }
  EXPECT_EQ(batcher->status().batches, 40 / 4 * 5);
}

TEST_P(Batching, ALongPromptIsPrefilledBetweenThePromptsOfAnotherJob) {
  batch_row_count = 32;
  start(4000, 16);
  std::vector<Task> tasks(15);
  for (Task& request : tasks) request = task(text(128), 1);
  add_job(tasks);
  batcher->step();
  const Outcome& other_job = add(task(text(160), 1));
  EXPECT_LE(step_until([&] { return other_job.last.done; }), 4 + 2 * 5);
}

// In the first case no slot is free, and in the second too few pages are.
void Batching::check_preemption_between_jobs() {
  for (const auto& [context, slot_count, prompt_length] : {std::tuple{4000, 3, 5}, {640, 4, 300}}) {
    outcomes.clear();
    start(context, slot_count);
    std::vector<Task> choices(5, task(text(10), 150));
    for (uint32_t seed = 0; Task& choice : choices) choice.options.sampler.seed = seed++;
    add_job(choices);
    step_until([&] { return outcomes[2].tokens.size() >= 20; });
    const Task request = task(text(prompt_length), 2);
    const Outcome& other_job = add(request);
    step_until([&] { return other_job.last.done; });
    EXPECT_LT(outcomes[0].tokens.size(), 60) << context;
    finish();
    EXPECT_EQ(other_job.tokens, alone(request));
    for (size_t index = 0; index < choices.size(); ++index) EXPECT_EQ(outcomes[index].tokens, alone(choices[index]));
  }
}

TEST_P(Batching, AJobWithNoSlotPreemptsAJobWithSeveral) {
  check_preemption_between_jobs();
}

TEST_P(BatchingOverHosts, AJobWithNoSlotPreemptsAJobWithSeveral) {
  check_preemption_between_jobs();
}

TEST_P(Batching, ATaskThatIsAboutToFinishIsNotPreempted) {
  start(2000, 2);
  add_job({task(text(4), 100), task(text(4), 100)});
  step_until([&] { return outcomes[1].tokens.size() == 97; });
  add(task(text(4), 1));
  step_until([&] { return outcomes[0].last.done; });
  EXPECT_TRUE(outcomes[1].last.done);
}

TEST_P(Batching, JobsWithOneTaskStartInOrderOfArrivalAndAreNotPreempted) {
  start(1000, 1);
  for (int index = 0; index < 4; ++index) add(task(text(20 - index), 10));
  for (int index = 0; index < 3; ++index) {
    step_until([&] { return outcomes[index].last.done; });
    EXPECT_TRUE(outcomes[index + 1].tokens.empty());
  }
}

TEST_P(Batching, AFullCachePreemptsTheJobWithTheMostTasks) {
  start(400, 4);
  add_job({task(text(5), 300), task(text(5), 300), task(text(5), 300)});
  batcher->step();
  const Outcome& newest_job = add(task(text(5), 150));
  EXPECT_LE(step_until([&] { return newest_job.last.done; }), 160);
}

void Batching::check_backlogged_job() {
  start(2000, 2);
  const std::vector<Task> tasks = {task(text(5), 40), task(text(300), 40), task(text(5), 40)};
  Outcome& slow_job = add_job(tasks);
  step_until([&] { return slow_job.tokens.size() >= 2; });
  slow_job.is_backlogged = true;
  EXPECT_LE(step_until([&] { return !batcher->has_runnable_job(); }), engine->depth() + 1);
  const size_t token_count = slow_job.tokens.size();
  const Outcome& other_job = add(task(text(5), 10));
  step_until([&] { return other_job.last.done; });
  EXPECT_EQ(slow_job.tokens.size(), token_count);
  slow_job.is_backlogged = false;
  finish();
  for (size_t index = 0; index < tasks.size(); ++index) EXPECT_EQ(outcomes[index].tokens, alone(tasks[index]));
}

TEST_P(Batching, ABackloggedJobReleasesItsSlotsAndLaterResumes) {
  check_backlogged_job();
}

TEST_P(BatchingOverHosts, ABackloggedJobReleasesItsSlotsAndLaterResumes) {
  check_backlogged_job();
}

}  // namespace ochre::test
