// Renders templates for the comparison with Python's Jinja2. Each line of input is a JSON object with a "source" and
// "variables"; each line of output has the "text", or the "error" and whether the template "refused".

#include <nlohmann/json.hpp>

#include <iostream>
#include <string>

#include "text/exact_json.h"
#include "text/jinja/template.h"

namespace {

using Json = nlohmann::ordered_json;

Json answer(const Json& request) {
  try {
    const ochre::jinja::Template parsed(request.at("source").get<std::string>(), "template");
    // Marks must never change the text, so they are on.
    const auto marker = [](std::string_view variable, auto, auto) { return variable != "tools"; };
    return {{"text", parsed.render(request.at("variables"), marker).text}};
  } catch (const ochre::jinja::Refusal& refusal) {
    return {{"error", refusal.what()}, {"refused", true}};
  } catch (const ochre::Error& error) {
    return {{"error", error.what()}, {"refused", false}};
  }
}

}  // namespace

int main() try {
  for (std::string line; std::getline(std::cin, line);) std::cout << answer(ochre::parse_exact_json(line)) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
