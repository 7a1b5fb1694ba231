// The HTTP library has started Winsock.
#include "base/sockets.h"

#include <winsock2.h>
#include <ws2tcpip.h>

#include <algorithm>
#include <system_error>

#include "base/error.h"

namespace ochre::sockets {
namespace {

constexpr size_t max_transfer_bytes = 1 << 20;

std::optional<size_t> get_transferred_bytes(int result) {
  if (result > 0) return result;
  return result < 0 && WSAGetLastError() == WSAEWOULDBLOCK ? std::optional<size_t>(0) : std::nullopt;
}

}  // namespace

// Windows has no such limit.
size_t raise_descriptor_limit(size_t count) {
  return count;
}

// Here SO_REUSEADDR would let a second server take the port.
void keep_port_exclusive(int socket) {
  const BOOL on = TRUE;
  setsockopt(socket, SOL_SOCKET, SO_EXCLUSIVEADDRUSE, reinterpret_cast<const char*>(&on), sizeof on);
}

Accepted accept(int listener) {
  const SOCKET socket = ::accept(listener, nullptr, nullptr);
  if (socket == INVALID_SOCKET) return {-1, WSAGetLastError() != WSAEWOULDBLOCK && WSAGetLastError() != WSAECONNRESET};
  u_long does_not_block = 1;
  ioctlsocket(socket, FIONBIO, &does_not_block);
  return {static_cast<int>(socket)};
}

std::optional<size_t> try_send(int socket, std::string_view bytes) {
  return get_transferred_bytes(send(socket, bytes.data(), std::min(bytes.size(), max_transfer_bytes), 0));
}

std::optional<size_t> try_receive(int socket, std::span<char> output) {
  return get_transferred_bytes(recv(socket, output.data(), std::min(output.size(), max_transfer_bytes), 0));
}

bool wait_until_ready(int socket, Direction direction, std::chrono::milliseconds timeout) {
  WSAPOLLFD state{static_cast<SOCKET>(socket), static_cast<SHORT>(direction == Direction::send ? POLLOUT : POLLIN), 0};
  return WSAPoll(&state, 1, static_cast<int>(timeout.count())) > 0;
}

bool has_hung_up(int socket) {
  WSAPOLLFD state{static_cast<SOCKET>(socket), POLLIN, 0};
  if (WSAPoll(&state, 1, 0) <= 0) return false;
  char byte = 0;
  return (state.revents & (POLLHUP | POLLERR)) != 0 || recv(socket, &byte, 1, MSG_PEEK) <= 0;
}

void end_sending(int socket) {
  shutdown(socket, SD_SEND);
}

void end_both_ways(int socket) {
  shutdown(socket, SD_BOTH);
  CancelIoEx(reinterpret_cast<HANDLE>(intptr_t{socket}), nullptr);  // NOLINT(performance-no-int-to-ptr)
}

void close(int socket) {
  closesocket(socket);
}

bool is_ipv4_address(const std::string& text) {
  in_addr address{};
  return inet_pton(AF_INET, text.c_str(), &address) == 1;
}

// WSAPoll takes only sockets, so this is one that is connected to itself, and hears nobody else.
Poller::Poller() : descriptor_(static_cast<int>(socket(AF_INET, SOCK_DGRAM, 0))) {
  sockaddr_in own{AF_INET};
  own.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* address = reinterpret_cast<sockaddr*>(&own);
  int size = sizeof own;
  if (bind(descriptor_, address, size) == 0 && getsockname(descriptor_, address, &size) == 0 &&
      connect(descriptor_, address, size) == 0)
    return;
  const int cause = WSAGetLastError();
  close(descriptor_);
  throw Error("cannot open a socket on 127.0.0.1 (error {}); check the firewall", cause);
}

void Poller::interrupt() const {
  send(descriptor_, "", 1, 0);
}

std::vector<bool> Poller::wait_for_input(std::span<const int> sockets, std::chrono::milliseconds timeout) const {
  std::vector<bool> is_ready(sockets.size());
  std::vector<WSAPOLLFD> states(sockets.size() + 1, {static_cast<SOCKET>(descriptor_), POLLIN, 0});
  for (size_t index = 0; index < sockets.size(); ++index) states[index].fd = static_cast<SOCKET>(sockets[index]);
  if (WSAPoll(states.data(), states.size(), static_cast<int>(timeout.count())) < 0) {
    throw std::system_error(WSAGetLastError(), std::system_category(), "WSAPoll");
  }
  if (char byte = 0; states.back().revents != 0) recv(descriptor_, &byte, 1, 0);
  for (size_t index = 0; index < sockets.size(); ++index) is_ready[index] = states[index].revents != 0;
  return is_ready;
}

}  // namespace ochre::sockets
