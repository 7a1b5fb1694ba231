#pragma once

#include <initializer_list>
#include <string>

#include "base/file.h"
#include "base/printable.h"

namespace ochre::hub {

// What the environment says about the hub, under the names that its Python client and llama.cpp use.
struct Settings {
  Path cache;
  std::string endpoint;  // with no final slash
  std::string token;
  std::string certificate_file, certificate_folder;  // empty: libcurl's own
  bool offline;
  long timeout_seconds;
  std::string accepted_type = "*/*";
  bool uses_bearer_challenges = false;  // a 401 may name a realm that issues a token, as in container registries
  // For messages: what to do about a 401 or a 403, and the variable that moves the cache.
  std::string access_cure = "check the name, and set HF_TOKEN if the model is private or gated";
  std::string cache_variable = "HF_HOME";
};

// `token`, unless it is empty, outranks the environment's.
Settings read_settings(const std::string& token);
// Without a cache or a token. The endpoint is the mirror, unless that is empty.
Settings read_network_settings(std::string_view mirror, const std::string& endpoint);
Path hub_cache();

// The first of these that is set and not empty.
std::string variable(std::initializer_list<const char*> names);
Path path_variable(std::initializer_list<const char*> names, const Path& fallback);
bool switched_on(const char* name);
std::string lower_case(std::string_view text);
std::string trimmed(std::string_view text);

}  // namespace ochre::hub
