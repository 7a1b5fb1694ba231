#pragma once

#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/value.h"

namespace ochre::jinja {

class Arguments {
 public:
  std::vector<Value> positional;
  std::vector<std::pair<std::string_view, Value>> named;

  const Value* keyword(std::string_view name) const;

  // Checks the arguments against a builtin's parameters, which the getters below then number from 0.
  void bind(std::string_view function, std::span<const std::string_view> parameters);
  const Value* find(size_t parameter) const;
  const Value& at(size_t parameter) const;
  Value get(size_t parameter, Value fallback) const;
  // Null when the argument is left out or is none.
  const Value* optional(size_t parameter) const;
  const Text* optional_text(size_t parameter) const;
  bool flag(size_t parameter) const;
  int64_t integer(size_t parameter, int64_t fallback) const;

 private:
  std::string_view function_;
  std::span<const std::string_view> parameters_;
};

// A filter, test, method or global function. A last parameter "*" takes any further arguments.
struct Builtin {
  std::string_view name;
  std::vector<std::string_view> parameters;
  Value (*run)(const Value& self, const Arguments& arguments);

  Value call(const Value& self, Arguments arguments) const;
  // A function value. Builtins are static, so it may point to this one.
  Value bound_to(Value self) const;
};

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);

// Null for an unknown name.
const Builtin* find_filter(std::string_view name);
const Builtin* find_sequence_filter(std::string_view name);
const Builtin* find_test(std::string_view name);
// These throw for an unknown name.
Value apply_filter(std::string_view name, const Value& subject, Arguments arguments);
bool apply_test(std::string_view name, const Value& subject, Arguments arguments);
// Undefined for an unknown name.
Value find_method(const Value& self, std::string_view name);
Value find_global(std::string_view name);

// A dict's keys and values, as tuples.
std::vector<Value> pairs_of(const Value& dict);
// Puts what Python's `dict(...)` would hold into `dict`.
void fill_dict(const Value& dict, const Arguments& arguments);

}  // namespace ochre::jinja
