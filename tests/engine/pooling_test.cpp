#include "engine/pooling.h"

#include <gtest/gtest.h>

#include "engine/batcher_fixture.h"

namespace ochre::test {

void Batching::check_pooling_types() {
  const Tokens prompt = text(300);
  const size_t width = single.model().plan.hidden_width();
  std::vector<float> hidden_states;
  for (const Token token : prompt) {
    const std::vector<float>& row = single.append(0, {&token, 1}, Phase::prompt, Want::embedding).embeddings;
    hidden_states.insert(hidden_states.end(), row.begin(), row.end());
  }
  std::vector<float> mean;
  for (size_t column = 0; column < width; ++column) {
    double sum = 0;
    for (size_t position = 0; position < prompt.size(); ++position) sum += hidden_states[position * width + column];
    mean.push_back(static_cast<float>(sum / prompt.size()));
  }
  const std::pair<Pooling, std::vector<float>> cases[] = {
      {Pooling::none, hidden_states},
      {Pooling::mean, mean},
      {Pooling::cls, {hidden_states.begin(), hidden_states.begin() + width}},
      {Pooling::last, {hidden_states.end() - width, hidden_states.end()}}};
  for (const auto& [pooling, expected] : cases) {
    SCOPED_TRACE(static_cast<int>(pooling));
    const Task input{prompt, {.embeds = true, .pooling = pooling}};
    outcomes.clear();
    start(2000, 3);

    // With the prompt in the cache, twice at once, and in the same batches as a task that fails.
    add(task(prompt, 1));
    finish();
    Task failing = task(text(5), 1);
    failing.options.grammar = std::make_shared<Grammar>(R"(root ::= "z")", std::make_shared<TokenTrie>(tokenizer, 100));
    add_job({input, input});
    add(failing);
    finish();
    EXPECT_EQ(outcomes[1].last.embedding, expected);
    EXPECT_EQ(outcomes[2].last.embedding, expected);
    EXPECT_EQ(outcomes[1].last.progress.cached_tokens, pooling == Pooling::last ? 299 : 0);
    EXPECT_NE(outcomes[3].last.error, "");

    // Preempted within the prompt, and resumed with or without its cache.
    for (const bool loses_cache : {false, true}) {
      start(2000, 1);
      Outcome& preempted = add(input);
      step_until([&] { return preempted.last.progress.prompt_tokens >= 64; });
      preempted.is_backlogged = true;
      step_until([&] { return !batcher->has_runnable_job(); });
      ASSERT_FALSE(preempted.last.done);
      if (loses_cache) batcher->erase(0, "");
      preempted.is_backlogged = false;
      finish();
      EXPECT_EQ(preempted.last.embedding, expected) << loses_cache;
    }
  }
}

TEST_P(Batching, PoolingGivesTheSameBitsUnderAnySchedule) {
  check_pooling_types();
}

TEST_P(BatchingOverHosts, PoolingGivesTheSameBitsUnderAnySchedule) {
  check_pooling_types();
}

TEST(PoolingType, IsReadFromTheMetadata) {
  gguf::Metadata metadata{"model.gguf", {{"general.architecture", gguf::Value::text("llama")}}};
  EXPECT_EQ(read_pooling_type(metadata), Pooling::last);
  const auto read_value = [&](uint32_t value) {
    metadata.values.insert_or_assign("llama.pooling_type", gguf::Value::u32(value));
    return read_pooling_type(metadata);
  };
  for (uint32_t value = 0;
       const Pooling expected : {Pooling::none, Pooling::mean, Pooling::cls, Pooling::last, Pooling::rank})
    EXPECT_EQ(read_value(value++), expected);
  EXPECT_EQ(read_value(UINT32_MAX), Pooling::last);
  EXPECT_TRUE(fails_with("'llama.pooling_type' is 5", [&] { read_value(5); }));
}

}  // namespace ochre::test
