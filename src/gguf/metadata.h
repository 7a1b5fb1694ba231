#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace ochre::gguf {

enum class ValueType : uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

// Numbers are held widened. `type` is what the file stores: for an array, the type of its elements.
struct Value {
  ValueType type;
  std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>, std::vector<std::string>> data;

  static Value u32(uint32_t value) { return {ValueType::u32, int64_t{value}}; }
  static Value f32(float value) { return {ValueType::f32, double{value}}; }
  static Value boolean(bool value) { return {ValueType::boolean, int64_t{value}}; }
  static Value text(std::string value) { return {ValueType::string, std::move(value)}; }
  static Value i32s(std::vector<int64_t> values) { return {ValueType::i32, std::move(values)}; }
  static Value f32s(std::vector<double> values) { return {ValueType::f32, std::move(values)}; }
  static Value texts(std::vector<std::string> values) { return {ValueType::string, std::move(values)}; }

  bool operator==(const Value&) const = default;
};

// Getters take any width of the right kind, since publishers differ. A value of another kind, or a missing key with no
// fallback, is an Error that names `origin` and the key.
struct Metadata {
  std::string origin;
  std::map<std::string, Value, std::less<>> values;

  bool has(std::string_view key) const { return values.contains(key); }
  int64_t integer(std::string_view key, std::optional<int64_t> fallback = {}) const;
  double real(std::string_view key, std::optional<double> fallback = {}) const;
  bool flag(std::string_view key, bool fallback) const { return integer(key, int64_t{fallback}) != 0; }
  std::string text(std::string_view key, std::optional<std::string_view> fallback = {}) const;
  std::span<const int64_t> integers(std::string_view key) const;
  std::span<const double> reals(std::string_view key) const;
  std::span<const std::string> texts(std::string_view key) const;
};

}  // namespace ochre::gguf
