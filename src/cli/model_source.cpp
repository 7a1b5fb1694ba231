// The part of model_flags.h that reaches the network. It lies apart so that the shared library links none of it.
#include "base/error.h"
#include "cli/model_flags.h"
#include "hub/ollama/name.h"
#include "hub/settings.h"

namespace ochre::cli {
namespace {

constexpr std::string_view file_prefix = "file://";

}  // namespace

void ModelSource::name_remote(const std::string& text) {
  if (!hub::names_repository(text)) {
    path = std::string(hub::ollama_prefix) + hub::OllamaName::parse(text).shortest();
    return;
  }
  // llama-run's hf://OWNER/NAME/FILE.gguf
  const size_t start = text.find("://") == std::string::npos ? std::string::npos : text.find("://") + 3;
  const size_t file = text.find('/', text.find('/', start) + 1);
  const bool has_file = (text.starts_with("hf://") || text.starts_with("huggingface://")) &&
                        file != std::string::npos && hub::lower_case(text).ends_with(".gguf");
  hub.repository = has_file ? text.substr(0, file) : text;
  if (has_file) hub.file = text.substr(file + 1);
}

bool ModelSource::is_ollama() const {
  return hub.repository.empty() && hub::lower_case(path).starts_with(hub::ollama_prefix);
}

hub::Located ModelSource::locate(hub::Asking asking) const {
  if (!is_named()) throw Error("no model is named; give -m FILE or -hf OWNER/NAME");
  if (is_ollama()) return hub::pull_ollama(path, hub.offline ? hub::Asking::never : asking);
  return {hub.repository.empty() ? Path(path) : hub::pull(hub)};
}

bool names_file(const std::string& text) {
  if (text.find("://") != std::string::npos) return text.starts_with(file_prefix);
  std::error_code unreadable;
  return std::filesystem::is_regular_file(text, unreadable) || hub::lower_case(text).ends_with(".gguf") ||
         text.find_first_of("./~") == 0 || text.find('\\') != std::string::npos || Path(text).has_root_path();
}

void add_hub_flags(Flags& flags, hub::PullRequest& request) {
  flags.add_text("-hff --hf-file FILE", "One GGUF of the repository, in place of :QUANT", request.file, "HF_FILE");
  flags.add_text("-hft --hf-token TOKEN", "Access token (HF_TOKEN, then the token file)", request.token);
  flags.add_switch("--offline", "Use the cache, never the network", request.offline, "OFFLINE");
}

void add_source_flags(Flags& flags, ModelSource& source) {
  flags.section("Model");
  flags.add_text("-m --model FILE", "A GGUF file, any part of a split one, or ollama://NAME", source.path, "MODEL");
  flags.add_text("-hf -hfr --hf-repo REPO[:QUANT]", "A Hugging Face repository", source.hub.repository, "HF_REPO");
  add_hub_flags(flags, source.hub);
  flags.exclude("-m", "-hf");
  flags.exclude("-m", "-hff");
}

void add_source_operand(Flags& flags, ModelSource& source) {
  flags.add("--source MODEL", "A file, NAME[:TAG] from Ollama, or OWNER/NAME[:QUANT]; also as the first word",
            [&](const std::string& text) {
              if (!names_file(text)) return source.name_remote(text);
              source.path = text.substr(text.starts_with(file_prefix) ? file_prefix.size() : 0);
            });
  flags.exclude("--source", "-m");
  flags.exclude("--source", "-hf");
}

}  // namespace ochre::cli
