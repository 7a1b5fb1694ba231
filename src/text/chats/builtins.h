#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "gguf/metadata.h"

// Chat templates for the files that have none.
namespace ochre {

struct TemplateSource {
  std::string text;
  std::string origin;  // names it in errors
  bool is_builtin = false;
};

// What a model's publisher says of its chat format, outside the file.
struct TemplateHint {
  std::string family;                  // its name, which may be unknown to us
  std::optional<std::string> foreign;  // a template in another language; an empty one means that there is no chat
};

// The file's own template, or else the built-in one of its family. The markers in the foreign template tell the family,
// and without one those in the vocabulary do. Nothing if they are of no family that we know.
std::optional<TemplateSource> find_template(const gguf::Metadata& metadata, const TemplateHint& hint = {});

std::optional<TemplateSource> builtin_template(std::string_view name);
// Separated by commas.
std::string builtin_template_names();

}  // namespace ochre
