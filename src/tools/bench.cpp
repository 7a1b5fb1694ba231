#include "tools/bench.h"

#include <algorithm>
#include <chrono>
#include <format>
#include <random>
#include <span>

namespace ochre {
namespace {

std::vector<Token> random_tokens(const Engine& engine, int count, std::mt19937& random) {
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % engine.model().vocabulary);
  return tokens;
}

void read_prompt(Engine& engine, std::span<const Token> tokens, size_t piece) {
  for (size_t start = 0; start < tokens.size(); start += piece) {
    engine.append(0, tokens.subspan(start, std::min(piece, tokens.size() - start)), Phase::prompt, Want::logits);
  }
}

// Each call returns when its logits are on the host, which is the wait that llama-bench makes after every token.
void decode(Engine& engine, std::span<const Token> tokens) {
  for (const Token& token : tokens) engine.append(0, {&token, 1}, Phase::decode, Want::logits);
}

void verify(Engine& engine, std::span<const Token> tokens, int rows) {
  const Sampling greedy{{.temperature = 0}};
  for (size_t i = 0; i < tokens.size(); ++i) {
    const auto kept = static_cast<int>(engine.tokens(0).size()) + 1;
    std::vector<Row> round(rows);
    for (int ahead = 0; ahead < rows; ++ahead) {
      round[ahead] = {0, kept - 1 + ahead, tokens[(i + ahead) % tokens.size()], Phase::decode, Want::token, &greedy};
    }
    engine.run(round);
    engine.truncate(0, kept);
  }
}

}  // namespace

std::string BenchTest::name() const {
  std::string text = prompt > 0 ? std::format("pp{}", prompt) : "";
  if (generated > 0) text += std::format("{}tg{}", prompt > 0 ? "+" : "", generated);
  if (round_rows > 0) text += std::format(" x{}", round_rows);
  if (depth > 0) text += std::format(" @ d{}", depth);
  return text;
}

std::vector<double> BenchResult::tokens_per_second() const {
  std::vector<double> rates;
  rates.reserve(nanoseconds.size());
  for (const int64_t time : nanoseconds) rates.push_back(1e9 * (test.prompt + test.generated) / time);
  return rates;
}

BenchResult bench(Engine& engine, const BenchTest& test, const BenchOptions& options) {
  std::mt19937 random(test.positions());
  const auto time = [&](int generated) {
    const std::vector<Token> prompt = random_tokens(engine, test.prompt, random);
    const std::vector<Token> answer = random_tokens(engine, generated, random);
    const auto start = std::chrono::steady_clock::now();
    read_prompt(engine, prompt, options.prompt_piece);
    test.round_rows > 0 ? verify(engine, answer, test.round_rows) : decode(engine, answer);
    const std::chrono::nanoseconds elapsed = std::chrono::steady_clock::now() - start;
    engine.truncate(0, test.depth);
    return elapsed.count();
  };

  const int held = engine.truncate(0, test.depth);
  read_prompt(engine, random_tokens(engine, test.depth - held, random), options.prompt_piece);
  engine.checkpoint(0);
  if (options.warm_up) time(std::min(test.generated, 1));

  BenchResult result{test};
  engine.profile_into(options.profiles);
  for (int repetition = 0; repetition < options.repetitions; ++repetition) {
    result.nanoseconds.push_back(time(test.generated));
  }
  engine.profile_into({});
  if (test.is_plain_decoding()) {
    const Plan& plan = engine.model().plan;
    uint64_t cache_bytes = 0;
    for (int step = 0; step < test.generated; ++step) cache_bytes += plan.cache_bytes_per_token(test.depth + step);
    result.bytes_per_token = plan.weight_bytes_per_token() + cache_bytes / test.generated;
  }
  return result;
}

Round time_at_depth(Engine& engine, Round round) {
  const BenchOptions once{.repetitions = 1, .warm_up = false};
  round.generation_seconds = bench(engine, {0, round.generated, round.depth}, once).nanoseconds[0] / 1e9;
  std::mt19937 random(round.depth);
  const std::vector<Token> prompt = random_tokens(engine, round.prompt, random);
  const Stopwatch stopwatch;
  read_prompt(engine, prompt, prompt.size());
  round.prompt_seconds = stopwatch.seconds();
  return round;
}

Round time_together(Engine& engine, Round round) {
  std::mt19937 random(round.sequences);
  const auto run = [&](int sequences, int tokens, Phase phase) {
    std::vector<Row> rows;
    for (int sequence = 0; sequence < sequences; ++sequence) {
      const std::vector<Row> own = engine.rows_for(sequence, random_tokens(engine, tokens, random), phase);
      rows.insert(rows.end(), own.begin(), own.end());
      rows.back().want = Want::logits;
    }
    engine.run(rows);
  };
  for (int sequence = 0; sequence < engine.cache().sequences(); ++sequence) engine.truncate(sequence, 0);

  const Stopwatch reading;
  run(round.shares_prompt ? 1 : round.sequences, round.prompt, Phase::prompt);
  round.prompt_seconds = reading.seconds();
  if (round.shares_prompt) {
    engine.checkpoint(0);
    for (int sequence = 1; sequence < round.sequences; ++sequence) {
      if (engine.fork(0, sequence, round.prompt) < round.prompt) throw Error("-pps: the prompt could not be shared");
    }
  }
  const Stopwatch generating;
  for (int step = 0; step < round.generated; ++step) run(round.sequences, 1, Phase::decode);
  round.generation_seconds = generating.seconds();
  return round;
}

}  // namespace ochre
