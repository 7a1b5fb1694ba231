#pragma once

#include <cstdint>
#include <string_view>

namespace ochre::test {

// Weight `index` of a block, from a definition that shares no code with the formats. Throws if the format has none.
float defined_weight(std::string_view format, const uint8_t* block, int index);

}  // namespace ochre::test
