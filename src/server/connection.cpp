#include "server/connection.h"

#include <algorithm>
#include <array>
#include <new>
#include <utility>

namespace ochre::server {
namespace {

constexpr size_t input_buffer_bytes = 8192;
constexpr size_t max_discarded_bytes = 1 << 20;
constexpr size_t output_node_bytes = 96;  // a list node and its string, with the allocator's overhead

}  // namespace

bool Connection::receive() {
  std::array<char, input_buffer_bytes> chunk;
  const std::optional<size_t> byte_count = sockets::try_receive(socket_, chunk);
  if (!byte_count) return false;
  try {
    input_.erase(0, std::exchange(input_offset_, 0)).append(chunk.data(), *byte_count);
  } catch (const std::bad_alloc&) {
    return false;
  }
  return true;
}

bool Connection::discard_input() {
  clear_input();
  std::array<char, input_buffer_bytes> chunk;
  for (size_t total_bytes = 0; total_bytes < max_discarded_bytes; total_bytes += chunk.size()) {
    const std::optional<size_t> byte_count = sockets::try_receive(socket_, chunk);
    if (byte_count != chunk.size()) return byte_count.has_value();
  }
  return true;
}

void Connection::clear_input() {
  std::string().swap(input_);
  input_offset_ = 0;
}

bool Connection::has_request_head() const {
  const std::string_view input = std::string_view(input_).substr(input_offset_);
  if (input.size() >= input_buffer_bytes || input.find("\n\r\n") != std::string_view::npos) return true;
  const std::string_view first_line = input.substr(0, input.find('\n'));
  return first_line.size() < input.size() && !first_line.ends_with("HTTP/1.1\r") && !first_line.ends_with("HTTP/1.0\r");
}

std::optional<size_t> Connection::read(std::span<char> output) {
  while (!has_input()) {
    if (!flush() || !sockets::wait_until_ready(socket_, sockets::Direction::receive, timeout_)) return std::nullopt;
    if (!receive()) return 0;
  }
  const size_t byte_count = input_.copy(output.data(), output.size(), input_offset_);
  input_offset_ += byte_count;
  if (!has_input()) clear_input();
  return byte_count;
}

bool Connection::write(std::string bytes) {
  if (is_writable_ && !bytes.empty()) {
    if (output_.empty()) last_send_time_ = Clock::now();
    queued_bytes_ += output_.emplace_back(std::move(bytes)).capacity() + output_node_bytes;
  }
  while (is_writable_ && !output_.empty()) {
    const std::string_view remainder = std::string_view(output_.front()).substr(output_offset_);
    const std::optional<size_t> sent_bytes = sockets::try_send(socket_, remainder);
    if (!sent_bytes || *sent_bytes == 0) {
      is_writable_ = sent_bytes && get_stall_duration() < timeout_;
      break;
    }
    last_send_time_ = Clock::now();
    output_offset_ += *sent_bytes;
    if (*sent_bytes < remainder.size()) continue;
    queued_bytes_ -= output_.front().capacity() + output_node_bytes;
    output_.pop_front();
    output_offset_ = 0;
  }
  if (!is_writable_) {
    output_.clear();
    queued_bytes_ = 0;
  }
  return is_writable_;
}

bool Connection::flush() {
  while (write({}) && !output_.empty()) {
    const auto remaining_time = std::chrono::ceil<std::chrono::milliseconds>(timeout_ - get_stall_duration());
    sockets::wait_until_ready(socket_, sockets::Direction::send, std::max(remaining_time, {}));
  }
  return is_writable_;
}

Connection::Clock::duration Connection::get_stall_duration() const {
  return output_.empty() ? Clock::duration() : Clock::now() - last_send_time_;
}

}  // namespace ochre::server
