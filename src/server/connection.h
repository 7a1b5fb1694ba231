#pragma once

#include <chrono>
#include <cstddef>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/sockets.h"

namespace ochre::server {

// Owns a non-blocking socket, with an input buffer and an output queue. Only `read` and `flush` wait for the client.
class Connection {
 public:
  using Clock = std::chrono::steady_clock;

  // `timeout` is the longest that the client may stall.
  Connection(int socket, std::chrono::seconds timeout) : socket_(socket), timeout_(timeout) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { sockets::close(socket_); }

  int get_socket() const { return socket_; }
  void set_timeout(std::chrono::seconds timeout) { timeout_ = timeout; }

  // Appends some of the available input to the buffer. Returns false at the end of the input, or if memory runs out.
  bool receive();
  // Discards the buffer and some of the available input. Returns false at the end of the input.
  bool discard_input();
  bool has_input() const { return input_offset_ < input_.size(); }
  // Returns true if the buffer holds a request's line and headers, or a malformed line, or is full.
  bool has_request_head() const;
  // Returns the count of bytes read (0: the end of the input), or nothing after the timeout.
  std::optional<size_t> read(std::span<char> output);

  // Queues `bytes`, which may be empty, and sends what the socket accepts. Returns false once the client has
  // disconnected or has stalled for the timeout.
  bool write(std::string bytes);
  // Waits until the queue is empty. Returns false like `write`.
  bool flush();
  size_t get_queued_bytes() const { return queued_bytes_; }
  // Returns how long queued output has made no progress.
  Clock::duration get_stall_duration() const;

 private:
  void clear_input();

  int socket_;
  std::chrono::seconds timeout_;
  std::string input_;
  size_t input_offset_ = 0;
  std::list<std::string> output_;
  size_t output_offset_ = 0;  // in the first string
  size_t queued_bytes_ = 0;   // the memory of `output_`
  Clock::time_point last_send_time_;
  bool is_writable_ = true;
};

}  // namespace ochre::server
