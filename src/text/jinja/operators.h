#pragma once

#include <string>
#include <vector>

#include "text/jinja/value.h"

// Python's operators, and Jinja's ways of looking inside a value.
namespace ochre::jinja {

enum class Operator {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  concatenate,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in
};

Value apply(Operator op, const Value& left, const Value& right);
Value negate(const Value& value);
bool equal(const Value& left, const Value& right);
int64_t truncate(double value);
// The positions of `keys` in ascending or descending order; equal keys keep theirs.
std::vector<size_t> sorted_order(const std::vector<Value>& keys, bool descending);

// `value.name` prefers a method to a key, and `value[key]` a key to a method. What is missing is undefined.
Value get_attribute(const Value& value, std::string_view name);
Value get_item(const Value& value, const Value& key);
Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace ochre::jinja
