#include "text/grammar/decimal.h"

#include <nlohmann/json.hpp>

#include <array>
#include <charconv>
#include <tuple>

#include "text/exact_json.h"

namespace ochre::gbnf {

Decimal Decimal::parse(std::string_view text) {
  const bool has_sign = text.starts_with('-');
  if (has_sign) text.remove_prefix(1);
  const size_t point = text.find('.');
  Decimal number;
  number.whole = text.substr(0, point);
  if (point != std::string_view::npos) number.fraction = text.substr(point + 1, text.find_last_not_of('0') - point);
  number.negative = has_sign && (number.whole != "0" || !number.fraction.empty());
  return number;
}

Decimal Decimal::from_json(const nlohmann::ordered_json& number) {
  if (!number.is_number_float()) return parse(dump_exact_json(number));
  std::array<char, 400> buffer{};
  char* const begin = buffer.data();
  return parse(
      {begin, std::to_chars(begin, begin + buffer.size(), number.get<double>(), std::chars_format::fixed).ptr});
}

std::string Decimal::to_string() const {
  return (negative ? "-" : "") + whole + (fraction.empty() ? "" : ".") + fraction;
}

std::strong_ordering Decimal::operator<=>(const Decimal& other) const {
  if (negative != other.negative) return other.negative <=> negative;
  const auto get_magnitude = [](const Decimal& number) {
    return std::tuple<size_t, std::string_view, std::string_view>(number.whole.size(), number.whole, number.fraction);
  };
  return negative ? get_magnitude(other) <=> get_magnitude(*this) : get_magnitude(*this) <=> get_magnitude(other);
}

}  // namespace ochre::gbnf
