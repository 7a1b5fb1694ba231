#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace ochre::hub {

// A value inside someone else's JSON document. Absent and null are the same, and any member of them is absent too.
// A value of the wrong kind, or an absent one with no fallback, is an Error that names the document and the key.
class Json {
 public:
  static Json parse(std::string_view text, std::string origin);
  static Json load(const Path& path);
  static Json load_if_present(const Path& path);

  explicit operator bool() const;
  Json operator[](std::string_view key) const;
  // The elements of an array or the members of an object.
  std::vector<Json> children() const;
  const std::string& key() const { return key_; }
  const std::string& origin() const;

  bool is_text() const;
  bool is_flag() const;
  bool is_array() const;
  bool is_object() const;
  std::string text(std::optional<std::string_view> fallback = {}) const;
  int64_t integer(std::optional<int64_t> fallback = {}) const;
  double real(std::optional<double> fallback = {}) const;
  bool flag(bool fallback) const;

  [[noreturn]] void reject(std::string_view expected) const;

 private:
  struct Document;
  Json(std::shared_ptr<const Document> document, const nlohmann::json* value, std::string key);

  std::shared_ptr<const Document> document_;
  const nlohmann::json* value_;
  std::string key_;
};

}  // namespace ochre::hub
