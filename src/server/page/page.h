#pragma once

#include <optional>
#include <string_view>

#include "server/exchange.h"

namespace ochre::server {

// The chat page, for "/" and "/index.html", or one of its files, for "/page/<name>". They hold nothing secret.
std::optional<Response> page_file(std::string_view path);

}  // namespace ochre::server
