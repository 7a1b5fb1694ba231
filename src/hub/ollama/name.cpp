#include "hub/ollama/name.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "hub/settings.h"

namespace ochre::hub {
namespace {

constexpr std::string_view default_space = "library";

bool is_part(std::string_view part, std::string_view signs, size_t longest = 80) {
  const auto is_word = [](unsigned char c) { return (c < 0x80 && std::isalnum(c) != 0) || c == '_'; };
  return !part.empty() && part.size() <= longest && is_word(part[0]) &&
         std::ranges::all_of(part, [&](char c) { return is_word(c) || signs.find(c) != std::string_view::npos; });
}

}  // namespace

std::optional<OllamaName> OllamaName::read(std::string_view text) {
  for (const std::string_view prefix : {ollama_prefix, std::string_view("https://"), std::string_view("ollama.com/")}) {
    if (lower_case(text).starts_with(prefix)) text.remove_prefix(prefix.size());
  }
  OllamaName name{std::string(ollama_host), std::string(default_space), "", "latest"};
  if (const size_t last = text.find_last_of(":/"); last != std::string_view::npos && text[last] == ':') {
    name.tag = text.substr(last + 1);
    text = text.substr(0, last);
  }
  for (std::string* part : {&name.model, &name.space, &name.host}) {
    const size_t slash = part == &name.host ? std::string_view::npos : text.rfind('/');
    *part = text.substr(slash + 1);
    if (slash == std::string_view::npos) break;
    text = text.substr(0, slash);
  }
  const bool is_valid = is_part(name.host, "-.:", 255) && is_part(name.space, "-") && is_part(name.model, "-.") &&
                        is_part(name.tag, "-.");
  return is_valid ? std::optional(name) : std::nullopt;
}

OllamaName OllamaName::parse(std::string_view text) {
  if (auto name = read(trimmed(text))) return *name;
  throw Error("'{}' is not a model's name; write NAME[:TAG] for Ollama, or OWNER/NAME[:QUANT] for Hugging Face",
              printable(text));
}

std::string OllamaName::shortest() const {
  if (lower_case(host) != ollama_host) return std::format("{}/{}/{}:{}", host, space, model, tag);
  return std::format("{}{}:{}", lower_case(space) == default_space ? "" : space + '/', model, tag);
}

std::string OllamaName::text() const {
  const std::string name = shortest();
  return name.find('/') == std::string::npos ? name : std::string(ollama_prefix) + name;
}

bool OllamaName::operator==(const OllamaName& other) const {
  return lower_case(shortest()) == lower_case(other.shortest());
}

}  // namespace ochre::hub
