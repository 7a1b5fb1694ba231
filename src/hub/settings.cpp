#include "hub/settings.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "base/error.h"
#include "base/program.h"

namespace ochre::hub {
namespace {

std::string certificate_file() {
  const std::string chosen = variable({"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"});
  return chosen.empty() ? system_certificates() : chosen;
}

std::string stored_token(const Path& home) {
  if (switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return {};
  const std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  const Path file = path_variable({"HF_TOKEN_PATH"}, home / "token");
  std::error_code ignored;
  return token.empty() && std::filesystem::is_regular_file(file, ignored) ? read_text(file) : token;
}

Path hub_home() {
  const Path caches = path_variable({"XDG_CACHE_HOME"}, home_folder() / ".cache");
  return path_variable({"HF_HOME"}, caches / "huggingface");
}

}  // namespace

Path hub_cache() {
  return std::filesystem::absolute(
      path_variable({"LLAMA_CACHE", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hub_home() / "hub"));
}

Settings read_network_settings(std::string_view mirror, const std::string& endpoint) {
  const long timeout = std::strtol(variable({"HF_HUB_DOWNLOAD_TIMEOUT"}).c_str(), nullptr, 10);
  Settings settings{
      .endpoint = trimmed(mirror),
      .certificate_file = certificate_file(),
      .certificate_folder = variable({"SSL_CERT_DIR"}),
      .offline = switched_on("HF_HUB_OFFLINE"),
      .timeout_seconds = timeout > 0 ? std::min(timeout, 3600L) : 10,
  };
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  if (settings.endpoint.empty()) settings.endpoint = endpoint;
  return settings;
}

Settings read_settings(const std::string& token) {
  Settings settings = read_network_settings(variable({"MODEL_ENDPOINT", "HF_ENDPOINT"}), "https://huggingface.co");
  settings.cache = hub_cache();
  settings.token = trimmed(token.empty() ? stored_token(hub_home()) : token);
  if (printable(settings.token) != settings.token) {
    throw Error("the Hugging Face token holds a control character; set HF_TOKEN to the token alone");
  }
  return settings;
}

std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return {};
}

Path path_variable(std::initializer_list<const char*> names, const Path& fallback) {
  const std::string value = variable(names);
  if (value.starts_with("~/")) return home_folder() / value.substr(2);
  return value.empty() ? fallback : Path(value);
}

bool switched_on(const char* name) {
  const std::string value = lower_case(variable({name}));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

std::string trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(blanks) + 1));
}

}  // namespace ochre::hub
