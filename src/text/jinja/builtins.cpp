#include "text/jinja/builtins.h"

#include <algorithm>

#include "base/error.h"

namespace ochre::jinja {

const Value* Arguments::keyword(std::string_view name) const {
  spend(named.size());
  for (const auto& [given, value] : named) {
    if (given == name) return &value;
  }
  return nullptr;
}

void Arguments::bind(std::string_view function, std::span<const std::string_view> parameters) {
  function_ = function;
  parameters_ = parameters;
  if (!parameters.empty() && parameters.back() == "*") return;
  if (positional.size() > parameters.size())
    throw Error("'{}' takes at most {} arguments", function, parameters.size());
  const auto open = parameters.subspan(positional.size());
  for (const auto& [name, value] : named) {
    if (std::ranges::find(open, name) == open.end())
      throw Error("'{}' does not take the argument '{}'", function, name);
  }
}

const Value* Arguments::find(size_t parameter) const {
  return parameter < positional.size() ? &positional[parameter] : keyword(parameters_[parameter]);
}

const Value& Arguments::at(size_t parameter) const {
  const Value* value = find(parameter);
  if (!value) throw Error("'{}' needs the argument '{}'", function_, parameters_[parameter]);
  return *value;
}

Value Arguments::get(size_t parameter, Value fallback) const {
  if (const Value* value = find(parameter)) return *value;
  return fallback;
}

const Value* Arguments::optional(size_t parameter) const {
  const Value* value = find(parameter);
  return value && !value->is(Kind::none) ? value : nullptr;
}

const Text* Arguments::optional_text(size_t parameter) const {
  const Value* value = optional(parameter);
  return value ? &value->as_text() : nullptr;
}

bool Arguments::flag(size_t parameter) const {
  return get(parameter, {}).truthy();
}

int64_t Arguments::integer(size_t parameter, int64_t fallback) const {
  const Value* value = optional(parameter);
  return value ? value->as_integer() : fallback;
}

Value Builtin::call(const Value& self, Arguments arguments) const {
  const Level level;
  arguments.bind(name, parameters);
  return run(self, arguments);
}

Value Builtin::bound_to(Value self) const {
  const auto invoke = [this](const Value& receiver, const Arguments& arguments) { return call(receiver, arguments); };
  return Value::function(invoke, std::move(self));
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found == table.end() ? nullptr : &*found;
}

Value apply_filter(std::string_view name, const Value& subject, Arguments arguments) {
  const Builtin* filter = find_filter(name);
  if (!filter) throw Error("'{:.40}' is not a supported filter", name);
  return filter->call(subject, std::move(arguments));
}

bool apply_test(std::string_view name, const Value& subject, Arguments arguments) {
  const Builtin* test = find_test(name);
  if (!test) throw Error("'{:.40}' is not a supported test", name);
  return test->call(subject, std::move(arguments)).truthy();
}

std::vector<Value> pairs_of(const Value& dict) {
  if (!dict.is(Kind::dict)) throw Error("expected a dict, found {}", dict.describe());
  std::vector<Value> pairs = dict.elements();
  for (size_t i = 0; i < pairs.size(); ++i) pairs[i] = Value::object(Kind::tuple, {pairs[i], dict.items()[i]});
  return pairs;
}

void fill_dict(const Value& dict, const Arguments& arguments) {
  for (const Value& source : arguments.positional) {
    for (const Value& pair : source.is(Kind::dict) ? pairs_of(source) : source.elements()) {
      const std::vector<Value> parts = pair.elements();
      if (parts.size() != 2) throw Error("expected a key and a value, found {} items", parts.size());
      dict.put(parts[0], parts[1]);
    }
  }
  for (const auto& [name, value] : arguments.named) dict.put(Value::string(name), value);
}

}  // namespace ochre::jinja
