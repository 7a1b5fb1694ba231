#include "server/body.h"

#include "text/exact_json.h"

namespace ochre::server {

Json parse_body(std::string_view text) {
  if (text.empty()) return Json::object();
  Json body;
  try {
    body = parse_exact_json(text, {deepest_nesting, most_members, most_values, most_allocations});
  } catch (const JsonError& error) {
    throw Refusal(400, error.field, std::format("the body {}", error.what()));
  }
  if (!body.is_object()) throw Refusal(400, "", "the body must be a JSON object");
  return body;
}

}  // namespace ochre::server
