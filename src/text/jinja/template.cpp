#include "text/jinja/template.h"

#include "text/jinja/evaluator.h"
#include "text/jinja/json.h"
#include "text/jinja/parser.h"

namespace ochre::jinja {

Template::Template(std::string_view source, std::string origin) : origin_(std::move(origin)) {
  int line = 1;
  try {
    body_ = std::make_shared<const Node>(parse(source, line));
  } catch (const Error& error) {
    throw Error("{}:{}: {}; correct the template, or use another", origin_, line, error.what());
  }
}

Rendering Template::render(const nlohmann::ordered_json& variables, const Marker& marker) const {
  return render(variables, marker, max_steps);
}

std::string Template::probe(const nlohmann::ordered_json& variables) const {
  return render(variables, {}, max_steps / 100).text;
}

Rendering Template::render(const nlohmann::ordered_json& variables, const Marker& marker, int64_t steps) const {
  const Lifetime lifetime;
  limit_steps(steps);
  int line = 0;
  Text text;
  try {
    text = evaluate(*body_, read_variables(variables, marker), line);
  } catch (const Refusal& refusal) {
    throw Refusal("{}:{}: the template refuses this conversation: {}", origin_, line, refusal.what());
  } catch (const Error& error) {
    if (line == 0) throw Error("{}: cannot take these variables: {}", origin_, error.what());
    throw Error("{}:{}: {}; check the conversation, or use another template", origin_, line, error.what());
  }

  Rendering rendering{.text = std::string(text.view())};
  for (size_t at = 0; at < text.size(); ++at) {
    if (!text.marked(at)) continue;
    if (at == 0 || !text.marked(at - 1)) rendering.marked.emplace_back(at, at);
    ++rendering.marked.back().second;
  }
  return rendering;
}

}  // namespace ochre::jinja
