#include "hub/client.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <chrono>
#include <regex>
#include <thread>

#include "base/log.h"
#include "hub/challenge.h"
#include "hub/json.h"

namespace ochre::hub {
namespace {

// Attempts and delays after an HTTP status are those of huggingface_hub.
constexpr std::array retryable_statuses = {408L, 429L, 500L, 502L, 503L, 504L};
constexpr int max_refused_attempts = 6;
constexpr long max_backoff_seconds = 8;
constexpr int max_interrupted_attempts = 3;
constexpr long max_wait_seconds = 900;
constexpr size_t max_parsed_header_bytes = 1000;  // std::regex recurses on the length of its input
constexpr size_t max_token_response_bytes = 1 << 20;

struct Transfer {
  CURL* curl;
  const Client::Sink& sink;
  Response response;
  std::exception_ptr failure;  // exceptions must not pass through libcurl
};

bool succeeded(long status) {
  return status == 200 || status == 206;
}

bool has_file_metadata(const Response& response) {
  return response.status / 100 == 3 && response.headers.contains("x-linked-etag");
}

size_t on_header(char* data, size_t, size_t size, void* state) {
  Transfer& transfer = *static_cast<Transfer*>(state);
  const std::string_view line(data, size);
  curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &transfer.response.status);
  if (line.starts_with("HTTP/")) {
    transfer.response.headers.clear();
  } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    std::string& value = transfer.response.headers[lower_case(line.substr(0, colon))];
    value += (value.empty() ? "" : ", ") + trimmed(line.substr(colon + 1));
  } else if (trimmed(line).empty() && !transfer.sink && has_file_metadata(transfer.response)) {
    return CURL_WRITEFUNC_ERROR;
  }
  return size;
}

size_t on_body(char* data, size_t, size_t size, void* state) {
  Transfer& transfer = *static_cast<Transfer*>(state);
  curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &transfer.response.status);
  if (!succeeded(transfer.response.status)) return CURL_WRITEFUNC_ERROR;  // an error page is of no use
  try {
    if (transfer.sink) transfer.sink(transfer.response, std::string_view(data, size));
    return size;
  } catch (...) {
    transfer.failure = std::current_exception();
    return CURL_WRITEFUNC_ERROR;
  }
}

// RateLimit comes with every response, so its reset time (t) applies only if no request remains (r=0).
long parse_wait_seconds(const Response& response) {
  static const std::regex exhausted_quota(R"(;\s*r\s*=\s*0+\s*;\s*t\s*=\s*(\d+))");
  const std::string limit = response.header("ratelimit").substr(0, max_parsed_header_bytes);
  std::smatch match;
  const bool is_exhausted = response.status == 429 && std::regex_search(limit, match, exhausted_quota);
  return std::strtol((is_exhausted ? match.str(1) : response.header("retry-after")).c_str(), nullptr, 10);
}

RequestFailure refusal(const std::string& url, const Response& response, const std::string& access_cure) {
  const long status = response.status;
  const bool transient = std::ranges::count(retryable_statuses, status) > 0;
  const std::string reason = printable(response.header("x-error-message").substr(0, 300));
  const std::string cure = transient || status >= 500       ? "try again later"
                           : status == 401 || status == 403 ? access_cure
                                                            : "check the name";
  return {std::format("{}: the server answered {}{}; {}", url, status, reason.empty() ? "" : " (" + reason + ")", cure),
          transient, status, parse_wait_seconds(response)};
}

Client::Sink make_string_sink(std::string& body, size_t max_bytes) {
  body.clear();
  return [&body, max_bytes](const Response&, std::string_view bytes) {
    body += bytes;
    if (body.size() > max_bytes) throw Error("the response is over the limit of {}", byte_count(max_bytes));
  };
}

RequestFailure breakdown(const std::string& url, CURLcode code, const char* detail) {
  constexpr std::array interruptions = {CURLE_PARTIAL_FILE,      CURLE_RECV_ERROR, CURLE_SEND_ERROR,
                                        CURLE_GOT_NOTHING,       CURLE_HTTP2,      CURLE_HTTP2_STREAM,
                                        CURLE_OPERATION_TIMEDOUT};
  const bool untrusted = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
  return {
      std::format("{}: cannot download: {}; {}", url, printable(*detail != '\0' ? detail : curl_easy_strerror(code)),
                  untrusted ? "name your certificates in SSL_CERT_FILE" : "check the network and try again"),
      std::ranges::find(interruptions, code) != interruptions.end()};
}

}  // namespace

std::string_view RequestFailure::cause() const {
  const std::string_view message = what();
  return message.substr(0, message.rfind(';'));
}

std::string Response::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Client::Client(const Settings& settings)
    : settings_(settings), token_(settings.token), curl_(curl_easy_init(), curl_easy_cleanup) {
  CURL* curl = curl_.get();
  if (curl == nullptr) throw Error("libcurl cannot start");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "ochre");
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, settings.endpoint.starts_with("https:") ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, settings.timeout_seconds);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 1L << 19);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
  if (!settings.certificate_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings.certificate_file.c_str());
  if (!settings.certificate_folder.empty()) curl_easy_setopt(curl, CURLOPT_CAPATH, settings.certificate_folder.c_str());
}

void Client::wait_or_throw(const RequestFailure& failure, int failure_count) const {
  const bool is_refusal = failure.status != 0;
  if (!failure.transient || (is_refusal && !is_retry_enabled_) || failure.wait_seconds > max_wait_seconds ||
      failure_count >= (is_refusal ? max_refused_attempts : max_interrupted_attempts)) {
    throw failure;
  }
  const long backoff_seconds =
      is_refusal ? std::min(1L << (failure_count - 1), max_backoff_seconds) : failure_count - 1;
  const long seconds = failure.wait_seconds > 0 ? failure.wait_seconds : backoff_seconds;
  log("{}; trying again{}", failure.cause(), seconds > 0 ? std::format(" in {} s", seconds) : "");
  std::this_thread::sleep_for(std::chrono::seconds(seconds));
}

Response Client::request_with_retries(const std::string& path, std::string* body, size_t max_bytes) {
  for (int failure_count = 1;; ++failure_count) {
    try {
      return request(path, body == nullptr ? Sink() : make_string_sink(*body, max_bytes));
    } catch (const RequestFailure& failure) {
      if (!is_retry_enabled_) throw;
      wait_or_throw(failure, failure_count);
    }
  }
}

Response Client::request(const std::string& path, const Sink& sink, const std::string& range) {
  Response response = send_request(url(path), sink, range);
  if (response.status == 401 && settings_.uses_bearer_challenges && refresh_token(response.header("www-authenticate")))
    response = send_request(url(path), sink, range);
  if (succeeded(response.status) || (!sink && has_file_metadata(response))) return response;
  throw refusal(url(path), response, settings_.access_cure);
}

bool Client::refresh_token(const std::string& challenge) {
  const std::string address = make_token_url(challenge, settings_.endpoint);
  if (address.empty()) return false;
  token_.clear();
  std::string body, token;
  try {
    const Response response = send_request(address, make_string_sink(body, max_token_response_bytes), "");
    if (!succeeded(response.status)) throw refusal(address, response, settings_.access_cure);
    const Json document = Json::parse(body, address);
    token = document["token"].text(document["access_token"].text(""));
  } catch (const RequestFailure&) {
    throw;
  } catch (const Error&) {
    return false;  // the caller reports the 401
  }
  if (printable(token) == token) token_ = token;
  return !token_.empty();
}

Response Client::send_request(const std::string& address, const Sink& sink, const std::string& range) {
  CURL* curl = curl_.get();
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, ("Accept: " + settings_.accepted_type).c_str()), curl_slist_free_all);
  // libcurl leaves this header out once a redirect changes the scheme, the host or the port.
  if (!token_.empty()) curl_slist_append(headers.get(), ("Authorization: Bearer " + token_).c_str());
  Transfer transfer{curl, sink};
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_easy_setopt(curl, CURLOPT_URL, address.c_str());
  curl_easy_setopt(curl, sink ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
  curl_easy_setopt(curl, CURLOPT_RANGE, range.empty() ? nullptr : range.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &transfer.response.status);

  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code != CURLE_OK && code != CURLE_WRITE_ERROR) throw breakdown(address, code, detail.data());
  return transfer.response;
}

std::string escape_path(std::string_view path) {
  std::string escaped;
  for (const unsigned char c : path) {
    const bool plain =
        (c < 0x80 && std::isalnum(c) != 0) || std::string_view("/-._~").find(c) != std::string_view::npos;
    escaped += plain ? std::string(1, c) : std::format("%{:02X}", c);
  }
  return escaped;
}

}  // namespace ochre::hub
