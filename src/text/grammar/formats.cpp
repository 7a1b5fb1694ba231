#include "text/grammar/formats.h"

#include <format>

namespace ochre::gbnf {
namespace {

std::string get_unanchored_pattern(std::string_view format) {
  const std::string leap_year = R"((\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00))";
  std::string date =
      R"((?!0000)(\d{4}-((0[13578]|1[02])-(0[1-9]|[12]\d|3[01])|(0[469]|11)-(0[1-9]|[12]\d|30)|02-(0[1-9]|1\d|2[0-8]))|)" +
      leap_year + "-02-29)";
  const std::string minute = R"(([01]\d|2[0-3]):[0-5]\d)";
  std::string time = minute + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + minute + ")";
  const std::string label = "[A-Za-z0-9]+(-+[A-Za-z0-9]+)*";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string hex = "[0-9a-fA-F]";
  if (format == "date") return date;
  if (format == "time") return time;
  if (format == "date-time") return date + "T" + time;
  if (format == "duration") return R"(P(\d+W|(?=.)(\d+Y)?(\d+M)?(\d+D)?(T(?=.)(\d+H)?(\d+M)?(\d+S)?)?))";
  if (format == "email" || format == "idn-email") return R"([\w%+-]+(\.[\w%+-]+)*@()" + label + R"(\.)+[A-Za-z]{2,})";
  if (format == "hostname" || format == "idn-hostname")
    return R"((?=[^.]{1,63}(\.[^.]{1,63}){0,2}$|[^.]{1,30}(\.[^.]{1,30}){3,7}$))" + label + R"((\.)" + label + ")*";
  if (format == "ipv4") return octet + R"((\.)" + octet + "){3}";
  if (format == "uuid") return std::format("{0}{{8}}(-{0}{{4}}){{3}}-{0}{{12}}", hex);
  if (format.size() == 5 && format.starts_with("uuid") && format[4] >= '1' && format[4] <= '8') {
    return std::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-[89abAB]{0}{{3}}-{0}{{12}}", hex, format[4]);
  }
  const std::string part = R"(([\w.~!$&'()*+,;=:@/?-]|%[0-9a-fA-F]{2})*)", fragment = "(#" + part + ")?";
  const std::string authority = R"(//[\w.-]*(:\d+)?([/?])" + part + ")?";
  std::string uri = "[a-z][a-z0-9+.-]*:(" + authority + R"(|\w)" + part + ")" + fragment;
  if (format == "uri" || format == "iri") return uri;
  if (format == "uri-reference" || format == "iri-reference") {
    return uri + "|(" + authority + "|(?!//|[^/?#]*:)" + part + ")" + fragment;
  }
  if (format == "uri-template") {
    return R"(([\w.~!$&()*+,;=:@/?#-]|%[0-9a-fA-F]{2}|\{[+#./;?&]?\w+\*?(,\w+\*?)*\})*)";
  }
  std::string pointer = "(/([^~/]|~[01])*)*";
  if (format == "json-pointer") return pointer;
  if (format == "relative-json-pointer") return R"((0|[1-9]\d*)(#|)" + pointer + ")";
  if (format != "ipv6") return "";
  const std::string group = hex + "{1,4}";
  std::string pattern = std::format("(({0}:){{7}}{0}", group);
  const auto groups = [&](int min, int max) { return std::format("{0}(:{0}){{{1},{2}}}", group, min - 1, max - 1); };
  for (int before = 0; before <= 7; ++before) {
    pattern += "|" + (before > 0 ? groups(before, before) : "") + "::";
    if (before < 7) pattern += "(" + groups(1, 7 - before) + ")?";
  }
  return pattern + ")";
}

}  // namespace

std::string get_format_pattern(std::string_view format) {
  const std::string pattern = get_unanchored_pattern(format);
  return pattern.empty() ? "" : "^(" + pattern + ")$";
}

std::optional<IntegerRange> get_integer_range(std::string_view format) {
  static constexpr struct {
    std::string_view format, min, max;
  } ranges[] = {
      {"int8", "-128", "127"},
      {"int16", "-32768", "32767"},
      {"int32", "-2147483648", "2147483647"},
      {"int64", "-9223372036854775808", "9223372036854775807"},
      {"int128", "-170141183460469231731687303715884105728", "170141183460469231731687303715884105727"},
      {"uint8", "0", "255"},
      {"uint16", "0", "65535"},
      {"uint32", "0", "4294967295"},
      {"uint64", "0", "18446744073709551615"},
      {"uint", "0", "18446744073709551615"},
      {"uint128", "0", "340282366920938463463374607431768211455"},
  };
  for (const auto& range : ranges) {
    if (range.format == format) return IntegerRange{Decimal::parse(range.min), Decimal::parse(range.max)};
  }
  return std::nullopt;
}

}  // namespace ochre::gbnf
