#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <numeric>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/print.h"
#include "text/jinja/unicode.h"

namespace ochre::jinja {
namespace {

[[noreturn]] void overflow() {
  throw Error("a number does not fit in 64 bits");
}

Value real_arithmetic(Operator op, double a, double b) {
  if (op == Operator::add) return Value::real(a + b);
  if (op == Operator::subtract) return Value::real(a - b);
  if (op == Operator::multiply) return Value::real(a * b);
  if (op == Operator::power ? a == 0 && b < 0 : b == 0) throw Error("division by zero");
  if (op == Operator::power) return Value::real(std::pow(a, b));
  if (op == Operator::divide) return Value::real(a / b);
  // The remainder takes the divisor's sign.
  double remainder = std::fmod(a, b), quotient = std::round((a - remainder) / b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) {
    remainder += b;
    quotient -= 1;
  }
  if (op == Operator::modulo) return Value::real(std::copysign(remainder, b));
  return Value::real(quotient == 0 ? std::copysign(0.0, a / b) : quotient);
}

int64_t whole_arithmetic(Operator op, int64_t a, int64_t b) {
  int64_t result = 1;
  if (op == Operator::add) {
    if (__builtin_add_overflow(a, b, &result)) overflow();
  } else if (op == Operator::subtract) {
    if (__builtin_sub_overflow(a, b, &result)) overflow();
  } else if (op == Operator::multiply) {
    if (__builtin_mul_overflow(a, b, &result)) overflow();
  } else if (op == Operator::power) {
    for (; b > 0; b /= 2) {
      spend(1);
      if (b % 2 != 0) result = whole_arithmetic(Operator::multiply, result, a);
      if (b > 1) a = whole_arithmetic(Operator::multiply, a, a);
    }
  } else {
    if (b == 0) throw Error("division by zero");
    if (b == -1) return op == Operator::modulo ? 0 : whole_arithmetic(Operator::subtract, 0, a);
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    result = op == Operator::modulo ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
  }
  return result;
}

bool can_join(const Value& value) {
  return value.is(Kind::string) || value.is(Kind::list) || value.is(Kind::tuple);
}

Value concatenate(const Value& left, const Value& right, bool markup = false) {
  Text text;
  print(markup ? escape_html(left) : left, text);
  print(markup ? escape_html(right) : right, text);
  return {std::move(text), markup};
}

Value repeat(const Value& value, int64_t times) {
  if (!value.truthy()) return value.is(Kind::string) ? value : Value::object(value.kind());
  if (value.is(Kind::string)) {
    Text text;
    for (int64_t i = 0; i < times; ++i) text.append(value.as_text());
    return text;
  }
  Value result = Value::object(value.kind());
  for (int64_t i = 0; i < times; ++i) {
    for (Value& item : value.elements()) result.push(std::move(item));
  }
  return result;
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  if (left.is_number() && right.is_number()) {
    const bool whole = !left.is(Kind::real) && !right.is(Kind::real) && op != Operator::divide &&
                       (op != Operator::power || right.as_integer() >= 0);
    return whole ? Value::integer(whole_arithmetic(op, left.as_integer(), right.as_integer()))
                 : real_arithmetic(op, left.as_real(), right.as_real());
  }
  if (op == Operator::add && can_join(left) && left.kind() == right.kind()) {
    if (left.is(Kind::string)) return concatenate(left, right, left.is_markup() || right.is_markup());
    std::vector<Value> items = left.items();
    items.insert(items.end(), right.items().begin(), right.items().end());
    return Value::object(left.kind(), std::move(items));
  }
  if (op == Operator::multiply && can_join(left) && right.is_whole()) return repeat(left, right.as_integer());
  if (op == Operator::multiply && can_join(right) && left.is_whole()) return repeat(right, left.as_integer());
  if (op == Operator::modulo && left.is(Kind::string)) return format_percent(left.as_text(), right);
  static constexpr const char* symbols[] = {"+", "-", "*", "/", "//", "%", "**"};
  throw Error("cannot apply '{}' to {} and {}", symbols[static_cast<int>(op)], left.describe(), right.describe());
}

std::partial_ordering compare(const Value& left, const Value& right) {
  const Level level;
  if (left.is_whole() && right.is_whole()) return left.as_integer() <=> right.as_integer();
  if (left.is(Kind::big_integer) && right.is(Kind::big_integer) && left.as_real() == right.as_real()) {
    const auto get_magnitude = [](std::string_view digits) { return std::pair(digits.size(), digits); };
    const auto first = get_magnitude(left.as_big_integer()), second = get_magnitude(right.as_big_integer());
    return left.as_real() < 0 ? second <=> first : first <=> second;
  }
  if (left.is(Kind::big_integer) && right.is_whole()) return left.as_real() <=> 0.0;
  if (left.is_whole() && right.is(Kind::big_integer)) return 0.0 <=> right.as_real();
  if (left.is_number() && right.is_number()) return left.as_real() <=> right.as_real();
  if (!can_join(left) || left.kind() != right.kind()) {
    throw Error("cannot compare {} with {}", left.describe(), right.describe());
  }
  if (left.is(Kind::string)) {
    spend_on_copy(std::min(left.as_text().size(), right.as_text().size()));
    return left.as_text().view() <=> right.as_text().view();
  }
  const auto [a, b] = std::ranges::mismatch(left.items(), right.items(), equal);
  return a == left.items().end() || b == right.items().end() ? left.length() <=> right.length() : compare(*a, *b);
}

bool contains(const Value& container, const Value& item) {
  if (container.is(Kind::undefined)) return false;
  if (container.is(Kind::string)) return find(container.as_text().view(), item.as_text().view()) != nowhere;
  if (container.is(Kind::dict)) return container.find(item) != nullptr;
  if (!container.is_collection()) throw Error("cannot search in {}", container.describe());
  return std::ranges::any_of(container.items(), [&](const Value& element) { return equal(element, item); });
}

Value loop_attribute(const Value& loop, std::string_view name) {
  const std::vector<Value>& items = loop.items();
  const int64_t at = loop.as_object().position, length = std::ssize(items);
  if (name == "index0" || name == "index") return Value::integer(at + (name == "index"));
  if (name == "revindex0" || name == "revindex") return Value::integer(length - at - (name == "revindex0"));
  if (name == "depth0" || name == "depth") return Value::integer(name == "depth");
  if (name == "first") return Value::boolean(at == 0);
  if (name == "last") return Value::boolean(at == length - 1);
  if (name == "length") return Value::integer(length);
  if (name == "previtem") return at > 0 ? items[at - 1] : Value();
  if (name == "nextitem") return at + 1 < length ? items[at + 1] : Value();
  return find_method(loop, name);
}

// `count` characters of a string, from the `first`, `step` apart.
Text pick_characters(const Value& string, int64_t first, int64_t count, int64_t step) {
  const Text& text = string.as_text();
  std::vector<uint32_t> starts;
  if (!string.is_ascii()) {
    spend_on_scan(2 * text.size());
    for (size_t at = 0; at < text.size(); at += first_character(text.view().substr(at)).bytes) starts.push_back(at);
    starts.push_back(text.size());
  }
  const auto start = [&](int64_t index) -> size_t { return starts.empty() ? index : starts[index]; };
  if (step == 1) return text.part(start(first), start(first + count));
  Text result;
  for (int64_t i = 0; i < count; ++i) result.append(text, start(first + i * step), start(first + i * step + 1));
  return result;
}

}  // namespace

Value apply(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::concatenate:
      return concatenate(left, right);
    case Operator::equal:
    case Operator::not_equal:
      return Value::boolean(equal(left, right) == (op == Operator::equal));
    case Operator::less:
      return Value::boolean(std::is_lt(compare(left, right)));
    case Operator::less_equal:
      return Value::boolean(std::is_lteq(compare(left, right)));
    case Operator::greater:
      return Value::boolean(std::is_gt(compare(left, right)));
    case Operator::greater_equal:
      return Value::boolean(std::is_gteq(compare(left, right)));
    case Operator::in:
    case Operator::not_in:
      return Value::boolean(contains(right, left) == (op == Operator::in));
    default:
      return arithmetic(op, left, right);
  }
}

Value negate(const Value& value) {
  if (value.is(Kind::big_integer)) {
    const std::string digits(value.as_big_integer());
    return Value::big_integer(digits.starts_with('-') ? digits.substr(1) : '-' + digits);
  }
  return value.is_whole() ? arithmetic(Operator::subtract, Value::integer(0), value) : Value::real(-value.as_real());
}

bool equal(const Value& left, const Value& right) {
  const Level level;
  if (left.is_number() && right.is_number()) return std::is_eq(compare(left, right));
  if (left.kind() != right.kind()) return false;
  if (left.is(Kind::undefined) || left.same_object(right)) return true;
  if (left.is(Kind::string)) return left.as_text().size() == right.as_text().size() && std::is_eq(compare(left, right));
  if (!left.is_collection() || left.length() != right.length()) return false;
  if (!left.is(Kind::dict)) return std::ranges::equal(left.items(), right.items(), equal);
  for (size_t i = 0; i < left.length(); ++i) {
    const Value* other = right.find(left.as_object().keys[i]);
    if (!other || !equal(left.items()[i], *other)) return false;
  }
  return true;
}

int64_t truncate(double value) {
  if (!(std::abs(value) < 0x1p63)) overflow();
  return static_cast<int64_t>(value);
}

std::vector<size_t> sorted_order(const std::vector<Value>& keys, bool descending) {
  std::vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::ranges::stable_sort(order, [&](size_t a, size_t b) {
    const std::partial_ordering result = descending ? compare(keys[b], keys[a]) : compare(keys[a], keys[b]);
    if (result == std::partial_ordering::unordered) throw Error("cannot sort what is not a number");
    return std::is_lt(result);
  });
  return order;
}

Value get_attribute(const Value& value, std::string_view name) {
  if (value.is(Kind::undefined)) throw Error("cannot read '{:.40}' of {}", name, value.describe());
  if (value.is(Kind::loop)) return loop_attribute(value, name);
  Value method = find_method(value, name);
  if (!method.is(Kind::undefined)) return method;
  const Value* found = value.is(Kind::dict) || value.is(Kind::name_space) ? value.find(name) : nullptr;
  return found ? *found : Value();
}

Value get_item(const Value& value, const Value& key) {
  if (value.is(Kind::dict) && (key.kind() < Kind::list || key.is(Kind::tuple))) {
    if (const Value* found = value.find(key)) return *found;
  }
  if (key.is(Kind::string)) {
    spend_on_scan(key.as_text().size());
    return get_attribute(value, key.as_text().view());
  }
  if (value.is(Kind::undefined)) throw Error("cannot read an item of {}", value.describe());
  if (!key.is_whole() || !(value.is_indexed() || value.is(Kind::string))) return {};
  const auto length = static_cast<int64_t>(value.length());
  const int64_t index = key.as_integer() + (key.as_integer() < 0 ? length : 0);
  if (index < 0 || index >= length) return {};
  return value.is_indexed() ? value.items()[index] : pick_characters(value, index, 1, 1);
}

Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (!value.is_indexed() && !value.is(Kind::string)) throw Error("cannot slice {}", value.describe());
  const auto length = static_cast<int64_t>(value.length());
  const int64_t stride = step.is(Kind::none) ? 1 : std::clamp(step.as_integer(), -length - 1, length + 1);
  if (stride == 0) throw Error("the step of a slice cannot be zero");
  const int64_t lowest = stride < 0 ? -1 : 0, highest = lowest + length;
  const auto bound = [&](const Value& given, int64_t fallback) {
    if (given.is(Kind::none)) return fallback;
    return std::clamp(given.as_integer() + (given.as_integer() < 0 ? length : 0), lowest, highest);
  };
  const int64_t first = bound(start, stride < 0 ? highest : lowest), end = bound(stop, stride < 0 ? lowest : highest);
  const int64_t count = std::max<int64_t>(0, (end - first + stride + (stride < 0 ? 1 : -1)) / stride);
  if (value.is(Kind::string)) return pick_characters(value, first, count, stride);
  std::vector<Value> items(count);
  for (int64_t i = 0; i < count; ++i) items[i] = value.items()[first + i * stride];
  return Value::object(value.kind(), std::move(items));
}

}  // namespace ochre::jinja
