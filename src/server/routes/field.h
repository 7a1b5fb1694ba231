#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "server/exchange.h"

namespace ochre::server {

// A value inside a request's body, which must outlive it. Absent and null are the same, and any member of them is
// absent too. A value of the wrong kind, or an absent one with no fallback, is a Refusal that names the field.
class Field {
 public:
  explicit Field(const Json& value, std::string name = {}) : value_(&value), name_(std::move(name)) {}
  static Field absent(std::string name = {});

  explicit operator bool() const { return !value_->is_null(); }
  const Json& json() const { return *value_; }
  const std::string& name() const { return name_; }

  Field operator[](std::string_view key) const;
  // The first of these members that is present, or else the first.
  Field any_of(std::initializer_list<std::string_view> keys) const;
  // The elements of a list; none if it is absent.
  std::vector<Field> items(size_t most = std::numeric_limits<size_t>::max()) const;
  Field item(size_t index) const;

  // Absent, false, or an empty string, list or object.
  bool blank() const;
  bool flag(bool fallback) const;
  const std::string& text() const;
  std::string_view text(std::string_view fallback) const;
  // One of the words. With no fallback it must be present.
  std::string_view word(std::initializer_list<std::string_view> words, std::string_view fallback = {}) const;
  const Json& object() const;
  double real(double least, double most) const;
  int integer(int least, int most = std::numeric_limits<int>::max()) const;

  // These leave `into` as it is if the field is absent.
  void read(float& into, double least, double most) const;
  void read(int& into, int least, int most = std::numeric_limits<int>::max()) const;

  [[noreturn]] void refuse(std::string_view reason) const;
  [[noreturn]] void expected(std::string_view what) const;

 private:
  const Json* value_;
  std::string name_;
};

// Runs `work`, and lays an Error from it at the field's door.
template <class Work>
auto blaming(const std::string& field, Work work) {
  try {
    return work();
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    throw Refusal(400, field, error.what());
  }
}

}  // namespace ochre::server
