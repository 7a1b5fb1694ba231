#include <gtest/gtest.h>

#include "engine/batcher_fixture.h"
#include "engine/drafters.h"
#include "engine/generation.h"

namespace ochre::test {
namespace {

Task assign_namespace(Task task, const std::string& cache_namespace) {
  task.options.cache_namespace = cache_namespace;
  return task;
}

}  // namespace

TEST_P(Batching, APrefixIsReusedOnlyWithinItsNamespace) {
  start(2000, 4);
  const Task request = task(text(200), 3);
  const auto get_cached_token_count = [&](const std::string& cache_namespace) {
    const Outcome& outcome = add(assign_namespace(request, cache_namespace));
    finish();
    EXPECT_EQ(outcome.tokens, alone(request));
    return outcome.last.progress.cached_tokens;
  };
  for (const char* cache_namespace : {"alice", "bob", ""}) EXPECT_EQ(get_cached_token_count(cache_namespace), 0);
  for (const char* cache_namespace : {"alice", "bob", ""}) EXPECT_EQ(get_cached_token_count(cache_namespace), 199);
}

// Noninterference: Bob's requests run in the same slots and batches whether or not Alice's prompts match his.
TEST_P(Batching, SchedulingDoesNotDependOnTheTokensOfAnotherNamespace) {
  batch_row_count = 32;
  const Tokens bob_prompt = text(160);
  const auto record_trace = [&](const Tokens& alice_prompt, int slot_count) {
    start(1000, slot_count, {}, 2);
    std::mt19937 schedule(5);
    std::vector<const Outcome*> requests;
    std::vector<int> trace;
    for (int index = 0; index < 40; ++index) {
      const bool is_alice = schedule() % 2 == 0;
      Tokens prompt = is_alice ? alice_prompt : bob_prompt;
      prompt.resize(40 * (1 + schedule() % 4));
      prompt.push_back(index);
      Task request = assign_namespace(task(prompt, 1), is_alice ? "alice" : "bob");
      if (schedule() % 2 == 0) request.options.checkpoints = {40};
      requests.push_back(&add(request));
      if (schedule() % 3 == 0) continue;
      while (!batcher->is_idle()) {
        batcher->step();
        trace.push_back(batcher->status().running);
      }
    }
    finish();
    for (const Outcome* request : requests)
      trace.insert(trace.end(), {request->last.slot, request->last.progress.cached_tokens});
    return trace;
  };
  Tokens unrelated_prompt = bob_prompt;
  unrelated_prompt[0] ^= 1;
  for (const int slot_count : {1, 3, 6})
    EXPECT_EQ(record_trace(bob_prompt, slot_count), record_trace(unrelated_prompt, slot_count)) << slot_count;
}

TEST_P(Batching, ARequestDoesNotWaitForAPrefillInAnotherNamespace) {
  start(2000, 2);
  const Task request = task(text(400), 1);
  add(assign_namespace(request, "alice"));
  batcher->step();
  add(assign_namespace(request, "bob"));
  batcher->step();
  EXPECT_EQ(batcher->status().running, 2);
}

TEST_P(Batching, ASlotIsErasedOnlyByItsNamespace) {
  start(1000, 1);
  add(assign_namespace(task(text(20), 1), "alice"));
  finish();
  EXPECT_EQ(batcher->status().slots[0].cache_namespace, "alice");
  EXPECT_EQ(batcher->erase(0, "bob"), 0);
  EXPECT_EQ(batcher->erase(0, "alice"), 20);
}

TEST_P(Batching, GenerateReusesASequenceOnlyWithinItsNamespace) {
  const auto get_cached_token_count = [&](const std::string& cache_namespace) {
    const GenerationOptions options{.max_tokens = 1, .cache_namespace = cache_namespace, .checkpoints = {19}};
    return generate(*engine, tokenizer, 0, Tokens(20, 7), options).cached_tokens;
  };
  start(1000, 1);
  EXPECT_EQ(get_cached_token_count("alice"), 0);
  EXPECT_EQ(get_cached_token_count("alice"), 19);
  EXPECT_EQ(get_cached_token_count("bob"), 0);
}

TEST_P(Batching, TheDraftModelReusesAPrefixOnlyWithinItsNamespace) {
  Speculation speculation{.backs_off = false};
  speculation.drafters.push_back(make_model_drafter(
      std::make_unique<Engine>(file, EngineOptions{.device = "cpu", .context = 24, .threads = 1, .guesses = 3})));
  const Engine& draft_engine = *speculation.drafters[0]->own_engine();
  start(1000, 2, std::move(speculation));
  // The second prompt exceeds the draft model's context, so afterwards it holds only the prefix that it reused.
  const auto get_reused_token_count = [&](const std::string& second_namespace) {
    const Tokens prefix = text(20);
    add(assign_namespace(task(prefix, 1), "alice"));
    finish();
    add(assign_namespace(task(text(10, prefix), 1), second_namespace));
    finish();
    return draft_engine.tokens(0).size();
  };
  EXPECT_EQ(get_reused_token_count("alice"), 20);
  EXPECT_EQ(get_reused_token_count("bob"), 0);
}

TEST(Cache, ACheckpointIsTransferredOnlyWithinItsNamespace) {
  const auto get_reusable_length = [](const std::string& second_namespace) {
    Cache cache({.context = 1000, .sequences = 2, .batch_rows = 10, .recurrent = true, .checkpoints = 1}, {});
    const auto append_tokens = [&](int sequence) {
      std::vector<Row> rows(10);
      for (int index = 0; index < 10; ++index) rows[index] = {sequence, cache.length(sequence) + index, 7};
      cache.admit(rows);
    };
    cache.set_namespace(0, "alice");
    cache.set_namespace(1, second_namespace);
    append_tokens(0);
    cache.checkpoint(0);
    append_tokens(1);
    cache.truncate(0, 0);
    for (int batch = 0; batch < 20; ++batch) append_tokens(1);  // overwrites every state that is not a checkpoint
    return cache.reusable(1, 10);
  };
  EXPECT_EQ(get_reusable_length("alice"), 10);
  EXPECT_EQ(get_reusable_length("bob"), 0);
}

TEST(MtpCache, DraftLogitsAfterAForkDoNotDependOnThePreviousOwnerOfAPage) {
  const gguf::File file = random_model({.architecture = "qwen35", .mtp = true});
  const auto compute_draft_logits = [&](Token alice_token) {
    Engine engine(file,
                  {.device = "cpu", .context = 256, .sequences = 2, .threads = 1, .overrides = {.loads_draft = true}});
    engine.append(0, Tokens(100, alice_token), Phase::prompt, Want::nothing);
    for (const int sequence : {0, 1}) engine.assign_namespace(sequence, "bob");
    engine.append(0, Tokens(5, 3), Phase::prompt, Want::nothing);
    engine.append(0, Tokens(40, 4), Phase::decode, Want::nothing);
    EXPECT_EQ(engine.fork(0, 1, 45), 45);
    std::vector<float> logits;
    engine.guess(1, 5, 1, {}, &logits);
    EXPECT_FALSE(logits.empty());
    return logits;
  };
  EXPECT_EQ(compute_draft_logits(1), compute_draft_logits(2));
}

TEST(DraftBudget, ResetRemovesTheEffectOfEarlierAcceptanceRates) {
  const auto get_draft_lengths = [](int accepted_count, bool resets) {
    DraftBudget budget;
    for (int round = 0; round < 40; ++round)
      budget.record(round % 4, std::min(round % 4, accepted_count), 1 + 0.3 * (round % 4));
    if (resets) budget.reset_acceptance_history();
    return budget.guesses(3);
  };
  EXPECT_NE(get_draft_lengths(0, false), get_draft_lengths(3, false));
  EXPECT_EQ(get_draft_lengths(0, true), get_draft_lengths(3, true));
}

}  // namespace ochre::test
