#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace ochre::jinja {

// If this throws, `line` says where.
Node parse(std::string_view source, int& line);

}  // namespace ochre::jinja
