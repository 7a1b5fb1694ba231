#include "system/chips.h"

#include <format>

namespace ochre {
namespace {

struct Generic {
  std::string_view target;
  std::string_view chips;
};

// A name's prefix is no guide: gfx1170 and gfx1250 have other instruction sets, and gfx908 and gfx90a have no generic.
constexpr Generic generics[] = {
    {"gfx9-generic", " gfx900 gfx902 gfx904 gfx906 gfx909 gfx90c "},
    {"gfx9-4-generic", " gfx942 gfx950 "},
    {"gfx10-1-generic", " gfx1010 gfx1011 gfx1012 gfx1013 "},
    {"gfx10-3-generic", " gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036 "},
    {"gfx11-generic", " gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 "},
    {"gfx12-generic", " gfx1200 gfx1201 "},
};

bool is_among(std::string_view chip, std::string_view chips) {
  return chips.find(std::format(" {} ", chip)) != std::string_view::npos;
}

}  // namespace

std::string chip_name(uint64_t major, uint64_t minor, uint64_t stepping) {
  return std::format("gfx{}{:x}{:x}", major, minor, stepping);
}

std::string_view generic_target(std::string_view chip) {
  for (const Generic& generic : generics) {
    if (is_among(chip, generic.chips)) return generic.target;
  }
  return {};
}

bool is_integrated_chip(std::string_view chip) {
  return is_among(chip,
                  " gfx902 gfx909 gfx90c gfx1013 gfx1033 gfx1035 gfx1036 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 ");
}

}  // namespace ochre
