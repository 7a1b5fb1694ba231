#include "engine/batcher.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/batcher_fixture.h"
#include "engine/drafters.h"

namespace ochre::test {

// The smallest cache makes answers wait, evict idle slots and push one another out.
void Batching::serve_crowds() {
  for (const auto& [context, slots, guesses] : {std::tuple{450, 5, 0}, {4000, 19, 0}, {700, 2, 3}}) {
    Speculation speculation{.guesses = guesses, .backs_off = false};
    if (guesses > 0) speculation.drafters.push_back(make_lookup_drafter());
    start(context, slots, std::move(speculation));
    std::vector<Tokens> starts = {text(150), text(70)};
    std::vector<std::pair<Task, Outcome*>> added;
    while (added.size() < 70) {
      const Tokens& known = starts[random() % starts.size()];
      const size_t kept = std::min<size_t>({known.size(), random() % 300, 200});
      const Task next =
          task(text(1 + random() % 50, {known.begin(), known.begin() + kept}), random() % 8 == 0 ? 200 : random() % 30);
      starts.push_back(next.prompt);
      added.emplace_back(next, &add(next));
      if (random() % 6 == 0) added[random() % added.size()].second->is_gone = true;
      for (int steps = random() % 4 == 0 ? random() % 40 : 0; steps > 0; --steps) batcher->step();
    }
    finish();
    for (const auto& [each, outcome] : added) {
      ASSERT_TRUE(outcome->last.done);
      ASSERT_EQ(outcome->last.error, "");
      Tokens expected = alone(each);
      if (outcome->last.progress.stop == Stop::cancelled && outcome->is_gone) expected.resize(outcome->tokens.size());
      ASSERT_EQ(outcome->tokens, expected) << context;
    }
    const SchedulerStatus status = batcher->status();
    EXPECT_GT(status.cached_tokens, 500);
    EXPECT_EQ(status.cache_use, 0);
  }
}

TEST_P(Batching, AnyCrowdGivesEachTaskItsOwnTokens) {
  serve_crowds();
}

TEST_P(BatchingOverHosts, AnyCrowdGivesEachTaskItsOwnTokens) {
  serve_crowds();
}

TEST_P(BatchingOverHosts, EachHostHasABatchOfOnePromptOrOfSeveralAnswers) {
  start(2000, 6);
  const Task reading = task(text(500), 1);
  add(reading);
  finish();
  EXPECT_EQ(outcomes[0].tokens, alone(reading));
  EXPECT_EQ(ring->take_most_under_way(), 3);

  for (int i = 0; i < 6; ++i) add(task(text(3), 40));
  while (outcomes[6].tokens.empty()) batcher->step();
  ring->take_most_under_way();
  finish();
  EXPECT_EQ(ring->take_most_under_way(), 3);

  engine->truncate(0, 0);
  single.truncate(0, 0);
  const Tokens prompt = text(400);
  const Logits spread = engine->append(0, prompt, Phase::prompt, Want::logits).logits;
  EXPECT_EQ(spread, single.append(0, prompt, Phase::prompt, Want::logits).logits);
  EXPECT_EQ(ring->take_most_under_way(), 3);
}

TEST_P(BatchingOverHosts, CanEndWithBatchesUnderWay) {
  start(2000, 2);
  const Task each = task(text(500), 5);
  add(each);
  batcher->step();
  batcher->end_all();
  EXPECT_EQ(outcomes[0].last.progress.stop, Stop::cancelled);
  add(each);
  finish();
  EXPECT_EQ(outcomes[1].tokens, alone(each));
}

TEST_P(Batching, AnswersThatOutgrowTheCacheTakeTurns) {
  start(400, 3);
  const std::vector<Task> tasks = {task(text(20), 300), task(text(30), 300), task(text(25), 300)};
  for (const Task& each : tasks) add(each);
  batcher->step();
  EXPECT_EQ(batcher->status().running, 3);
  finish();
  for (size_t i = 0; i < tasks.size(); ++i) EXPECT_EQ(outcomes[i].tokens, alone(tasks[i]));
}

TEST_P(Batching, ASharedStartIsReadOnceAndHeldOnce) {
  start(1200, 8);
  const Tokens system = text(300);
  for (int i = 0; i < 6; ++i) add(task(text(9, system), 40));
  while (outcomes[0].tokens.size() < 20) batcher->step();
  EXPECT_EQ(batcher->status().running, 6);
  finish();
  add(task(text(9, system), 40));
  finish();
  for (size_t i = 0; i < outcomes.size(); ++i) {
    const Progress& progress = outcomes[i].last.progress;
    EXPECT_GE(progress.cached_tokens, i == 0 ? 0 : i < 6 ? 270 : 300) << i;
    EXPECT_EQ(progress.cached_tokens + progress.prompt_tokens, 309) << i;
  }
}

TEST_P(Batching, TwoConversationsEachKeepTheirCache) {
  start(2000, 2);
  const Tokens system = text(40);
  Tokens chats[] = {text(100, system), text(100, system)};
  for (int turn = 0; turn < 6; ++turn) {
    Tokens& chat = chats[turn % 2];
    const auto known = static_cast<int>(chat.size());
    chat = text(30, chat);
    const Outcome& outcome = add(task(chat, 20));
    finish();
    if (turn >= 2) {
      EXPECT_GE(outcome.last.progress.cached_tokens, known - 1) << turn;
    }
    chat.insert(chat.end(), outcome.tokens.begin(), outcome.tokens.end());
  }
  Task afresh = task(chats[0], 1);
  afresh.options.reuses_cache = false;
  const Outcome& outcome = add(afresh);
  finish();
  EXPECT_EQ(outcome.last.progress.cached_tokens, 0);
}

TEST_P(Batching, ALongPromptStallsNeitherAStreamNorAShortPrompt) {
  start(3000, 3);
  const Outcome& stream = add(task(text(5), 500));
  batcher->step();
  const Outcome& slow = add(task(text(1500), 1));
  batcher->step();
  const Outcome& quick = add(task(text(10), 1));
  for (int steps = 0; steps < 40; ++steps) batcher->step();
  EXPECT_GE(stream.tokens.size(), 20);
  EXPECT_TRUE(quick.last.done);
  EXPECT_FALSE(slow.last.done);
  EXPECT_GT(slow.last.progress.prompt_tokens, 500);
}

TEST_P(Batching, AClientThatLeavesFreesItsSlotBeforeTheNextBatch) {
  start(1000, 1);
  Outcome& reading = add(task(text(500), 100));
  Outcome& queued = add(task(text(5), 100));
  const Outcome& last = add(task(text(5), 1));
  batcher->step();
  EXPECT_TRUE(fails_with("slot 0 is in use", [&] { batcher->erase(0, ""); }));
  reading.is_gone = queued.is_gone = true;
  batcher->step();
  EXPECT_EQ(reading.last.progress.stop, Stop::cancelled);
  EXPECT_EQ(queued.last.progress.stop, Stop::cancelled);
  EXPECT_EQ(last.tokens.size(), 1);
  EXPECT_EQ(batcher->erase(0, ""), 5);
}

void Batching::serve_a_doomed_task() {
  start(1000, 4);
  Task doomed = task(text(5), 30);
  // No token of this smaller vocabulary spells the last letter.
  doomed.options.grammar = std::make_shared<Grammar>(R"(root ::= "abz")", std::make_shared<TokenTrie>(tokenizer, 100));
  const std::vector<Task> tasks = {task(text(5), 30), doomed, task(text(5), 30), task(text(600), 5)};
  for (const Task& each : tasks) add(each);
  finish();
  EXPECT_NE(outcomes[1].last.error, "");
  for (const int i : {0, 2, 3}) EXPECT_EQ(outcomes[i].tokens, alone(tasks[i]));
}

TEST_P(Batching, OneTasksFailureLeavesItsCompanyAlone) {
  serve_a_doomed_task();
}

TEST_P(BatchingOverHosts, OneTasksFailureLeavesItsCompanyAlone) {
  serve_a_doomed_task();
}

TEST_P(Batching, GivesLikelihoodsAndEmbeddingsBesideOtherTasks) {
  start(1000, 3);
  const Tokens prompt = text(60);
  Task scored = task(prompt, 4);
  scored.options.alternatives = 301;
  add(scored);
  add({prompt, {.embeds = true}});
  finish();
  EXPECT_EQ(outcomes[0].tokens, alone(task(prompt, 4)));

  single.truncate(0, 0);
  const std::vector<float> logits = single.append(0, prompt, Phase::prompt, Want::logits).logits;
  const double total =
      std::accumulate(logits.begin(), logits.end(), 0.0, [](double sum, float x) { return sum + std::exp(x); });
  const Piece& first = outcomes[0].pieces.at(0);
  EXPECT_NEAR(first.log_probability, logits[first.token] - std::log(total), 1e-5);
  ASSERT_EQ(first.alternatives.size(), 301);
  EXPECT_TRUE(std::ranges::is_sorted(first.alternatives, std::greater(), &Likelihood::log_probability));
  for (const auto [token, found] : first.alternatives) EXPECT_NEAR(found, logits[token] - std::log(total), 1e-5);

  single.truncate(0, 0);
  EXPECT_EQ(outcomes[1].last.embedding, single.append(0, prompt, Phase::prompt, Want::embedding).embeddings);
  EXPECT_EQ(outcomes[1].last.embedding.size(), 32);
}

TEST_P(Batching, TheSchedulerBoundsItsQueueAndEndsEveryJobWhenItStops) {
  start(8000, 1);
  Scheduler scheduler(*engine, tokenizer, {.queue = 1});
  const auto drain = [](Job& job) {
    std::map<int, Outcome> found;
    while (!job.done()) {
      for (Update& update : job.next(std::chrono::seconds(1))) {
        for (const Piece& piece : update.pieces) found[update.task].tokens.push_back(piece.token);
        found[update.task].last = update;
      }
    }
    return found;
  };
  const std::vector<Task> tasks = {task(text(9), 20), task(text(9), 10), task(text(9), 5)};
  Job several = scheduler.submit(tasks);
  const auto found = drain(several);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(found.at(i).tokens, alone(tasks[i]));
  EXPECT_EQ(scheduler.status().generated_tokens, 35);
  EXPECT_EQ(scheduler.erase(0, ""), 13);
  EXPECT_TRUE(fails_with("has 8001 tokens", [&] { scheduler.submit({task(text(8001), 1)}); }));

  const std::vector<Task> endless(1000, task(text(9), -1));
  Job running = scheduler.submit(endless);
  Job waiting = scheduler.submit(endless);
  EXPECT_THROW(scheduler.submit({tasks[0]}), Unavailable);
  scheduler.stop();
  EXPECT_EQ(drain(running).size(), 1000);
  EXPECT_EQ(drain(waiting).at(999).last.progress.stop, Stop::cancelled);
  EXPECT_TRUE(fails_with("stopping", [&] { scheduler.submit({tasks[0]}); }));
}

// Attention alone, recurrent state, and a window.
const auto architectures = ::testing::Values("qwen3", "qwen35", "gemma3");
const auto by_name = [](const auto& architecture) { return std::string(architecture.param); };
INSTANTIATE_TEST_SUITE_P(Engine, Batching, architectures, by_name);
INSTANTIATE_TEST_SUITE_P(Engine, BatchingOverHosts, architectures, by_name);

}  // namespace ochre::test
