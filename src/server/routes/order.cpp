#include "server/routes/order.h"

#include <algorithm>
#include <chrono>
#include <format>
#include <utility>

#include "server/memory_budget.h"
#include "server/memory_estimates.h"
#include "server/routes/limits.h"
#include "server/routes/options.h"
#include "text/grammar/schema.h"

namespace ochre::server {
namespace {

using Clock = std::chrono::steady_clock;

// A client that has gone holds its slot for at most this long.
constexpr std::chrono::milliseconds patience{25};
constexpr int client_closed = 499;
// Copies of the serialized log-probabilities that exist at once while a response, or a stream's summary, is written.
constexpr size_t response_logprob_copy_count = 5;
constexpr size_t summary_logprob_copy_count = 10;

Job submit(const ServedModel& model, const Order& order) {
  std::vector<Task> tasks;
  for (const std::vector<Token>& prompt : order.prompts) {
    for (int choice = 0; choice < order.choices; ++choice) {
      tasks.push_back({prompt, order.options});
      tasks.back().options.sampler.seed = choice_seed(order.options.sampler.seed, choice);
    }
  }
  return model.scheduler->submit(std::move(tasks));
}

// Where the text that has just come out of the parser began, after any markers; no earlier than `least`.
size_t first_piece_of(std::string_view text, std::span<const Piece> pieces, size_t least) {
  size_t first = pieces.size();
  std::string tail;
  while (first > least && (tail.find(text) == std::string::npos || pieces[first - 1].text.empty())) {
    tail.insert(0, pieces[--first].text);
  }
  return first;
}

// Turns a job's updates into answers, and tells a stream's writer of each step.
class Follower {
 public:
  Follower(std::shared_ptr<const ServedModel> model, const Request& request, Order order,
           std::unique_ptr<Writer> writer)
      : memory_(request.response_budget),
        model_(std::move(model)),
        request_(request),
        order_(std::move(order)),
        writer_(std::move(writer)) {
    const Field body(request.body);
    streams_ = !order_.options.embeds && body["stream"].flag(false);
    reports_reading_ = body["return_progress"].flag(false);
    body["sse_ping_interval"].read(ping_seconds_, -1);
    for (int index = 0; index < std::ssize(order_.prompts) * order_.choices; ++index) {
      const int prompt = index / order_.choices;
      memory_.grow(estimate_task_bytes(order_.prompts[prompt].size(), order_.options));
      answers_.push_back({index, prompt, static_cast<int>(order_.prompts[prompt].size())});
      if (order_.rules && model_->chat) {
        parsers_.push_back(std::make_unique<ReplyParser>(model_->chat->reply_format(), *order_.rules));
      }
    }
    job_ = std::make_unique<Job>(submit(*model_, order_));
  }

  bool streams() const { return streams_; }

  bool advance(std::chrono::milliseconds wait) {
    for (Update& update : job_->next(wait)) apply(update);
    return !job_->done();
  }

  Response whole() {
    if (!follow([] { return true; })) return {.status = client_closed};
    return {.body = writer_->whole(answers_)};
  }

  void stream(const Send& send) {
    Clock::time_point last_sent = Clock::now();
    const auto flush = [&] {
      std::string events = writer_->take();
      if (events.empty()) {
        if (ping_seconds_ <= 0 || Clock::now() - last_sent < std::chrono::seconds(ping_seconds_)) return send({});
        writer_->ping();
        events = writer_->take();
      }
      last_sent = Clock::now();
      return send(events);
    };
    try {
      writer_->start();
      if (!follow(flush)) return;
      writer_->end(answers_);
      flush();
    } catch (const std::exception&) {
      job_.reset();
      const Refusal refusal = convert_current_exception();
      note(std::format("ended with error {}", refusal.status));
      writer_->fail(refusal);
      flush();
    }
  }

 private:
  // False if the client has gone.
  bool follow(const std::function<bool()>& flush) {
    while (!job_->done()) {
      if (!flush() || request_.client_gone()) {
        job_.reset();
        note("the client left");
        return false;
      }
      advance(patience);
    }
    const Usage usage(answers_);
    note(std::format("{} prompt tokens ({} cached), {} generated at {:.1f} t/s", usage.prompt, usage.cached,
                     usage.generated, describe_timings(answers_[0].progress)["predicted_per_second"].get<double>()));
    return true;
  }

  void apply(Update& update) {
    if (!update.error.empty()) {
      throw update.blames_grammar ? Refusal(400, order_.grammar_field, update.error) : Refusal(500, "", update.error);
    }
    Answer& answer = answers_[update.task];
    answer.slot = update.slot;
    answer.progress = std::move(update.progress);
    const bool reports = reports_reading_ && answer.pieces.empty();
    if (update.pieces.empty() && !update.done && !reports) return;
    if (!std::exchange(answer.begun, true)) {
      events().begin(answer);
      // As in llama-server, the first report is of the cached tokens alone.
      const Progress outset{.cached_tokens = answer.progress.cached_tokens};
      if (reports) events().read({answer.index, answer.prompt, answer.prompt_length, answer.slot, true, false, outset});
    }
    if (reports) events().read(answer);

    for (Piece& piece : update.pieces) {
      memory_.grow(estimate_piece_bytes(piece, *model_->tokenizer, get_logprob_copy_count()));
      const std::string& text = answer.pieces.emplace_back(std::move(piece)).text;
      if (parsers_.empty()) {
        extend(answer, {ReplyDelta::Kind::content, text});
      } else {
        for (const ReplyDelta& delta : parsers_[update.task]->push(text)) extend(answer, delta);
      }
      events().token(answer);
    }
    if (!update.done) return;

    if (answer.progress.stop == Stop::cancelled) {
      throw Refusal(503, "", "the server stopped before the answer was complete; try again");
    }
    if (!parsers_.empty()) {
      for (const ReplyDelta& delta : parsers_[update.task]->finish()) extend(answer, delta);
      answer.has_incomplete_call = parsers_[update.task]->has_incomplete_call();
    }
    memory_.grow(estimate_embedding_bytes(update.embedding.size()));
    answer.embedding = std::move(update.embedding);
    answer.done = true;
    if (!answer.parts.empty()) events().close(answer, answer.parts.back());
    events().finish(answer);
  }

  void extend(Answer& answer, const ReplyDelta& delta) {
    using enum ReplyDelta::Kind;
    if (delta.kind == call) {
      ++answer.calls;
      // Clients match results to calls by id, and a model may write the same one twice.
      const bool is_new = !delta.id.empty() && std::ranges::count(answer.parts, delta.id, &Part::call_id) == 0;
      const std::string id = is_new ? delta.id : "call_" + random_id();
      open(answer, {.kind = Part::Kind::call, .name = delta.text, .call_id = id}, {});
      return;
    }
    if (delta.text.empty()) return;
    if (delta.kind != arguments) {
      const Part::Kind kind = delta.kind == reasoning ? Part::Kind::reasoning : Part::Kind::content;
      if (answer.parts.empty() || answer.parts.back().kind != kind) open(answer, {kind}, delta.text);
    }
    Part& part = answer.parts.back();
    part.text += delta.text;
    part.end_piece = answer.pieces.size();
    events().grow(answer, part, delta.text);
  }

  void open(Answer& answer, Part part, std::string_view text) {
    if (!answer.parts.empty()) {
      events().close(answer, answer.parts.back());
      part.first_piece = answer.parts.back().end_piece;
    }
    if (part.kind == Part::Kind::content) part.first_piece = first_piece_of(text, answer.pieces, part.first_piece);
    part.id = random_id();
    part.end_piece = answer.pieces.size();
    events().open(answer, answer.parts.emplace_back(std::move(part)));
  }

  size_t get_logprob_copy_count() const {
    if (order_.options.alternatives < 0) return 0;
    if (!streams_) return response_logprob_copy_count;
    return writer_->repeats_logprobs() ? summary_logprob_copy_count : 0;
  }

  Writer& events() { return streams_ ? *writer_ : silence_; }

  void note(std::string_view text) const {
    if (request_.note) request_.note(text);
  }

  struct Silence : Writer {
    std::string whole(std::span<const Answer>) override { return {}; }
  };

  MemoryReservation memory_;
  std::shared_ptr<const ServedModel> model_;  // outlives all that follows
  const Request& request_;
  Order order_;
  std::unique_ptr<Writer> writer_;
  Silence silence_;
  bool streams_ = false;
  bool reports_reading_ = false;
  int ping_seconds_ = 30;
  std::vector<Answer> answers_;
  std::vector<std::unique_ptr<ReplyParser>> parsers_;
  std::unique_ptr<Job> job_;
};

}  // namespace

Order read_completion_order(const ServedModel& model, const Field& body) {
  Order order{.options = read_options(model, body), .choices = read_choices(body)};
  order.prompts = read_prompts(model, body["prompt"], most_answers / order.choices);

  const ContentFormat format = read_content_format(body);
  if (format.field.empty()) return order;
  order.grammar_field = format.field;
  order.options.grammar = blaming(format.field, [&] {
    if (!format.schema) return model.grammar(format.gbnf, {}, order.options.cache_namespace);
    GrammarBuilder builder;
    const std::string value = builder.json(*format.schema, Strictness::refuse);
    return model.grammar(builder.finish(value), {}, order.options.cache_namespace);
  });
  return order;
}

uint32_t choice_seed(uint32_t seed, int choice) {
  return seed + static_cast<uint32_t>(choice) * 0x9E3779B9;
}

Response fulfil(const std::shared_ptr<const ServedModel>& model, const Request& request, Order order,
                std::unique_ptr<Writer> writer) {
  const auto follower = std::make_shared<Follower>(model, request, std::move(order), std::move(writer));
  if (!follower->streams()) return follower->whole();
  return {.type = "text/event-stream", .stream = [follower](const Send& send) { follower->stream(send); }};
}

Advance submit_in_steps(const std::shared_ptr<const ServedModel>& model, Order order, std::unique_ptr<Writer> writer) {
  static const Request streamed{.body = {{"stream", true}}};
  const auto follower = std::make_shared<Follower>(model, streamed, std::move(order), std::move(writer));
  return [follower](std::chrono::milliseconds wait) { return follower->advance(wait); };
}

}  // namespace ochre::server
