#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

namespace ochre::jinja {
namespace {

// Follows a path such as "function.arguments.0". No path gives the item itself.
Value follow(Value item, const Value* path) {
  if (!path) return item;
  if (!path->is(Kind::string)) return get_item(item, *path);
  const Text dot(".");
  for (const Text& part : split(path->as_text(), &dot, -1, Side::left)) {
    const std::string name(part.view());
    int64_t index = 0;
    const bool digits = !name.empty() && name.find_first_not_of("0123456789") == nowhere;
    std::from_chars(name.data(), name.data() + name.size(), index);
    item = get_item(item, digits ? Value::integer(index) : part);
  }
  return item;
}

std::vector<Value> sort_keys(const std::vector<Value>& items, const Value* path, bool case_sensitive) {
  std::vector<Value> keys = items;
  for (Value& key : keys) {
    key = follow(key, path);
    if (key.is(Kind::string) && !case_sensitive) key = change_case(key.as_text(), Case::lower);
  }
  return keys;
}

Value in_order(const std::vector<Value>& items, const std::vector<Value>& keys, bool descending) {
  Value result = Value::list({});
  for (const size_t at : sorted_order(keys, descending)) result.push(items[at]);
  return result;
}

Value sort(const Value& self, const Arguments& arguments) {
  const std::vector<Value> items = self.elements();
  // Jinja compares lists of keys, so equal keys need no order.
  std::vector<Value> keys = sort_keys(items, arguments.optional(2), arguments.flag(1));
  for (Value& key : keys) key = Value::list({key});
  return in_order(items, keys, arguments.flag(0));
}

Value dictsort(const Value& self, const Arguments& arguments) {
  const Value by = arguments.get(1, Text("key"));
  if (by.as_text().view() != "key" && by.as_text().view() != "value") throw Error("'dictsort' sorts by key or value");
  const Value column = Value::integer(by.as_text().view() == "value");
  const std::vector<Value> pairs = pairs_of(self);
  return in_order(pairs, sort_keys(pairs, &column, arguments.flag(0)), arguments.flag(2));
}

template <Operator better>
Value extreme(const Value& self, const Arguments& arguments) {
  const std::vector<Value> items = self.elements(), keys = sort_keys(items, arguments.optional(1), arguments.flag(0));
  size_t best = 0;
  for (size_t i = 1; i < items.size(); ++i) {
    if (apply(better, keys[i], keys[best]).truthy()) best = i;
  }
  return items.empty() ? Value() : items[best];
}

Value unique(const Value& self, const Arguments& arguments) {
  const std::vector<Value> items = self.elements(), keys = sort_keys(items, arguments.optional(1), arguments.flag(0));
  const Value seen = Value::object(Kind::dict);
  for (size_t i = 0; i < items.size(); ++i) {
    if (!seen.find(keys[i])) seen.put(keys[i], items[i]);
  }
  return Value::object(Kind::generator, seen.items());
}

Value join(const Value& self, const Arguments& arguments) {
  const Value separator = to_string(arguments.get(0, {}));
  Text text;
  bool first = true;
  for (const Value& item : self.elements()) {
    if (!std::exchange(first, false)) text.append(separator.as_text());
    print(follow(item, arguments.optional(1)), text);
  }
  return text;
}

Value sum(const Value& self, const Arguments& arguments) {
  Value total = arguments.get(1, Value::integer(0));
  for (const Value& item : self.elements()) total = apply(Operator::add, total, follow(item, arguments.optional(0)));
  return total;
}

// The arguments that a filter passes on to the filter or test that it names.
Arguments after(const Arguments& arguments, size_t used) {
  spend(arguments.positional.size() + arguments.named.size());
  Arguments rest = arguments;
  rest.positional.erase(rest.positional.begin(), rest.positional.begin() + used);
  return rest;
}

Value map(const Value& self, const Arguments& arguments) {
  Value result = Value::object(Kind::generator);
  if (!self.truthy()) return result;
  const Value *path = arguments.keyword("attribute"), *fallback = arguments.keyword("default");
  for (const Value& item : self.elements()) {
    if (!arguments.positional.empty()) {
      result.push(apply_filter(arguments.positional[0].as_text().view(), item, after(arguments, 1)));
      continue;
    }
    if (!path) throw Error("'map' needs a filter or an attribute");
    const Value found = follow(item, path);
    result.push(found.is(Kind::undefined) && fallback && !fallback->is(Kind::none) ? *fallback : found);
  }
  return result;
}

template <bool keep, bool by_attribute>
Value select(const Value& self, const Arguments& arguments) {
  Value result = Value::object(Kind::generator);
  if (!self.truthy()) return result;
  const Value* path = by_attribute ? &arguments.at(0) : nullptr;
  const size_t test = by_attribute ? 1 : 0;
  for (const Value& item : self.elements()) {
    const Value subject = follow(item, path);
    const bool passes = test < arguments.positional.size() ? apply_test(arguments.positional[test].as_text().view(),
                                                                        subject, after(arguments, test + 1))
                                                           : subject.truthy();
    if (passes == keep) result.push(item);
  }
  return result;
}

template <int index>
Value end_item(const Value& self, const Arguments&) {
  const bool direct = self.is_indexed() || self.is(Kind::string);
  return get_item(direct ? self : Value::list(self.elements()), Value::integer(index));
}

Value reverse(const Value& self, const Arguments&) {
  const Value forward = self.is(Kind::string) ? self : Value::list(self.elements());
  const Value backward = get_slice(forward, Value::none(), Value::none(), Value::integer(-1));
  return self.is(Kind::string) || self.is(Kind::generator) ? backward
                                                           : Value::object(Kind::generator, backward.items());
}

Value items(const Value& self, const Arguments&) {
  return Value::object(Kind::generator, self.is(Kind::undefined) ? std::vector<Value>() : pairs_of(self));
}

Value length(const Value& self, const Arguments&) {
  return Value::integer(static_cast<int64_t>(self.length()));
}

}  // namespace

const Builtin* find_sequence_filter(std::string_view name) {
  static const Builtin filters[] = {
      {"count", {}, length},
      {"dictsort", {"case_sensitive", "by", "reverse"}, dictsort},
      {"first", {}, end_item<0>},
      {"items", {}, items},
      {"join", {"d", "attribute"}, join},
      {"last", {}, end_item<-1>},
      {"length", {}, length},
      {"list", {}, [](const Value& self, const Arguments&) { return Value::list(self.elements()); }},
      {"map", {"*"}, map},
      {"max", {"case_sensitive", "attribute"}, extreme<Operator::greater>},
      {"min", {"case_sensitive", "attribute"}, extreme<Operator::less>},
      {"reject", {"*"}, select<false, false>},
      {"rejectattr", {"attribute", "*"}, select<false, true>},
      {"reverse", {}, reverse},
      {"select", {"*"}, select<true, false>},
      {"selectattr", {"attribute", "*"}, select<true, true>},
      {"sort", {"reverse", "case_sensitive", "attribute"}, sort},
      {"sum", {"attribute", "start"}, sum},
      {"unique", {"case_sensitive", "attribute"}, unique},
  };
  return find_builtin(filters, name);
}

}  // namespace ochre::jinja
