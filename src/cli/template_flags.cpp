#include "cli/template_flags.h"

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "text/exact_json.h"

namespace ochre::cli {
namespace {

using Json = nlohmann::ordered_json;

void merge_variables(const std::string& text, Json& variables) {
  const Json parsed = parse_exact_json(text, {.max_depth = 64});
  if (!parsed.is_object()) throw Error(R"(expected a JSON object, such as '{{"enable_thinking": false}}')");
  variables.update(parsed);
}

TemplateSource to_template(const std::string& text) {
  if (text.find("{{") != std::string::npos || text.find("{%") != std::string::npos) return {text, "--chat-template"};
  if (auto builtin = builtin_template(text)) return *builtin;
  throw Error("expected a Jinja template, or one of: {}", builtin_template_names());
}

}  // namespace

std::optional<TemplateSource> TemplateSettings::choose(const gguf::Metadata& metadata, const TemplateHint& hint) const {
  if (given) return given;
  if (!path.empty()) return TemplateSource{read_text(path), path};
  std::optional<TemplateSource> found = find_template(metadata, hint);
  if (found && found->is_builtin) log("{}: has no Jinja template, so it gets the {}", metadata.origin, found->origin);
  return found;
}

void add_template_flags(Flags& flags, TemplateSettings& settings) {
  Json& variables = settings.variables;
  flags.add(
      "--chat-template NAME", "A built-in template, or one in Jinja, in place of the model's",
      [&](const std::string& text) { settings.given = to_template(text); }, "CHAT_TEMPLATE");
  flags.add_text("--chat-template-file FILE", "A file with a Jinja template", settings.path, "CHAT_TEMPLATE_FILE");
  flags.exclude("--chat-template", "--chat-template-file");
  flags.add(
      "--chat-template-kwargs JSON", "Further variables for the template",
      [&](const std::string& text) { merge_variables(text, variables); }, "CHAT_TEMPLATE_KWARGS");
  const auto set_mode = [&](const std::string& text) {
    if (!is_one_of(text, "auto -1")) variables["enable_thinking"] = to_switch(text);
  };
  flags.add("-rea --reasoning MODE", "on or off sets the template's enable_thinking (auto)", set_mode, "REASONING");
  const auto set_effort = [&](const std::string& text) {
    variables.erase("reasoning_effort");
    if (text != "default") variables["reasoning_effort"] = text;
  };
  flags.add("--reasoning-effort LEVEL", "none, minimal, low, medium, high, xhigh or max (default: the template's)",
            set_effort, "REASONING_EFFORT");
  const auto set_budget = [&](const std::string& text) {
    const int budget = to_integer(text, -1);
    if (budget > 0) throw Error("not supported: ochre does not cut reasoning short; use -1 or 0");
    if (budget == 0) variables["enable_thinking"] = false;
  };
  flags.add("--reasoning-budget N", "0 is --reasoning off (-1: no limit)", set_budget, "THINK_BUDGET");
}

}  // namespace ochre::cli
