#pragma once

#include <nlohmann/json_fwd.hpp>

#include "text/jinja/template.h"
#include "text/jinja/value.h"

namespace ochre::jinja {

// A dict of the variables in a JSON object.
Value read_variables(const nlohmann::ordered_json& variables, const Marker& marker);
// If any of the text is marked, so are all strings in the value.
Value parse_json(const Text& text);

}  // namespace ochre::jinja
