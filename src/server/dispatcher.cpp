#include "server/dispatcher.h"

#include <algorithm>
#include <exception>
#include <utility>
#include <vector>

#include "server/memory_budget.h"

namespace ochre::server {
namespace {

constexpr std::chrono::seconds shutdown_timeout{5};
constexpr std::chrono::seconds drain_timeout{2};
constexpr std::chrono::milliseconds resource_retry_interval{10};
constexpr size_t reserved_descriptor_count = 256;  // for model files and drivers
constexpr size_t thread_stack_bytes = 8 << 20;

size_t get_connection_limit() {
  const size_t descriptor_limit = sockets::raise_descriptor_limit(max_connections + reserved_descriptor_count);
  return std::min(max_connections, descriptor_limit - std::min(reserved_descriptor_count, descriptor_limit / 2));
}

}  // namespace

Dispatcher::Dispatcher(std::chrono::seconds timeout, Handler handler)
    : timeout_(timeout), handler_(std::move(handler)), connection_limit_(get_connection_limit()) {}

void Dispatcher::run(int listener) {
  while (!is_stopping_) {
    try {
      join_finished_threads();
      poll_connections(listener);
    } catch (const std::exception&) {  // out of memory or descriptors, so logging could fail too
      std::this_thread::sleep_for(resource_retry_interval);
    }
  }

  sockets::end_both_ways(listener);
  const Clock::time_point deadline = Clock::now() + shutdown_timeout;
  do {
    join_finished_threads();
    idle_.clear();
    if (!active_.empty()) std::this_thread::sleep_for(resource_retry_interval);
  } while (!active_.empty() && Clock::now() < deadline);
  for (const Client& client : active_) sockets::end_both_ways(client.connection.get_socket());
  active_.clear();
}

void Dispatcher::stop() {
  is_stopping_ = true;
  poller_.interrupt();
}

void Dispatcher::poll_connections(int listener) {
  const Clock::time_point now = Clock::now();
  idle_.remove_if([&](const Client& client) { return client.deadline <= now; });
  std::vector<int> polled_sockets;
  Clock::duration timeout = Clock::duration::max();
  for (const Client& client : idle_) {
    polled_sockets.push_back(client.connection.get_socket());
    timeout = std::min(timeout, client.deadline - now);
  }
  polled_sockets.push_back(listener);

  using std::chrono::milliseconds;
  const std::vector<bool> is_ready = poller_.wait_for_input(
      polled_sockets, idle_.empty() ? milliseconds(-1) : std::chrono::ceil<milliseconds>(timeout));
  auto next = idle_.begin();
  for (size_t index = 0; index + 1 < is_ready.size(); ++index) {
    const auto client = next++;
    if (is_ready[index]) receive_input(client);
  }
  if (is_ready.back()) accept_connections(listener);
}

// A batch is smaller than the count of idle connections at the limit, so each is polled before it can be replaced.
void Dispatcher::accept_connections(int listener) {
  for (size_t count = 0; count <= connection_limit_ / 8; ++count) {
    const auto [socket, must_wait] = sockets::accept(listener);
    if (socket < 0) {
      if (!must_wait || count > 0) return;
      if (!idle_.empty()) return idle_.pop_front();
      return std::this_thread::sleep_for(resource_retry_interval);
    }
    if (!idle_.empty() && idle_.size() + active_.size() >= connection_limit_) idle_.pop_front();
    try {
      idle_.emplace_back(socket, timeout_);
    } catch (...) {
      sockets::close(socket);
      throw;
    }
  }
}

void Dispatcher::receive_input(Clients::iterator client) {
  Connection& connection = client->connection;
  if (client->disposition == Disposition::drain) {
    if (!connection.discard_input()) idle_.erase(client);
  } else if (!connection.receive()) {
    idle_.erase(client);
  } else if (!connection.has_request_head()) {
    client->deadline = Clock::now() + timeout_;
  } else if (start_thread(*client)) {
    active_.splice(active_.end(), idle_, client);
  } else {
    connection.set_timeout({});
    serve_requests(*client, true);
    apply_disposition(idle_, client);
  }
}

bool Dispatcher::start_thread(Client& client) {
  if (active_.size() >= std::min(max_active_requests, connection_limit_ / 4 * 3)) return false;
  if (!can_allocate(thread_stack_bytes) && !active_.empty()) return false;
  client.is_finished = false;
  try {
    client.thread = std::jthread([this, &client] {
      serve_requests(client, false);
      client.is_finished = true;
      poller_.interrupt();
    });
  } catch (const std::exception&) {
    return false;
  }
  return true;
}

void Dispatcher::serve_requests(Client& client, bool is_overloaded) const {
  try {
    do {
      client.disposition = handler_(client.connection, is_overloaded);
    } while (client.disposition == Disposition::keep_alive && client.connection.has_request_head());
  } catch (const std::exception&) {  // not even an error response could be allocated
    client.disposition = Disposition::close;
  }
}

void Dispatcher::apply_disposition(Clients& owner, Clients::iterator client) {
  if (client->disposition == Disposition::close) {
    owner.erase(client);
    return;
  }
  const bool is_draining = client->disposition == Disposition::drain;
  if (is_draining) sockets::end_sending(client->connection.get_socket());
  client->deadline = Clock::now() + (is_draining ? drain_timeout : keep_alive_timeout);
  idle_.splice(idle_.end(), owner, client);
}

void Dispatcher::join_finished_threads() {
  for (auto next = active_.begin(); next != active_.end();) {
    const auto client = next++;
    if (!client->is_finished) continue;
    client->thread.join();
    apply_disposition(active_, client);
  }
}

}  // namespace ochre::server
