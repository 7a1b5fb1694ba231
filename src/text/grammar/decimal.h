#pragma once

#include <nlohmann/json_fwd.hpp>

#include <compare>
#include <string>
#include <string_view>

namespace ochre::gbnf {

// An exact decimal number of any size. Equal numbers have equal fields.
struct Decimal {
  // `text` is a JSON number without an exponent.
  static Decimal parse(std::string_view text);
  // `number` is finite, and may be a big integer. A double stands for its shortest decimal form.
  static Decimal from_json(const nlohmann::ordered_json& number);

  std::string to_string() const;
  bool operator==(const Decimal&) const = default;
  std::strong_ordering operator<=>(const Decimal& other) const;

  bool negative = false;
  std::string whole, fraction;  // digits; `fraction` has no trailing zeros
};

}  // namespace ochre::gbnf
