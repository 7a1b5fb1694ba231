#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "server/exchange.h"
#include "server/memory_budget.h"

namespace ochre::server {

constexpr size_t most_body_bytes = 16 << 20;

// One request and its response. The body is not read until it is asked for.
struct Call {
  MemoryReservation body_memory;    // for the request's body, as text and parsed
  MemoryReservation output_memory;  // for the part of the response that the client has not yet received
  bool is_overloaded = false;       // no thread is available for the request, so its handler must not block
  std::string method;
  std::function<std::string(const std::string& name)> header;  // empty if it is absent
  std::function<std::string()> read_body;                      // throws a Refusal
  Request request;
  Response response;  // its stream may refer to `request`
  std::map<std::string, std::string> response_headers;
  std::function<bool()> is_eviction_pending;  // of the model that the stream uses; set with any stream
};

// What `Call::header` gives for a value that was sent so. The library decodes percent escapes in headers too.
std::string as_received(const std::string& header_value);

// HTTP/1.1 on a socket, with a thread for each request in progress. No thread wakes unless there is something to do.
class Listener {
 public:
  using Handler = std::function<void(Call&)>;

  // Port 0 is any free one. `timeout_seconds` is the longest that a client may stall in sending or receiving.
  Listener(const std::string& host, int port, int timeout_seconds);
  ~Listener();

  std::string url() const;
  bool is_loopback() const;

  // Serves until `stop`, and returns when every connection has closed. The handler must not throw.
  void run(Handler handler);
  // Takes no more requests. Those in progress get a few seconds to send the rest. Any thread.
  void stop();

 private:
  class Sockets;
  std::unique_ptr<Sockets> sockets_;
};

}  // namespace ochre::server
