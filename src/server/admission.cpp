#include "server/admission.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <new>
#include <optional>

#include "base/sockets.h"
#include "hub/settings.h"

namespace ochre::server {
namespace {

using hub::lower_case;

// "[::1]" of "[::1]:8080".
std::string host_of(std::string_view authority) {
  const size_t colon = authority.rfind(':');
  const bool has_port =
      colon != std::string_view::npos && authority.find_first_not_of("0123456789", colon + 1) == std::string_view::npos;
  return lower_case(has_port ? authority.substr(0, colon) : authority);
}

// "localhost:3000" of "http://localhost:3000".
std::string authority_of(std::string_view origin) {
  const size_t scheme_end = origin.find("://");
  return scheme_end == std::string_view::npos ? "" : lower_case(origin.substr(scheme_end + 3));
}

bool is_this_machine(const std::string& host) {
  if (host == "localhost" || host.ends_with(".localhost") || host == "[::1]") return true;
  return host.starts_with("127.") && sockets::is_ipv4_address(host);
}

bool allows_host(const Access& access, const std::string& host) {
  const auto matches = [&](const std::string& each) { return each == "*" || host_of(each) == host; };
  return !access.checks_host || is_this_machine(host) || std::ranges::any_of(access.hosts, matches);
}

bool allows_origin(const Access& access, const std::string& origin) {
  return std::ranges::any_of(access.origins, [&](const std::string& each) {
    if (each == "localhost") return is_this_machine(host_of(authority_of(origin)));
    return each == "*" || each == lower_case(origin);
  });
}

std::array<unsigned char, SHA256_DIGEST_LENGTH> compute_digest(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> bytes{};
  if (SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), bytes.data()) == nullptr) {
    throw std::bad_alloc();  // two digests of zeros would compare equal
  }
  return bytes;
}

// Digests are compared, so the time tells nothing of a key's length either.
std::optional<size_t> find_key_index(const Access& access, std::string_view offered_key) {
  if (offered_key.empty()) return std::nullopt;
  const auto offered_digest = compute_digest(offered_key);
  std::optional<size_t> key_index;
  for (size_t index = 0; index < access.keys.size(); ++index) {
    const auto digest = compute_digest(as_received(access.keys[index]));
    if (CRYPTO_memcmp(digest.data(), offered_digest.data(), digest.size()) == 0) key_index = index;
  }
  return key_index;
}

}  // namespace

void check_site(const Access& access, Call& call, bool is_page) {
  const std::string host = lower_case(call.header("Host"));
  if (!host.empty() && !allows_host(access, host_of(host))) {
    throw Refusal(403, "Host", std::format("'{:.200}' is not this machine; allow it with --allowed-hosts", host));
  }

  const std::string origin = call.header("Origin");
  if (!origin.empty() && allows_origin(access, origin)) {
    call.response_headers["Access-Control-Allow-Origin"] = origin;
    call.response_headers["Access-Control-Expose-Headers"] = "Retry-After";
    call.response_headers["Vary"] = "Origin";
    if (call.method != "OPTIONS") return;
    call.response_headers["Access-Control-Allow-Methods"] = "GET, POST";
    call.response_headers["Access-Control-Allow-Headers"] = call.header("Access-Control-Request-Headers");
    call.response_headers["Access-Control-Max-Age"] = "600";
    return;
  }
  // The browser's own verdict holds behind a proxy that changes Host, too. Programs send neither header.
  const std::string site = call.header("Sec-Fetch-Site");
  const bool is_own = site.empty() ? origin.empty() || (!host.empty() && authority_of(origin) == host)
                                   : site == "same-origin" || site == "none";
  const bool follows_link = is_page && call.header("Sec-Fetch-Dest") == "document";
  if (!is_own && !follows_link) {
    throw Refusal(403, "Origin", "requests from other sites are refused; allow this one with --cors-origins");
  }
}

size_t authenticate(const Access& access, const Call& call) {
  if (access.keys.empty()) return 0;
  constexpr std::string_view scheme = "bearer ";
  std::string bearer = call.header("Authorization");
  if (lower_case(bearer.substr(0, scheme.size())) == scheme) bearer = hub::trimmed(bearer.substr(scheme.size()));
  const std::optional<size_t> by_bearer = find_key_index(access, bearer);
  const std::optional<size_t> by_header = find_key_index(access, call.header("X-Api-Key"));
  if (!by_bearer && !by_header) {
    throw Refusal(401, "",
                  "Invalid API Key; send one of the server's as 'Authorization: Bearer KEY' or 'X-Api-Key: KEY'");
  }
  return by_bearer ? *by_bearer : *by_header;
}

std::string make_cache_namespace(size_t key_index, std::string_view cache_salt) {
  std::string cache_namespace = std::format("{}:", key_index);
  for (const unsigned char byte : compute_digest(cache_salt)) cache_namespace += std::format("{:02x}", byte);
  return cache_namespace;
}

}  // namespace ochre::server
