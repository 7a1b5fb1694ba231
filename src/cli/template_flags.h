#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>

#include "cli/flags.h"
#include "gguf/metadata.h"
#include "text/chats/builtins.h"

namespace ochre::cli {

struct TemplateSettings {
  std::optional<TemplateSource> given;
  std::string path;
  nlohmann::ordered_json variables = nlohmann::ordered_json::object();

  // The one that the flags give, else the model's own, else the built-in one of its family, with a note.
  std::optional<TemplateSource> choose(const gguf::Metadata& metadata, const TemplateHint& hint) const;
};

// The flags that choose a template, and those that set its variables.
void add_template_flags(Flags& flags, TemplateSettings& settings);

}  // namespace ochre::cli
