#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "server/exchange.h"
#include "server/http.h"

// What a request must pass before a route sees it. Each function throws a Refusal.
namespace ochre::server {

struct Access {
  std::vector<std::string> keys;     // none: no key is needed
  bool checks_host = true;           // only this machine's names and `hosts` are accepted
  std::vector<std::string> hosts;    // or "*"
  std::vector<std::string> origins;  // in lower case; or "localhost" or "*"
};

// Keeps out the pages of other sites, which the user's browser would let reach this machine: under a name of their own
// that resolves to it, or by a cross-site request. Gives an allowed origin its CORS headers.
void check_site(const Access& access, Call& call, bool is_page);
// Returns the index in `access.keys` of the request's key (0 if no key is needed).
size_t authenticate(const Access& access, const Call& call);
// Returns a short string that differs for each pair of a key and a `cache_salt`.
std::string make_cache_namespace(size_t key_index, std::string_view cache_salt);

}  // namespace ochre::server
