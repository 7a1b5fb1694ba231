#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/file.h"

struct evp_md_ctx_st;

namespace ochre::hub {

class Checksum {
 public:
  enum Kind : uint8_t { sha1, sha256 };

  explicit Checksum(Kind kind);

  void add(std::string_view bytes);
  void add_file(const Path& path);
  // In hexadecimal.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// In hexadecimal: a short name for any text.
std::string sha1_of(std::string_view text);

}  // namespace ochre::hub
