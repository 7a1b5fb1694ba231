#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <thread>

#include "base/sockets.h"
#include "server/connection.h"

namespace ochre::server {

constexpr size_t max_connections = 8192;
constexpr size_t max_active_requests = 2048;
// Longer than clients keep a connection, so that they close it first.
constexpr std::chrono::seconds keep_alive_timeout{75};

// Accepts connections, and polls all idle ones on one thread. A connection has a thread of its own only from the end of
// a request's headers to the end of its response. At `max_connections`, a new one replaces the oldest idle one.
class Dispatcher {
 public:
  // What happens to a connection after a request. `drain` discards input briefly before closing, because closing with
  // unread input resets the connection, and a client that is still sending would lose the response.
  enum class Disposition : uint8_t { keep_alive, drain, close };
  // Serves one request. With `is_overloaded` it runs on the polling thread, and must not block.
  using Handler = std::function<Disposition(Connection&, bool is_overloaded)>;

  // `timeout` is the longest that a client may stall within a request.
  Dispatcher(std::chrono::seconds timeout, Handler handler);

  // Serves the non-blocking socket `listener` until `stop`, and returns when every connection has closed.
  void run(int listener);
  // Thread-safe.
  void stop();

 private:
  using Clock = Connection::Clock;

  struct Client {
    Client(int socket, std::chrono::seconds timeout) : connection(socket, timeout) {}

    Connection connection;
    Disposition disposition = Disposition::keep_alive;
    Clock::time_point deadline = Clock::now() + keep_alive_timeout;  // while it is idle
    std::atomic<bool> is_finished = false;                           // `thread` is about to return
    std::jthread thread;
  };
  using Clients = std::list<Client>;

  void poll_connections(int listener);
  void accept_connections(int listener);
  void receive_input(Clients::iterator client);
  bool start_thread(Client& client);
  void serve_requests(Client& client, bool is_overloaded) const;
  void apply_disposition(Clients& owner, Clients::iterator client);
  void join_finished_threads();

  std::chrono::seconds timeout_;
  Handler handler_;
  size_t connection_limit_;  // lower than `max_connections` if descriptors are scarce
  sockets::Poller poller_;
  std::atomic<bool> is_stopping_ = false;
  Clients idle_;  // the oldest first
  Clients active_;
};

}  // namespace ochre::server
