#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "server/exchange.h"
#include "server/routes/answer.h"

namespace ochre::server {

// Puts answers in one protocol's words. A whole response calls `whole` alone, and a stream everything else.
class Writer {
 public:
  virtual ~Writer() = default;

  virtual std::string whole(std::span<const Answer> answers) = 0;

  virtual void start() {}
  // Once for each answer, before the rest, when its cached tokens are known.
  virtual void begin(const Answer&) {}
  // More of the prompt has been read, and the request asks to hear of it.
  virtual void read(const Answer&) {}
  // These three are about the answer's last part.
  virtual void open(const Answer&, const Part&) {}
  virtual void grow(const Answer&, const Part&, std::string_view /*text*/) {}
  virtual void close(const Answer&, const Part&) {}
  // After whatever the answer's last piece did to its parts.
  virtual void token(const Answer&) {}
  virtual void finish(const Answer&) {}
  virtual void end(std::span<const Answer>) {}
  virtual void ping() { events_ += ":\n\n"; }
  // In place of `end`.
  virtual void fail(const Refusal& refusal) { event(to_text(error_body(refusal, Dialect::openai))); }

  // Whether a stream sends all log-probabilities again in its last events.
  virtual bool repeats_logprobs() const { return false; }

  // The events since the last call.
  std::string take() { return std::exchange(events_, {}); }

 protected:
  void event(std::string_view data) { events_.append("data: ").append(data).append("\n\n"); }
  // Named by the data's "type".
  void named_event(const Json& data) {
    events_.append("event: ").append(data.at("type").get_ref<const std::string&>()).append("\n");
    event(to_text(data));
  }

 private:
  std::string events_;
};

}  // namespace ochre::server
