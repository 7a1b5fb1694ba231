#include "server/routes/answer.h"

#include <algorithm>
#include <random>

#include "server/serialized_array.h"
#include "text/exact_json.h"

namespace ochre::server {
namespace {

Json describe_token(const Tokenizer& tokenizer, Token token, float log_probability) {
  // A model may have more logits than its tokenizer has tokens.
  const std::string text = token < tokenizer.size() ? tokenizer.piece(token, true) : "";
  return {{"id", token},
          {"token", text},
          {"bytes", std::vector<uint8_t>(text.begin(), text.end())},
          {"logprob", std::max(log_probability, -9999.0F)}};  // JSON has no infinity
}

}  // namespace

std::string Answer::text(Part::Kind kind) const {
  std::string joined;
  for (const Part& part : parts) {
    if (part.kind == kind) joined += part.text;
  }
  return joined;
}

bool Answer::is_incomplete(const Part& part) const {
  if (part.kind != Part::Kind::call) return cut_short() && &part == &parts.back();
  const auto later_parts = std::span(&part + 1, parts.data() + parts.size());
  return has_incomplete_call && std::ranges::count(later_parts, Part::Kind::call, &Part::kind) == 0;
}

Usage::Usage(std::span<const Answer> answers) {
  for (size_t index = 0; index < answers.size();) {
    const Answer& first = answers[index];
    // The other choices may find the prompt in the cache only because one of them has just read it.
    int least_cached = first.progress.cached_tokens;
    for (; index < answers.size() && answers[index].prompt == first.prompt; ++index) {
      least_cached = std::min(least_cached, answers[index].progress.cached_tokens);
      generated += answers[index].progress.generated_tokens;
    }
    prompt += first.prompt_length;
    cached += least_cached;
  }
}

std::string random_id() {
  constexpr std::string_view letters = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  thread_local std::mt19937_64 random(uint64_t{std::random_device()()} << 32 | std::random_device()());
  std::string id(24, ' ');
  for (char& letter : id) letter = letters[random() % letters.size()];
  return id;
}

Json describe_timings(const Progress& progress) {
  Json timings = {{"cache_n", progress.cached_tokens}};
  const auto add = [&](const std::string& phase, int tokens, int timed_tokens, double seconds) {
    const bool known = timed_tokens > 0 && seconds > 0;
    timings[phase + "_n"] = tokens;
    timings[phase + "_ms"] = seconds * 1000;
    timings[phase + "_per_token_ms"] = known ? seconds * 1000 / timed_tokens : 0.0;
    timings[phase + "_per_second"] = known ? timed_tokens / seconds : 0.0;
  };
  add("prompt", progress.prompt_tokens, progress.prompt_tokens, progress.prompt_seconds);
  add("predicted", progress.generated_tokens, progress.generated_tokens - 1, progress.decode_seconds);
  if (progress.drafts.guessed > 0) {
    timings["draft_n"] = progress.drafts.guessed;
    timings["draft_n_accepted"] = progress.drafts.accepted;
  }
  return timings;
}

Json describe_reading(const Answer& answer) {
  const Progress& progress = answer.progress;
  return {{"total", answer.prompt_length},
          {"cache", progress.cached_tokens},
          {"processed", progress.cached_tokens + progress.prompt_tokens},
          {"time_ms", static_cast<int64_t>(progress.prompt_seconds * 1000)}};
}

Json describe_logprob(const Tokenizer& tokenizer, const Piece& piece) {
  Json alternatives = Json::array();
  for (const Likelihood& alternative : piece.alternatives) {
    alternatives.push_back(describe_token(tokenizer, alternative.token, alternative.log_probability));
  }
  Json entry = describe_token(tokenizer, piece.token, piece.log_probability);
  entry["top_logprobs"] = std::move(alternatives);
  return entry;
}

Json describe_likelihoods(const Tokenizer& tokenizer, std::span<const Piece> pieces, bool with_ends) {
  SerializedArray entries;
  for (const Piece& piece : pieces) {
    if (with_ends || !tokenizer.ends_generation(piece.token)) entries.push_back(describe_logprob(tokenizer, piece));
  }
  return std::move(entries).to_json();
}

Json parse_arguments(std::string_view text) {
  // Writing a value recurses, so a model must not choose the depth.
  Json value = try_parse_exact_json(text, {.max_depth = 256});
  return value.is_object() ? std::move(value) : Json::object();
}

}  // namespace ochre::server
