#include "base/sockets.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace ochre::sockets {
namespace {

std::optional<size_t> get_transferred_bytes(ssize_t result) {
  if (result > 0) return result;
  return result < 0 && errno == EAGAIN ? std::optional<size_t>(0) : std::nullopt;
}

}  // namespace

// The usual soft limit is 1,024.
size_t raise_descriptor_limit(size_t count) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::clamp<rlim_t>(count, limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

void keep_port_exclusive(int socket) {
  const int on = 1;
  setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
}

Accepted accept(int listener) {
  const int socket = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
  return {socket, socket < 0 && errno != EAGAIN && errno != ECONNABORTED};
}

std::optional<size_t> try_send(int socket, std::string_view bytes) {
  return get_transferred_bytes(send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL));
}

std::optional<size_t> try_receive(int socket, std::span<char> output) {
  return get_transferred_bytes(recv(socket, output.data(), output.size(), 0));
}

bool wait_until_ready(int socket, Direction direction, std::chrono::milliseconds timeout) {
  pollfd state{socket, static_cast<short>(direction == Direction::send ? POLLOUT : POLLIN), 0};
  return TEMP_FAILURE_RETRY(poll(&state, 1, static_cast<int>(timeout.count()))) > 0;
}

bool has_hung_up(int socket) {
  pollfd state{socket, POLLRDHUP, 0};
  return poll(&state, 1, 0) > 0;
}

void end_sending(int socket) {
  shutdown(socket, SHUT_WR);
}

void end_both_ways(int socket) {
  shutdown(socket, SHUT_RDWR);
}

void close(int socket) {
  ::close(socket);
}

bool is_ipv4_address(const std::string& text) {
  in_addr address{};
  return inet_pton(AF_INET, text.c_str(), &address) == 1;
}

Poller::Poller() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void Poller::interrupt() const {
  eventfd_write(descriptor_, 1);
}

std::vector<bool> Poller::wait_for_input(std::span<const int> sockets, std::chrono::milliseconds timeout) const {
  std::vector<bool> is_ready(sockets.size());
  std::vector<pollfd> states(sockets.size() + 1, {descriptor_, POLLIN, 0});
  for (size_t index = 0; index < sockets.size(); ++index) states[index].fd = sockets[index];
  if (TEMP_FAILURE_RETRY(poll(states.data(), states.size(), static_cast<int>(timeout.count()))) < 0) {
    throw std::system_error(errno, std::generic_category(), "poll");
  }
  if (eventfd_t count = 0; states.back().revents != 0) eventfd_read(descriptor_, &count);
  for (size_t index = 0; index < sockets.size(); ++index) is_ready[index] = states[index].revents != 0;
  return is_ready;
}

}  // namespace ochre::sockets
