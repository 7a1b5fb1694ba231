#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// What a server needs of sockets, beyond its HTTP library. Those of Windows fit in an int too.
namespace ochre::sockets {

// Raises the limit on open descriptors to `count`, as far as the system allows. Returns the new limit.
size_t raise_descriptor_limit(size_t count);
// Before it is bound: it may take a port that has just been left, but never one that is being listened on.
void keep_port_exclusive(int socket);

struct Accepted {
  int socket = -1;
  bool must_wait = false;  // for the system to have room
};
// The listener and the returned socket are both non-blocking.
Accepted accept(int listener);
// These return the count of bytes transferred (0: the call would block), or nothing if the connection has ended.
std::optional<size_t> try_send(int socket, std::string_view bytes);
std::optional<size_t> try_receive(int socket, std::span<char> output);

enum class Direction : bool { receive, send };
// Returns false if `timeout` expires first. The end of the connection counts as ready.
bool wait_until_ready(int socket, Direction direction, std::chrono::milliseconds timeout);
bool has_hung_up(int socket);
void end_sending(int socket);
// Also wakes the threads that wait on it.
void end_both_ways(int socket);
void close(int socket);
bool is_ipv4_address(const std::string& text);

// Waits on many sockets at once. Another thread can interrupt the wait.
class Poller {
 public:
  Poller();
  Poller(const Poller&) = delete;
  Poller& operator=(const Poller&) = delete;
  ~Poller() { close(descriptor_); }

  // Ends the present or the next wait. Thread-safe.
  void interrupt() const;
  // Returns for each of `sockets` whether it is readable or has ended. A negative `timeout` never expires.
  std::vector<bool> wait_for_input(std::span<const int> sockets, std::chrono::milliseconds timeout) const;

 private:
  int descriptor_;
};

}  // namespace ochre::sockets
