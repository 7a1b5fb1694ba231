#include "server/routes/field.h"

#include <algorithm>
#include <cmath>
#include <format>

namespace ochre::server {
namespace {

std::string describe(const Json& value) {
  constexpr size_t longest_quote = 40;
  if (value.is_null()) return "nothing";
  if (value.is_array()) return value.empty() ? "an empty list" : "a list";
  if (value.is_object()) return "an object";
  if (value.is_string() && value.get_ref<const std::string&>().size() > longest_quote) return "a string";
  return to_text(value);
}

}  // namespace

Field Field::absent(std::string name) {
  static const Json null;
  return Field(null, std::move(name));
}

Field Field::operator[](std::string_view key) const {
  std::string name = name_.empty() ? std::string(key) : std::format("{}.{}", name_, key);
  if (!*this) return absent(std::move(name));
  const auto found = object().find(key);
  return found == value_->end() ? absent(std::move(name)) : Field(*found, std::move(name));
}

Field Field::any_of(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (Field member = (*this)[key]) return member;
  }
  return (*this)[*keys.begin()];
}

std::vector<Field> Field::items(size_t most) const {
  if (*this && !value_->is_array()) expected("a list");
  if (value_->size() > most) refuse(std::format("has {} entries, and the limit is {}", value_->size(), most));
  std::vector<Field> fields;
  fields.reserve(value_->size());
  for (size_t index = 0; index < value_->size(); ++index) fields.push_back(item(index));
  return fields;
}

Field Field::item(size_t index) const {
  return Field(value_->at(index), std::format("{}[{}]", name_, index));
}

bool Field::blank() const {
  if (value_->is_boolean()) return !flag(false);
  return value_->is_string() ? text().empty() : value_->empty();
}

bool Field::flag(bool fallback) const {
  if (!*this) return fallback;
  if (!value_->is_boolean()) expected("true or false");
  return value_->get<bool>();
}

const std::string& Field::text() const {
  if (!value_->is_string()) expected("a string");
  return value_->get_ref<const std::string&>();
}

std::string_view Field::text(std::string_view fallback) const {
  return *this ? text() : fallback;
}

std::string_view Field::word(std::initializer_list<std::string_view> words, std::string_view fallback) const {
  if (!*this && !fallback.empty()) return fallback;
  if (value_->is_string() && std::ranges::count(words, text()) > 0) return text();
  std::string list;
  for (const std::string_view& each : words) {
    list += std::format("{}\"{}\"", list.empty() ? "" : &each + 1 == words.end() ? " or " : ", ", each);
  }
  expected(list);
}

const Json& Field::object() const {
  if (!value_->is_object()) expected("an object");
  return *value_;
}

double Field::real(double least, double most) const {
  const double number = value_->is_number() ? value_->get<double>() : std::nan("");
  if (!(number >= least && number <= most)) expected(std::format("a number from {} to {}", least, most));
  return number;
}

int Field::integer(int least, int most) const {
  const double number = value_->is_number() ? value_->get<double>() : std::nan("");
  if (number != std::floor(number) || number < least || number > most) {
    expected(std::format("a whole number from {} to {}", least, most));
  }
  return static_cast<int>(number);
}

void Field::read(float& into, double least, double most) const {
  if (*this) into = static_cast<float>(real(least, most));
}

void Field::read(int& into, int least, int most) const {
  if (*this) into = integer(least, most);
}

void Field::refuse(std::string_view reason) const {
  throw Refusal(400, name_, reason);
}

void Field::expected(std::string_view what) const {
  refuse(std::format("expected {}, found {}", what, describe(*value_)));
}

}  // namespace ochre::server
