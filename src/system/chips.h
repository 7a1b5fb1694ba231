#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ochre {

// 9, 0 and 10 make "gfx90a".
std::string chip_name(uint64_t major, uint64_t minor, uint64_t stepping);
// The target whose code runs on the chip and on its whole family. Empty if there is none.
std::string_view generic_target(std::string_view chip);
bool is_integrated_chip(std::string_view chip);

}  // namespace ochre
