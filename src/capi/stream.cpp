#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "capi/boundary.h"
#include "capi/model.h"
#include "server/routes/order.h"

struct ochre_stream {
  size_t size;
};

namespace ochre::capi {
namespace {

using server::Answer;
using server::Part;
using std::chrono::milliseconds;

// A wait sees a cancellation after at most this long.
constexpr milliseconds patience{25};

struct Event : ochre_event {
  Event(int32_t its_kind, int its_choice, std::string_view words = {}, const Part& call = {})
      : ochre_event{.kind = its_kind, .choice = its_choice, .finish_reason = ""},
        own_text(words),
        own_name(call.name),
        own_id(call.call_id) {
    text = own_text.c_str();
    text_bytes = own_text.size();
    tool_name = own_name.c_str();
    call_id = own_id.c_str();
  }

  std::string own_text;
  std::string own_name;
  std::string own_id;
};

using Events = std::deque<std::shared_ptr<Event>>;

class EventWriter : public server::Writer {
 public:
  explicit EventWriter(Events& into) : into_(into) {}

  std::string whole(std::span<const Answer>) override { return {}; }

  void grow(const Answer& answer, const Part& part, std::string_view text) override {
    if (part.kind == Part::Kind::call) return;
    const int32_t kind = part.kind == Part::Kind::content ? OCHRE_EVENT_TEXT : OCHRE_EVENT_REASONING;
    into_.push_back(std::make_shared<Event>(kind, answer.index, text));
  }

  void close(const Answer& answer, const Part& part) override {
    if (part.kind != Part::Kind::call || answer.is_incomplete(part)) return;
    into_.push_back(std::make_shared<Event>(OCHRE_EVENT_TOOL_CALL, answer.index, part.text, part));
  }

  void finish(const Answer& answer) override {
    Event& event = *into_.emplace_back(std::make_shared<Event>(OCHRE_EVENT_END, answer.index));
    event.finish_reason = answer.finish_reason();
    event.prompt_tokens = answer.prompt_length;
    event.cached_tokens = answer.progress.cached_tokens;
    event.generated_tokens = answer.progress.generated_tokens;
    event.prompt_seconds = answer.progress.prompt_seconds;
    event.decode_seconds = answer.progress.decode_seconds;
  }

 private:
  Events& into_;
};

class Stream : public ochre_stream {
 public:
  Stream(const std::shared_ptr<const server::ServedModel>& model, server::Order order) : ochre_stream{} {
    if (order.options.alternatives >= 0) throw Error("logprobs: only the server gives them; leave the field out");
    advance_ = server::submit_in_steps(model, std::move(order), std::make_unique<EventWriter>(events_));
  }

  // Null at the end.
  std::shared_ptr<Event> next(int32_t timeout_ms) {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point deadline = Clock::now() + milliseconds(timeout_ms);
    const std::scoped_lock lock(mutex_);
    for (bool has_looked = false;; has_looked = true) {
      if (is_cancelled_) throw Cancelled();
      if (!events_.empty()) {
        std::shared_ptr<Event> event = std::move(events_.front());
        events_.pop_front();
        return event;
      }
      if (failure_) std::rethrow_exception(failure_);
      if (!advance_) return nullptr;
      const milliseconds left = timeout_ms < 0 ? patience : std::chrono::ceil<milliseconds>(deadline - Clock::now());
      if (has_looked && left.count() <= 0) return std::make_shared<Event>(OCHRE_EVENT_TIMEOUT, 0);
      advance(std::clamp(left, milliseconds(0), patience));
    }
  }

  void cancel() {
    is_cancelled_ = true;  // so that a waiting thread gives up the lock
    const std::scoped_lock lock(mutex_);
    advance_ = nullptr;
  }

 private:
  void advance(milliseconds wait) {
    try {
      if (!advance_(wait)) advance_ = nullptr;
    } catch (...) {
      failure_ = std::current_exception();
      advance_ = nullptr;
    }
  }

  std::atomic<bool> is_cancelled_ = false;
  std::mutex mutex_;  // guards the rest
  Events events_;
  server::Advance advance_;  // holds the slot and the model; empty once no more can come
  std::exception_ptr failure_;
};

server::Json read_chat_request(const char* request, const char* text) {
  server::Json body = read_request(request);
  if (text == nullptr) return body;
  server::Json& messages = body["messages"];
  if (!messages.is_null() && !messages.is_array()) server::Field(messages, "messages").expected("a list");
  messages.push_back({{"role", "user"}, {"content", read_text(text)}});
  return body;
}

}  // namespace
}  // namespace ochre::capi

using namespace ochre;
using namespace ochre::capi;

const ochre_error* ochre_generate(const ochre_model* model, const char* text, const char* request,
                                  const ochre_stream** stream) {
  return attempt(stream, [&] {
    const auto served = working(model);
    const server::Json body = read_request(request, "prompt", text);
    return hand_out<ochre_stream>(
        std::make_shared<Stream>(served, read_completion_order(*served, server::Field(body))));
  });
}

const ochre_error* ochre_chat(const ochre_model* model, const char* text, const char* request,
                              const ochre_stream** stream) {
  return attempt(stream, [&] {
    const auto served = working(model);
    const server::Json body = read_chat_request(request, text);
    return hand_out<ochre_stream>(std::make_shared<Stream>(served, read_chat_order(*served, server::Field(body))));
  });
}

const ochre_error* ochre_next(const ochre_stream* stream, int32_t timeout_ms, const ochre_event** event) {
  return attempt(event, [&] {
    std::shared_ptr<Event> next = take_back<Stream>(stream, "stream")->next(timeout_ms);
    return next ? hand_out<ochre_event>(std::move(next)) : nullptr;
  });
}

void ochre_cancel(const ochre_stream* stream) {
  if (const auto held = find<Stream>(stream)) held->cancel();
}
