#include "gguf/metadata.h"

#include "base/error.h"

namespace ochre::gguf {
namespace {

template <class T>
const T& get(const Metadata& metadata, std::string_view key, std::string_view kind) {
  const auto found = metadata.values.find(key);
  if (found == metadata.values.end()) {
    throw Error("{}: the key '{}' is missing; convert the model again", metadata.origin, key);
  }
  if (const T* value = std::get_if<T>(&found->second.data)) return *value;
  throw Error("{}: the key '{}' should hold {}; convert the model again", metadata.origin, key, kind);
}

}  // namespace

int64_t Metadata::integer(std::string_view key, std::optional<int64_t> fallback) const {
  return fallback && !has(key) ? *fallback : get<int64_t>(*this, key, "one integer");
}

double Metadata::real(std::string_view key, std::optional<double> fallback) const {
  const auto found = values.find(key);
  if (found == values.end() && fallback) return *fallback;
  if (found != values.end() && std::holds_alternative<int64_t>(found->second.data)) {
    return static_cast<double>(integer(key));
  }
  return get<double>(*this, key, "one number");
}

std::string Metadata::text(std::string_view key, std::optional<std::string_view> fallback) const {
  return fallback && !has(key) ? std::string(*fallback) : get<std::string>(*this, key, "a string");
}

std::span<const int64_t> Metadata::integers(std::string_view key) const {
  return get<std::vector<int64_t>>(*this, key, "an array of integers");
}

std::span<const double> Metadata::reals(std::string_view key) const {
  return get<std::vector<double>>(*this, key, "an array of floats");
}

std::span<const std::string> Metadata::texts(std::string_view key) const {
  return get<std::vector<std::string>>(*this, key, "an array of strings");
}

}  // namespace ochre::gguf
