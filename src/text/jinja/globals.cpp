#include <ctime>

#include "base/error.h"
#include "base/program.h"
#include "text/jinja/builtins.h"
#include "text/jinja/print.h"
#include "text/jinja/template.h"

namespace ochre::jinja {
namespace {

Value range(const Value&, const Arguments& arguments) {
  const bool from_zero = !arguments.find(1);
  const int64_t stop = arguments.at(from_zero ? 0 : 1).as_integer();
  const int64_t step = arguments.get(2, Value::integer(1)).as_integer();
  if (step == 0) throw Error("the step of a range cannot be zero");
  std::vector<Value> items;
  for (int64_t next = from_zero ? 0 : arguments.at(0).as_integer(); step > 0 ? next < stop : next > stop;) {
    if (std::ssize(items) == max_range) throw Error("a range has more than {} items", max_range);
    items.push_back(Value::integer(next));
    if (__builtin_add_overflow(next, step, &next)) break;
  }
  return Value::object(Kind::range, std::move(items));
}

template <Kind kind>
Value make_dict(const Value&, const Arguments& arguments) {
  Value dict = Value::object(kind);
  fill_dict(dict, arguments);
  return dict;
}

Value raise_exception(const Value&, const Arguments& arguments) {
  throw Refusal("{:.1000}", to_string(arguments.at(0)).as_text().view());
}

Value strftime_now(const Value&, const Arguments& arguments) {
  spend(64 + arguments.at(0).as_text().size());
  return Value::string(format_now(arguments.at(0).as_text().view()));
}

}  // namespace

std::string format_now(std::string_view format) {
  char text[1024];
  // The dot tells an empty result from one that does not fit.
  const size_t bytes = format_local_time(text, "." + std::string(format), std::time(nullptr));
  if (bytes == 0) throw Error("a date takes more than {} bytes", sizeof text);
  return {text + 1, bytes - 1};
}

Value find_global(std::string_view name) {
  static const Builtin globals[] = {
      {"dict", {"*"}, make_dict<Kind::dict>},
      {"namespace", {"*"}, make_dict<Kind::name_space>},
      {"raise_exception", {"message"}, raise_exception},
      {"range", {"start", "stop", "step"}, range},
      {"strftime_now", {"format"}, strftime_now},
  };
  const Builtin* global = find_builtin(globals, name);
  return global ? global->bound_to({}) : Value();
}

}  // namespace ochre::jinja
