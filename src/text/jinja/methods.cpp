#include <algorithm>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

namespace ochre::jinja {
namespace {

Value list_of(std::vector<Text> texts) {
  Value list = Value::list({});
  for (Text& text : texts) list.push(std::move(text));
  return list;
}

template <Side side>
Value strip_side(const Value& self, const Arguments& arguments) {
  return strip(self.as_text(), arguments.optional_text(0), side);
}

template <Side side>
Value split_from(const Value& self, const Arguments& arguments) {
  return list_of(split(self.as_text(), arguments.optional_text(0), arguments.integer(1, -1), side));
}

template <Case to>
Value recase(const Value& self, const Arguments&) {
  return change_case(self.as_text(), to);
}

bool ends_in(const Text& text, const Text& affix, Side side) {
  spend_on_copy(affix.size());
  return side == Side::left ? text.view().starts_with(affix.view()) : text.view().ends_with(affix.view());
}

template <Side side>
Value has_affix(const Value& self, const Arguments& arguments) {
  const auto matches = [&](const Value& affix) { return ends_in(self.as_text(), affix.as_text(), side); };
  const Value& wanted = arguments.at(0);
  return Value::boolean(wanted.is(Kind::tuple) ? std::ranges::any_of(wanted.items(), matches) : matches(wanted));
}

template <Side side>
Value remove_affix(const Value& self, const Arguments& arguments) {
  const Text &text = self.as_text(), &affix = arguments.at(0).as_text();
  if (!ends_in(text, affix, side)) return self;
  return side == Side::left ? text.part(affix.size(), text.size()) : text.part(0, text.size() - affix.size());
}

template <Side side>
Value find_text(const Value& self, const Arguments& arguments) {
  const std::string_view text = self.as_text().view(), needle = arguments.at(0).as_text().view();
  const size_t at = side == Side::left ? find(text, needle) : find_last(text, needle);
  return Value::integer(at == nowhere ? -1 : static_cast<int64_t>(count_characters(text.substr(0, at))));
}

Value count_text(const Value& self, const Arguments& arguments) {
  const Text& needle = arguments.at(0).as_text();
  if (needle.empty()) return Value::integer(static_cast<int64_t>(self.length()) + 1);
  return Value::integer(std::ssize(split(self.as_text(), &needle, -1, Side::left)) - 1);
}

Value split_into_lines(const Value& self, const Arguments& arguments) {
  return list_of(split_lines(self.as_text(), arguments.flag(0)));
}

Value replace_part(const Value& self, const Arguments& arguments) {
  return replace(self.as_text(), arguments.at(0).as_text(), arguments.at(1).as_text(), arguments.integer(2, -1));
}

Value join_strings(const Value& self, const Arguments& arguments) {
  Text text;
  bool first = true;
  for (const Value& item : arguments.at(0).elements()) {
    if (!std::exchange(first, false)) text.append(self.as_text());
    text.append(item.as_text());
  }
  return text;
}

Value format_fields(const Value& self, const Arguments& arguments) {
  return format_braces(self.as_text(), arguments);
}

Value append_item(const Value& self, const Arguments& arguments) {
  self.will_change();
  self.push(arguments.at(0));
  return Value::none();
}

Value extend_list(const Value& self, const Arguments& arguments) {
  self.will_change();
  for (Value& item : arguments.at(0).elements()) self.push(std::move(item));
  return Value::none();
}

Value pop_item(const Value& self, const Arguments& arguments) {
  std::vector<Value>& items = self.as_object().items;
  int64_t index = arguments.integer(0, -1);
  if (index < 0) index += std::ssize(items);
  if (index < 0 || index >= std::ssize(items)) throw Error("the list has no such item to pop");
  spend((items.size() - index) / 4);
  Value item = std::move(items[index]);
  items.erase(items.begin() + index);
  return item;
}

Value index_of(const Value& self, const Arguments& arguments) {
  const auto found =
      std::ranges::find_if(self.items(), [&](const Value& item) { return equal(item, arguments.at(0)); });
  if (found == self.items().end()) throw Error("the list does not hold that item");
  return Value::integer(found - self.items().begin());
}

Value count_items(const Value& self, const Arguments& arguments) {
  return Value::integer(
      std::ranges::count_if(self.items(), [&](const Value& item) { return equal(item, arguments.at(0)); }));
}

Value get_entry(const Value& self, const Arguments& arguments) {
  const Value* found = self.find(arguments.at(0));
  return found ? *found : arguments.get(1, Value::none());
}

Value pop_entry(const Value& self, const Arguments& arguments) {
  if (!self.find(arguments.at(0)) && !arguments.find(1)) throw Error("the dict has no such key to pop");
  Value value = get_entry(self, arguments);
  self.erase(arguments.at(0));
  return value;
}

Value update_dict(const Value& self, const Arguments& arguments) {
  self.will_change();
  fill_dict(self, arguments);
  return Value::none();
}

Value cycle(const Value& self, const Arguments& arguments) {
  if (arguments.positional.empty()) throw Error("'cycle' needs items");
  return arguments.positional[self.as_object().position % arguments.positional.size()];
}

std::span<const Builtin> methods_of(Kind kind) {
  static const Builtin of_string[] = {
      {"capitalize", {}, recase<Case::capitalize>},
      {"count", {"sub"}, count_text},
      {"endswith", {"suffix"}, has_affix<Side::right>},
      {"find", {"sub"}, find_text<Side::left>},
      {"format", {"*"}, format_fields},
      {"join", {"iterable"}, join_strings},
      {"lower", {}, recase<Case::lower>},
      {"lstrip", {"chars"}, strip_side<Side::left>},
      {"removeprefix", {"prefix"}, remove_affix<Side::left>},
      {"removesuffix", {"suffix"}, remove_affix<Side::right>},
      {"replace", {"old", "new", "count"}, replace_part},
      {"rfind", {"sub"}, find_text<Side::right>},
      {"rsplit", {"sep", "maxsplit"}, split_from<Side::right>},
      {"rstrip", {"chars"}, strip_side<Side::right>},
      {"split", {"sep", "maxsplit"}, split_from<Side::left>},
      {"splitlines", {"keepends"}, split_into_lines},
      {"startswith", {"prefix"}, has_affix<Side::left>},
      {"strip", {"chars"}, strip_side<Side::both>},
      {"title", {}, recase<Case::title>},
      {"upper", {}, recase<Case::upper>},
  };
  static const Builtin of_list[] = {
      {"count", {"value"}, count_items},     {"index", {"value"}, index_of}, {"append", {"object"}, append_item},
      {"extend", {"iterable"}, extend_list}, {"pop", {"index"}, pop_item},
  };
  static const Builtin of_dict[] = {
      {"get", {"key", "default"}, get_entry},
      {"items", {}, [](const Value& self, const Arguments&) { return Value::object(Kind::view, pairs_of(self)); }},
      {"keys", {}, [](const Value& self, const Arguments&) { return Value::object(Kind::view, self.elements()); }},
      {"values", {}, [](const Value& self, const Arguments&) { return Value::object(Kind::view, self.items()); }},
      {"pop", {"key", "default"}, pop_entry},
      {"update", {"*"}, update_dict},
  };
  static const Builtin of_loop[] = {{"cycle", {"*"}, cycle}};
  if (kind == Kind::string) return of_string;
  if (kind == Kind::list) return of_list;
  if (kind == Kind::tuple) return std::span(of_list).first(2);  // those that change nothing
  if (kind == Kind::dict) return of_dict;
  if (kind == Kind::loop) return of_loop;
  return {};
}

}  // namespace

Value find_method(const Value& self, std::string_view name) {
  const Builtin* method = find_builtin(methods_of(self.kind()), name);
  return method ? method->bound_to(self) : Value();
}

}  // namespace ochre::jinja
