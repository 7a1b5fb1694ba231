#pragma once

// OpenSSL has these too, but the C library must not load it into its host.
#include <span>
#include <string>
#include <string_view>

namespace ochre::server {

// Whether `text` holds only padding and characters of the standard alphabet.
bool is_base64(std::string_view text);
std::string encode_base64(std::span<const std::byte> bytes);
// Skips padding and any other character outside the standard alphabet.
std::string decode_base64(std::string_view text);

}  // namespace ochre::server
