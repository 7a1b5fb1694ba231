#include "server/http.h"

#define CPPHTTPLIB_LISTEN_BACKLOG 4096
#include <httplib.h>

#include <chrono>
#include <limits>
#include <system_error>
#include <utility>

#include "base/log.h"
#include "base/printable.h"
#include "base/sockets.h"
#include "server/dispatcher.h"

namespace ochre::server {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t body_budget_bytes = size_t{512} << 20;
constexpr size_t response_budget_bytes = size_t{640} << 20;
constexpr size_t max_copied_body_bytes = 64 << 10;
// How long a client may not read its stream before a model that must be unloaded stops generating for it.
constexpr std::chrono::seconds eviction_stall_timeout{5};

struct Budgets {
  MemoryBudget bodies{"bodies", body_budget_bytes};
  MemoryBudget responses{"responses", response_budget_bytes};
};

// Writes are queued, so the library never waits for a client while the response holds a model.
class ConnectionStream : public httplib::Stream {
 public:
  explicit ConnectionStream(Connection& connection) : connection_(connection) {}

  bool is_readable() const override { return connection_.has_input(); }
  bool wait_readable() const override { return true; }  // `read` waits
  bool wait_writable() const override { return true; }
  socket_t socket() const override { return connection_.get_socket(); }
  time_t duration() const override { return 0; }

  ssize_t read(char* output, size_t size) override {
    const std::optional<size_t> byte_count = connection_.read({output, size});
    return byte_count ? static_cast<ssize_t>(*byte_count) : -1;
  }

  ssize_t write(const char* bytes, size_t size) override {
    return connection_.write({bytes, size}) ? static_cast<ssize_t>(size) : -1;
  }

  void get_remote_ip_and_port(std::string& address, int& port) const override {
    httplib::detail::get_remote_ip_and_port(socket(), address, port);
  }

  void get_local_ip_and_port(std::string& address, int& port) const override {
    httplib::detail::get_local_ip_and_port(socket(), address, port);
  }

 private:
  Connection& connection_;
};

Refusal too_large() {
  return {413, "", std::format("the body is larger than the limit of {}", byte_count(most_body_bytes))};
}

// Carries one request from the library's types to ours, and the response back.
class Passage {
 public:
  Passage(Connection& connection, Budgets& budgets, bool is_overloaded)
      : connection_(connection),
        budgets_(budgets),
        call_{.body_memory = MemoryReservation(&budgets.bodies),
              .output_memory = MemoryReservation(&budgets.responses),
              .is_overloaded = is_overloaded} {}

  void receive(httplib::Request& wire) {
    wire.ranges.clear();
    // The library would ask for the body, and later read it, even for a request that is refused.
    const bool awaits_consent = wire.headers.erase("Expect") > 0;
    wire.body_consumed_ = true;
    body_is_unread_ = wire.get_header_value("Content-Length", "0") != "0" || wire.has_header("Transfer-Encoding");

    call_.method = wire.method;
    call_.header = [&wire](const std::string& name) { return wire.get_header_value(name); };
    call_.read_body = [this, &wire, awaits_consent] { return read_body(wire, awaits_consent); };
    call_.request = {
        .path = wire.path,
        .query = {wire.params.begin(), wire.params.end()},
        .client_gone = [socket = connection_.get_socket()] { return sockets::has_hung_up(socket); },
        .note = [this](std::string_view text) { notes_ += std::format("; {}", text); },
        .response_budget = &budgets_.responses,
    };
  }

  void answer(const Listener::Handler& handler, const httplib::Request& asked, httplib::Response& wire) {
    handler(call_);
    Response& response = call_.response;
    wire.status = response.status;
    for (const auto& [name, value] : call_.response_headers) wire.set_header(name, value);
    if (!response.stream) {
      // The library would copy a large body twice, so `finish` sends it.
      if (response.body.size() > max_copied_body_bytes && response.status < 400 && asked.method != "HEAD") {
        wire.set_header("Content-Type", response.type);
        wire.set_header("Content-Length", std::to_string(response.body.size()));
      } else if (!response.body.empty()) {
        wire.set_content(std::exchange(response.body, {}), response.type);
      }
      return;
    }
    wire.set_header("X-Accel-Buffering", "no");
    const auto provide = [this](size_t, httplib::DataSink& sink) { return send_stream(sink); };
    ends_by_closing_ = asked.version == "HTTP/1.0";
    if (ends_by_closing_) {
      wire.set_content_provider(response.type, provide);
    } else {
      wire.set_chunked_content_provider(response.type, provide);
    }
  }

  // Releases the model and the request's body, and only then waits for the client. Returns false if it is gone.
  bool finish() {
    call_.response.stream = nullptr;  // cancels what it has not finished
    call_.request.body = nullptr;
    call_.body_memory.release();
    return connection_.write(std::move(call_.response.body)) && connection_.flush();
  }

  // The library announces that it closes the connection after an error.
  bool leaves_connection_usable() const {
    return !call_.method.empty() && call_.response.status < 400 && !body_is_unread_ && !ends_by_closing_;
  }

  void write_log(const std::string& peer) const {
    // Launchers ask for the health ten times a second.
    if (call_.method.empty() || call_.request.path.ends_with("/health")) return;
    log_line(printable(std::format("{} {} {:.200} {} in {:.3f} s{}", peer, call_.method, call_.request.path,
                                   call_.response.status, std::chrono::duration<double>(Clock::now() - start_).count(),
                                   notes_)));
  }

 private:
  std::string read_body(httplib::Request& wire, bool awaits_consent) {
    std::string body;
    if (!body_is_unread_) return body;
    if (wire.get_header_value_u64("Content-Length") > most_body_bytes) throw too_large();
    if (wire.get_header_value("Content-Encoding", "identity") != "identity") {
      throw Refusal(415, "Content-Encoding", "is not supported; send the body as it is");
    }
    if (awaits_consent) connection_.write("HTTP/1.1 100 Continue\r\n\r\n");
    const auto append = [&](const char* bytes, size_t count, size_t, size_t) {
      call_.body_memory.grow(2 * count);  // the string doubles as it grows
      body.append(bytes, count);
      return true;
    };
    int status = 0;
    ConnectionStream stream(connection_);
    if (!httplib::detail::read_content(stream, wire, most_body_bytes, status, nullptr, append, false)) {
      throw status == 413 ? too_large()
                          : Refusal(400, "", "the body is incomplete, or is not framed as its headers say");
    }
    body_is_unread_ = false;
    return body;
  }

  void check_output_queue(size_t added_bytes) {
    if (connection_.get_stall_duration() >= eviction_stall_timeout && call_.is_eviction_pending()) {
      throw Refusal(503, "", "the stream was not being read, and its model had to be unloaded; try again");
    }
    call_.output_memory.resize(connection_.get_queued_bytes() + added_bytes);
  }

  bool send_stream(httplib::DataSink& sink) {
    bool is_refused = false;
    // The sink would copy the bytes three times.
    const auto send_chunk = [&](std::string_view bytes) {
      if (!std::exchange(is_refused, true)) {
        check_output_queue(bytes.size());
        is_refused = false;
      }
      if (ends_by_closing_ || bytes.empty()) return connection_.write(std::string(bytes));
      const std::string size_line = std::format("{:x}\r\n", bytes.size());
      std::string chunk;
      chunk.reserve(size_line.size() + bytes.size() + 2);
      chunk.append(size_line).append(bytes).append("\r\n");
      return connection_.write(std::move(chunk));
    };
    try {
      call_.response.stream(send_chunk);
    } catch (const std::exception& error) {
      call_.request.note(error.what());
      return false;
    }
    sink.done();
    return true;
  }

  Connection& connection_;
  Budgets& budgets_;
  Clock::time_point start_ = Clock::now();
  std::string notes_;
  bool body_is_unread_ = false;
  bool ends_by_closing_ = false;
  Call call_;
};

// The library's callbacks take no context.
thread_local Passage* current_passage = nullptr;

}  // namespace

// The library binds, parses and writes. The loops are ours: its own has a fixed number of threads, wakes every 10 ms
// for each idle connection, and cuts streams short when it stops.
class Listener::Sockets : httplib::Server {
 public:
  Sockets(const std::string& host, int wanted_port, int timeout_seconds)
      : dispatcher_(std::chrono::seconds(timeout_seconds), std::bind_front(&Sockets::serve_request, this)) {
    // By default a second server could bind the same port, and take half of the requests.
    set_socket_options(sockets::keep_port_exclusive);
    set_keep_alive_timeout(keep_alive_timeout);
    set_keep_alive_max_count(std::numeric_limits<int>::max());
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      current_passage->answer(handler_, request, response);
      return HandlerResponse::Handled;
    });
    // The handler throws only if it cannot allocate an error response.
    set_exception_handler(
        [](const httplib::Request&, httplib::Response& response, const std::exception_ptr&) { response.status = 503; });
    set_error_handler([](const httplib::Request&, httplib::Response& response) {
      if (!response.body.empty()) return HandlerResponse::Unhandled;
      const Refusal refusal(response.status, "",
                            response.status == 503 ? "the server is out of memory"
                                                   : "the request line or a header is malformed, or longer than 8 KiB");
      response.set_content(to_text(error_body(refusal, Dialect::native)), Response().type);
      return HandlerResponse::Handled;
    });

    errno = 0;
    if (!bind_to_port(host, wanted_port)) {
      const int cause = errno == EACCES ? EACCES : EADDRINUSE;
      const bool is_port = wanted_port != 0 && binds_elsewhere(host);  // Windows leaves no cause behind
      throw Error("cannot listen on {} port {}: {}", host, wanted_port,
                  is_port ? std::generic_category().message(cause) + "; choose another --port"
                          : "it is not an address of this machine; choose another --host");
    }
    httplib::detail::get_local_ip_and_port(svr_sock_, address, port);
    httplib::detail::set_nonblocking(svr_sock_, true);
  }

  ~Sockets() override {
    if (svr_sock_ != INVALID_SOCKET) sockets::close(svr_sock_);
  }

  void serve(Listener::Handler handler) {
    handler_ = std::move(handler);
    dispatcher_.run(svr_sock_);
  }

  void request_stop() { dispatcher_.stop(); }

  std::string address;
  int port = 0;

 private:
  bool binds_elsewhere(const std::string& host) {
    stop();  // or the library would not try again
    if (bind_to_any_port(host) < 0) return false;
    sockets::close(svr_sock_.exchange(INVALID_SOCKET));
    return true;
  }

  Dispatcher::Disposition serve_request(Connection& connection, bool is_overloaded) {
    httplib::set_socket_opt(connection.get_socket(), IPPROTO_TCP, TCP_NODELAY, 1);
    ConnectionStream stream(connection);
    std::string peer;
    int peer_port = 0;
    stream.get_remote_ip_and_port(peer, peer_port);

    Passage passage(connection, budgets_, is_overloaded);
    current_passage = &passage;
    const auto receive = [&](httplib::Request& request) { passage.receive(request); };
    bool must_close = false;
    const bool was_queued = process_request(stream, peer, peer_port, address, port, is_overloaded, must_close, receive);
    current_passage = nullptr;
    const bool was_sent = passage.finish() && was_queued;
    passage.write_log(peer);

    using enum Dispatcher::Disposition;
    if (!was_sent) return close;
    return must_close || is_overloaded || !passage.leaves_connection_usable() ? drain : keep_alive;
  }

  Budgets budgets_;
  Listener::Handler handler_;
  Dispatcher dispatcher_;
};

std::string as_received(const std::string& header_value) {
  return httplib::decode_path_component(header_value);
}

Listener::Listener(const std::string& host, int port, int timeout_seconds)
    : sockets_(std::make_unique<Sockets>(host, port, timeout_seconds)) {}

Listener::~Listener() = default;

std::string Listener::url() const {
  const std::string& address = sockets_->address;
  return std::format("http://{}:{}", address.find(':') == std::string::npos ? address : '[' + address + ']',
                     sockets_->port);
}

bool Listener::is_loopback() const {
  const std::string& address = sockets_->address;
  return address.starts_with("127.") || address.starts_with("::ffff:127.") || address == "::1";
}

void Listener::run(Handler handler) {
  sockets_->serve(std::move(handler));
}

void Listener::stop() {
  sockets_->request_stop();
}

}  // namespace ochre::server
