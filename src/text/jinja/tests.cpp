// What may follow `is`.

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

namespace ochre::jinja {
namespace {

template <Kind... kinds>
Value is_kind(const Value& self, const Arguments&) {
  return Value::boolean((self.is(kinds) || ...));
}

template <bool wanted>
Value is_boolean(const Value& self, const Arguments&) {
  return Value::boolean(self.is(Kind::boolean) && self.truthy() == wanted);
}

template <Operator op>
Value compares(const Value& self, const Arguments& arguments) {
  return apply(op, self, arguments.at(0));
}

Value leaves(const Value& number, const Value& divisor, int64_t remainder) {
  return apply(Operator::equal, apply(Operator::modulo, number, divisor), Value::integer(remainder));
}

template <int remainder>
Value has_parity(const Value& self, const Arguments&) {
  return leaves(self, Value::integer(2), remainder);
}

template <Case wanted, Case other>
Value has_case(const Value& self, const Arguments&) {
  const Text text = to_string(self).as_text();
  return Value::boolean(change_case(text, wanted).view() == text.view() &&
                        change_case(text, other).view() != text.view());
}

Value is_defined(const Value& self, const Arguments&) {
  return Value::boolean(!self.is(Kind::undefined));
}

Value is_iterable(const Value& self, const Arguments&) {
  return Value::boolean(self.is_iterable());
}

Value is_divisible(const Value& self, const Arguments& arguments) {
  return leaves(self, arguments.at(0), 0);
}

Value is_same(const Value& self, const Arguments& arguments) {
  return Value::boolean(self.same_object(arguments.at(0)));
}

template <const Builtin* (*find)(std::string_view)>
Value names_builtin(const Value& self, const Arguments&) {
  return Value::boolean(self.is(Kind::string) && find(self.as_text().view()) != nullptr);
}

}  // namespace

const Builtin* find_test(std::string_view name) {
  static const Builtin tests[] = {
      {"defined", {}, is_defined},
      {"undefined", {}, is_kind<Kind::undefined>},
      {"none", {}, is_kind<Kind::none>},
      {"boolean", {}, is_kind<Kind::boolean>},
      {"true", {}, is_boolean<true>},
      {"false", {}, is_boolean<false>},
      {"integer", {}, is_kind<Kind::integer, Kind::big_integer>},
      {"float", {}, is_kind<Kind::real>},
      {"number", {}, is_kind<Kind::boolean, Kind::integer, Kind::big_integer, Kind::real>},
      {"string", {}, is_kind<Kind::string>},
      {"mapping", {}, is_kind<Kind::dict>},
      {"iterable", {}, is_iterable},
      {"sequence", {}, is_kind<Kind::undefined, Kind::string, Kind::list, Kind::tuple, Kind::range, Kind::dict>},
      {"callable", {}, is_kind<Kind::undefined, Kind::function>},
      {"filter", {}, names_builtin<find_filter>},
      {"test", {}, names_builtin<find_test>},
      {"lower", {}, has_case<Case::lower, Case::upper>},
      {"upper", {}, has_case<Case::upper, Case::lower>},
      {"even", {}, has_parity<0>},
      {"odd", {}, has_parity<1>},
      {"divisibleby", {"num"}, is_divisible},
      {"sameas", {"other"}, is_same},
      {"in", {"seq"}, compares<Operator::in>},
      {"==", {"other"}, compares<Operator::equal>},
      {"eq", {"other"}, compares<Operator::equal>},
      {"equalto", {"other"}, compares<Operator::equal>},
      {"!=", {"other"}, compares<Operator::not_equal>},
      {"ne", {"other"}, compares<Operator::not_equal>},
      {"<", {"other"}, compares<Operator::less>},
      {"lt", {"other"}, compares<Operator::less>},
      {"lessthan", {"other"}, compares<Operator::less>},
      {"<=", {"other"}, compares<Operator::less_equal>},
      {"le", {"other"}, compares<Operator::less_equal>},
      {">", {"other"}, compares<Operator::greater>},
      {"gt", {"other"}, compares<Operator::greater>},
      {"greaterthan", {"other"}, compares<Operator::greater>},
      {">=", {"other"}, compares<Operator::greater_equal>},
      {"ge", {"other"}, compares<Operator::greater_equal>},
  };
  return find_builtin(tests, name);
}

}  // namespace ochre::jinja
