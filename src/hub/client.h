#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "hub/settings.h"

namespace ochre::hub {

// The hub could not be reached, or it refused.
struct RequestFailure : Error {
  RequestFailure(const std::string& message, bool may_pass, long http_status = 0, long wait = 0)
      : Error("{}", message), transient(may_pass), status(http_status), wait_seconds(wait) {}

  // The message less its cure.
  std::string_view cause() const;

  bool transient;
  long status;        // the HTTP status of a refusal, or 0
  long wait_seconds;  // what the server asked for, or 0
};

struct Response {
  long status = 0;
  std::map<std::string, std::string, std::less<>> headers;  // by lower-case name; of the last response alone

  std::string header(std::string_view name) const;
};

// Follows redirects, and sends the token to the endpoint's own scheme, host and port alone.
class Client {
 public:
  using Sink = std::function<void(const Response&, std::string_view bytes)>;

  explicit Client(const Settings& settings);

  // `path` follows the endpoint. The sink gets the body, or its `range` ("FIRST-" or "FIRST-LAST") if the status is
  // 206. With no sink, the request is a HEAD, which stops at a redirect that has X-Linked-Etag: storage servers may
  // refuse HEAD. Any other response but success is a RequestFailure.
  Response request(const std::string& path, const Sink& sink, const std::string& range = "");
  // Repeats `request` while it fails transiently. With a `body`, the request is a GET of at most `max_bytes`.
  Response request_with_retries(const std::string& path, std::string* body = nullptr, size_t max_bytes = 0);
  // Sleeps before another attempt, or throws `failure` if there should be none. `failure_count` includes this one.
  void wait_or_throw(const RequestFailure& failure, int failure_count) const;
  // For a caller that can fall back to a cached copy: only a download that has started is retried.
  void disable_retries() { is_retry_enabled_ = false; }

  std::string url(const std::string& path) const { return settings_.endpoint + '/' + path; }
  const Settings& settings() const { return settings_; }

 private:
  Response send_request(const std::string& address, const Sink& sink, const std::string& range);
  // Requests an anonymous token from the realm of a WWW-Authenticate header. False if the challenge is unusable.
  bool refresh_token(const std::string& challenge);

  const Settings& settings_;
  std::string token_;
  bool is_retry_enabled_ = true;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// Percent-encodes all but the slashes.
std::string escape_path(std::string_view path);

}  // namespace ochre::hub
