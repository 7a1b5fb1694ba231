#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ochre::hub {

inline constexpr std::string_view ollama_prefix = "ollama://";
inline constexpr std::string_view ollama_host = "registry.ollama.ai";

// [HOST/][NAMESPACE/]MODEL[:TAG], by Ollama's rules. Each part starts with a letter, a digit or `_`, and holds only
// those, `-`, `.` and a host's `:`. So a part can name a folder, stand in a URL and be printed.
struct OllamaName {
  std::string host, space, model, tag;

  // Also takes the prefix ollama://, and the address of the model's page.
  static std::optional<OllamaName> read(std::string_view text);
  // The same, or an Error.
  static OllamaName parse(std::string_view text);

  // As Ollama lists it: less the default host and namespace.
  std::string shortest() const;
  // As ochre's commands take it: with the prefix, if it could pass for a repository of Hugging Face.
  std::string text() const;
  // In any letter case.
  bool operator==(const OllamaName& other) const;
};

}  // namespace ochre::hub
