#include "hub/challenge.h"

#include <curl/curl.h>

#include <map>
#include <memory>
#include <regex>
#include <sstream>

#include "hub/settings.h"

namespace ochre::hub {
namespace {

using UrlHandle = std::unique_ptr<CURLU, decltype(&curl_url_cleanup)>;

UrlHandle parse_url(const std::string& text) {
  UrlHandle url(curl_url(), curl_url_cleanup);
  if (curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0) != CURLUE_OK) url.reset();
  return url;
}

std::string get_url_part(const UrlHandle& url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  curl_url_get(url.get(), part, &text, flags);
  const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
  return text == nullptr ? "" : text;
}

std::string get_origin(const UrlHandle& url) {
  return lower_case(get_url_part(url, CURLUPART_SCHEME) + "://" + get_url_part(url, CURLUPART_HOST) + ':' +
                    get_url_part(url, CURLUPART_PORT, CURLU_DEFAULT_PORT));
}

std::map<std::string, std::string> parse_bearer_parameters(const std::string& challenge) {
  constexpr size_t max_challenge_bytes = 2000;  // std::regex recurses on the length of its input
  static const std::regex parameter(R"re((\w+)\s*=\s*(?:"([^"]*)"|([^,\s]*)))re");
  std::map<std::string, std::string> parameters;
  const size_t start = lower_case(challenge).find("bearer ");
  if (start == std::string::npos || challenge.size() > max_challenge_bytes) return parameters;
  for (std::sregex_iterator match(challenge.begin() + start, challenge.end(), parameter), end; match != end; ++match)
    parameters.emplace(lower_case(match->str(1)), match->str(2) + match->str(3));
  return parameters;
}

}  // namespace

std::string make_token_url(const std::string& challenge, const std::string& endpoint) {
  std::map<std::string, std::string> parameters = parse_bearer_parameters(challenge);
  const UrlHandle realm = parse_url(parameters["realm"]), registry = parse_url(endpoint);
  if (!realm || !registry || get_origin(realm) != get_origin(registry)) return {};
  const auto append_query = [&](const std::string& pair) {
    curl_url_set(realm.get(), CURLUPART_QUERY, pair.c_str(), CURLU_APPENDQUERY | CURLU_URLENCODE);
  };
  append_query("service=" + parameters["service"]);
  std::istringstream scopes(parameters["scope"]);
  for (std::string scope; scopes >> scope;) append_query("scope=" + scope);
  return get_url_part(realm, CURLUPART_URL);
}

}  // namespace ochre::hub
