#pragma once

#include "text/jinja/syntax.h"

namespace ochre::jinja {

// Runs a template's body with a dict of variables. If this throws, `line` says where.
Text evaluate(const Node& body, const Value& variables, int& line);

}  // namespace ochre::jinja
