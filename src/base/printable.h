#pragma once

#include <string>
#include <string_view>

namespace ochre {

// Spells out control characters other than those in `kept`, so that text from a file or a server cannot command the
// terminal.
std::string printable(std::string_view text, std::string_view kept = {});

}  // namespace ochre
