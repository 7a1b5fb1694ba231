#pragma once

#include <span>
#include <string_view>

namespace ochre::server {

struct Asset {
  std::string_view name;
  std::string_view type;
  std::span<const unsigned char> bytes;
};

// The files of the folder assets/. The build generates the definition.
std::span<const Asset> embedded_assets();

}  // namespace ochre::server
