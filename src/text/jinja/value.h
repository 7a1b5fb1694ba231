#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/jinja/text.h"

namespace ochre::jinja {

// Python's types, as far as a template can tell them apart. The kinds from `list` on hold an Object.
// A `view` is what a dict's `items()` gives, a `generator` what `map` and `select` give.
enum class Kind {
  undefined,
  none,
  boolean,
  integer,
  big_integer,  // outside the range of int64_t: it can be printed and compared, and integer arithmetic on it fails
  real,
  string,
  list,
  tuple,
  range,
  view,
  generator,
  dict,
  name_space,
  loop,
  function
};

class Arguments;
struct Object;

// Copies are cheap, and share the object, as references do in Python.
class Value {
 public:
  using Function = std::function<Value(const Value& self, const Arguments&)>;

  Value() : kind_(Kind::undefined) {}
  // Markup is what `safe` and `escape` give: a string that escapes, for HTML, whatever is added to it.
  Value(Text text, bool markup = false);

  // `name` is for error messages, and outlives the value.
  static Value undefined(const std::string* name) { return {Kind::undefined, name}; }
  static Value none() { return {Kind::none, int64_t{0}}; }
  static Value boolean(bool value) { return {Kind::boolean, int64_t{value}}; }
  static Value integer(int64_t value) { return {Kind::integer, value}; }
  static Value big_integer(std::string_view digits);
  static Value real(double value) { return {Kind::real, value}; }
  static Value string(std::string_view bytes) { return Text(bytes); }
  static Value object(Kind kind, std::vector<Value> items = {});
  static Value list(std::vector<Value> items) { return object(Kind::list, std::move(items)); }
  static Value function(Function call, Value self = {});

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_whole() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_whole() || is(Kind::big_integer) || is(Kind::real); }
  bool is_indexed() const { return kind_ >= Kind::list && kind_ <= Kind::range; }
  bool is_collection() const { return kind_ >= Kind::list && kind_ <= Kind::dict; }
  bool is_iterable() const { return is_collection() || is(Kind::string) || is(Kind::undefined); }
  bool is_ascii() const;
  bool is_markup() const;
  bool truthy() const;
  bool same_object(const Value& other) const { return kind_ == other.kind_ && data_ == other.data_; }
  // "a string", or "undefined 'name'"
  std::string describe() const;

  // Each throws if the value is of another kind.
  int64_t as_integer() const;
  double as_real() const;
  std::string_view as_big_integer() const;  // the sign, if negative, and the digits
  const Text& as_text() const;
  Object& as_object() const;
  const std::vector<Value>& items() const;

  size_t length() const;
  // What a loop over the value visits.
  std::vector<Value> elements() const;

  // For dicts and namespaces. `put` fills one that nothing refers to yet; call `will_change` first for any other.
  const Value* find(const Value& key) const;
  const Value* find(std::string_view key) const;
  void put(const Value& key, Value value) const;
  void erase(const Value& key) const;
  // For lists, likewise.
  void push(Value value) const;
  void will_change() const;

 private:
  struct String;
  using Data =
      std::variant<const std::string*, int64_t, double, std::shared_ptr<const String>, std::shared_ptr<Object>>;

  Value(Kind kind, Data data) : kind_(kind), data_(std::move(data)) {}
  void adopt(const Value& child) const;

  Kind kind_;
  Data data_;
};

struct Object {
  std::vector<Value> items;  // the elements; a dict's values; a function's `self`
  std::vector<Value> keys;
  std::map<std::string, size_t, std::less<>> index;  // into `keys` and `items`
  Value::Function call;
  size_t position = 0;  // of a loop
  int nesting = 1;      // bounds the recursion of destructors
  bool changed = false;
  Held held;
};

// One rendering's budget and objects. An object that was changed may be part of a cycle, or of a chain of any length,
// so it is kept until this ends, and then emptied.
class Lifetime {
 public:
  Lifetime();
  Lifetime(const Lifetime&) = delete;
  Lifetime& operator=(const Lifetime&) = delete;
  ~Lifetime();
};

}  // namespace ochre::jinja
