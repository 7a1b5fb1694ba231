#pragma once

#include <string>

namespace ochre::hub {

// The URL that issues a token for the WWW-Authenticate header `Bearer realm="URL",service="NAME",scope="A B"`. Empty
// for any other challenge and, as in Ollama's client, if the realm's origin is not that of `endpoint`.
std::string make_token_url(const std::string& challenge, const std::string& endpoint);

}  // namespace ochre::hub
