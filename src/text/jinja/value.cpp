#include "text/jinja/value.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "text/jinja/unicode.h"

namespace ochre::jinja {
namespace {

thread_local std::vector<std::shared_ptr<Object>> changed_objects;

// Equal keys get equal bytes. A string's are its own; the rest start with a byte that UTF-8 never has.
std::string index_key(const Value& key) {
  const Level level;
  if (key.is(Kind::string)) {
    spend_on_scan(key.as_text().size());
    return std::string(key.as_text().view());
  }
  if (key.is_whole()) return "\xff" + std::to_string(key.as_integer());
  if (key.is(Kind::big_integer)) return "\xff" + std::string(key.as_big_integer());
  if (key.is(Kind::real)) {
    const double real = key.as_real();
    const bool whole = real == std::trunc(real) && std::abs(real) < 0x1p63;
    return "\xff" + (whole ? std::to_string(static_cast<int64_t>(real)) : std::format("{}", real));
  }
  if (key.is(Kind::none)) return "\xffN";
  if (key.is(Kind::undefined)) return "\xffU";
  if (!key.is(Kind::tuple)) throw Error("{} cannot be a key", key.describe());
  Text bytes("\xffT");
  for (const Value& item : key.items()) {
    const std::string part = index_key(item);
    bytes.append(std::to_string(part.size()) + ":" + part);
  }
  return std::string(bytes.view());
}

}  // namespace

struct Value::String {
  Text text;
  bool ascii;
  bool markup;
};

Value::Value(Text text, bool markup) : kind_(Kind::string) {
  unsigned char bits = 0;
  for (const char byte : text.view()) bits |= byte;
  spend(2);
  data_ = std::make_shared<const String>(std::move(text), bits < 0x80, markup);
}

Value Value::big_integer(std::string_view digits) {
  Value result = string(digits);
  result.kind_ = Kind::big_integer;
  return result;
}

Value Value::object(Kind kind, std::vector<Value> items) {
  spend(2 + items.size());
  Value result(kind, std::make_shared<Object>());
  Object& object = result.as_object();
  object.held.set(sizeof(Object) + items.size() * sizeof(Value));
  for (const Value& item : items) result.adopt(item);
  object.items = std::move(items);
  return result;
}

Value Value::function(Function call, Value self) {
  Value result = object(Kind::function, {std::move(self)});
  result.as_object().call = std::move(call);
  return result;
}

void Value::adopt(const Value& child) const {
  Object& object = as_object();
  if (child.kind_ < Kind::list || object.changed) return;
  object.nesting = std::max(object.nesting, child.as_object().nesting + 1);
  if (object.nesting > max_value_nesting) throw Error("a value is nested more than {} levels deep", max_value_nesting);
}

bool Value::is_ascii() const {
  return std::get<std::shared_ptr<const String>>(data_)->ascii;
}

bool Value::is_markup() const {
  return is(Kind::string) && std::get<std::shared_ptr<const String>>(data_)->markup;
}

bool Value::truthy() const {
  if (is(Kind::undefined) || is(Kind::none)) return false;
  if (is_number()) return as_real() != 0;
  if (is(Kind::string)) return !as_text().empty();
  return is(Kind::generator) || !is_collection() || !items().empty();
}

std::string Value::describe() const {
  static constexpr const char* names[] = {"an undefined value",
                                          "none",
                                          "a boolean",
                                          "an integer",
                                          "an integer beyond 64 bits",
                                          "a float",
                                          "a string",
                                          "a list",
                                          "a tuple",
                                          "a range",
                                          "a dict view",
                                          "a generator",
                                          "a dict",
                                          "a namespace",
                                          "a loop",
                                          "a function"};
  const std::string* name = is(Kind::undefined) ? std::get<const std::string*>(data_) : nullptr;
  return name && !name->empty() ? std::format("undefined '{}'", *name) : names[static_cast<int>(kind_)];
}

int64_t Value::as_integer() const {
  if (!is_whole()) throw Error("expected an integer, found {}", describe());
  return std::get<int64_t>(data_);
}

double Value::as_real() const {
  if (!is_number()) throw Error("expected a number, found {}", describe());
  if (!is(Kind::big_integer)) return is_whole() ? static_cast<double>(as_integer()) : std::get<double>(data_);
  const std::string_view digits = as_big_integer();
  double value = digits.starts_with('-') ? -HUGE_VAL : HUGE_VAL;  // kept if the digits overflow
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return value;
}

std::string_view Value::as_big_integer() const {
  if (!is(Kind::big_integer)) throw Error("expected an integer beyond 64 bits, found {}", describe());
  const Text& digits = std::get<std::shared_ptr<const String>>(data_)->text;
  spend_on_scan(digits.size());
  return digits.view();
}

const Text& Value::as_text() const {
  if (!is(Kind::string)) throw Error("expected a string, found {}", describe());
  return std::get<std::shared_ptr<const String>>(data_)->text;
}

Object& Value::as_object() const {
  if (kind_ < Kind::list) throw Error("expected a list or a dict, found {}", describe());
  return *std::get<std::shared_ptr<Object>>(data_);
}

const std::vector<Value>& Value::items() const {
  return as_object().items;
}

size_t Value::length() const {
  if (is(Kind::undefined)) return 0;
  if (is(Kind::string)) return is_ascii() ? as_text().size() : count_characters(as_text().view());
  if (!is_collection() && !is(Kind::loop)) throw Error("{} has no length", describe());
  return items().size();
}

std::vector<Value> Value::elements() const {
  if (!is_iterable()) throw Error("cannot loop over {}", describe());
  if (is_collection()) {
    spend(items().size());
    return is(Kind::dict) ? as_object().keys : items();
  }
  std::vector<Value> characters;
  for (size_t at = 0; is(Kind::string) && at < as_text().size();) {
    const size_t end = at + first_character(as_text().view().substr(at)).bytes;
    characters.emplace_back(as_text().part(at, end));
    at = end;
  }
  return characters;
}

const Value* Value::find(const Value& key) const {
  return find(index_key(key));
}

const Value* Value::find(std::string_view key) const {
  const Object& object = as_object();
  const auto found = object.index.find(key);
  return found == object.index.end() ? nullptr : &object.items[found->second];
}

void Value::put(const Value& key, Value value) const {
  constexpr size_t entry_bytes = 192;
  Object& object = as_object();
  adopt(key);
  adopt(value);
  const auto [entry, added] = object.index.try_emplace(index_key(key), object.items.size());
  if (added) {
    object.held.add(entry_bytes + entry->first.size());
    object.keys.push_back(key);
    object.items.emplace_back();
  }
  object.items[entry->second] = std::move(value);
}

void Value::erase(const Value& key) const {
  Object& object = as_object();
  const auto entry = object.index.extract(index_key(key));
  if (entry.empty()) return;
  spend(object.items.size());
  object.keys.erase(object.keys.begin() + entry.mapped());
  object.items.erase(object.items.begin() + entry.mapped());
  for (auto& [bytes, position] : object.index) position -= position > entry.mapped();
}

void Value::push(Value value) const {
  adopt(value);
  as_object().held.add(2 * sizeof(Value));
  as_object().items.push_back(std::move(value));
}

void Value::will_change() const {
  if (as_object().changed) return;
  changed_objects.push_back(std::get<std::shared_ptr<Object>>(data_));
  as_object().changed = true;
}

Lifetime::Lifetime() {
  reset_budget();
}

Lifetime::~Lifetime() {
  for (const auto& object : changed_objects) {
    object->items.clear();
    object->keys.clear();
  }
  changed_objects = std::vector<std::shared_ptr<Object>>();
}

}  // namespace ochre::jinja
