#include "text/jinja/template.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <random>

namespace ochre::jinja {
namespace {

using Json = nlohmann::ordered_json;

std::string render(const std::string& source, const Json& variables = {}) {
  return Template(source, "t.jinja").render(variables).text;
}

testing::AssertionResult fails_with(const std::string& source, std::string_view wanted, const Json& variables = {}) {
  try {
    render(source, variables);
    return testing::AssertionFailure() << "no error";
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(wanted) != std::string_view::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << error.what();
  }
}

std::string repeated(std::string_view text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

// Sets `ns.v` to `start`, and then `times` times to `next`.
std::string iterated(std::string_view start, std::string_view next, int times) {
  return std::format("{{% set ns = namespace(v={}) %}}{{% for i in range({}) %}}{{% set ns.v = {} %}}{{% endfor %}}",
                     start, times, next);
}

// The output, with brackets round what came from the variable `u`.
std::string traced(const std::string& source, const std::string& input) {
  const auto marker = [](std::string_view variable, auto, auto) { return variable == "u"; };
  Rendering rendering = Template(source, "t.jinja").render({{"u", input}, {"other", "o"}}, marker);
  for (auto range = rendering.marked.rbegin(); range != rendering.marked.rend(); ++range) {
    rendering.text.insert(range->second, ")").insert(range->first, "(");
  }
  return rendering.text;
}

TEST(Template, LineEndingsAndByteOrderMarkChangeNothing) {
  EXPECT_EQ(render("{% if true %}\na\n{{ 'b\nc' }}\n{% endif %}\nd\n"), "a\nb\nc\nd");
  EXPECT_EQ(render("\xef\xbb\xbf  {% if true %}\r\na\r\n{{ 'b\r\nc' }}\r\n{% endif %}\r\nd\r\n"), "a\nb\nc\nd");
}

TEST(Template, ErrorsNameTheLine) {
  EXPECT_TRUE(fails_with("a\r\n{# b\n #}\n{{ 1 + }}", "t.jinja:4: expected an expression, found '}}'"));
  EXPECT_TRUE(fails_with("\n{{ 'a\n\n", "t.jinja:2: a string is never closed"));
  EXPECT_TRUE(fails_with("{% if 1 %}\n\n{% endfor %}", "t.jinja:3: 'endfor' does not belong here"));
  EXPECT_TRUE(
      fails_with("{% macro f() %}\n{{ a.b }}\n{% endmacro %}\n{{ f() }}", ":2: cannot read 'b' of undefined 'a'"));
  EXPECT_TRUE(fails_with("{% macro f() %}\nx{% endmacro %}\n{{ f() + 1 }}", ":3: cannot apply '+' to a string and an"));
  EXPECT_TRUE(fails_with("\n{{ raise_exception('No.') }}", "t.jinja:2: the template refuses this conversation: No."));
  EXPECT_THROW(render("{{ raise_exception('No.') }}"), Refusal);
}

TEST(Template, LimitsTheSource) {
  EXPECT_TRUE(fails_with(std::string((1 << 20) + 1, 'a'), "longer than 1 MiB"));
  EXPECT_TRUE(fails_with("{{ " + std::string(201, 'a') + " }}", "a name is longer"));
  for (const char* opener : {"(", "[", "{1:", "-", "not ", "f(", "a[", "1 if 1 else ", "a is eq["}) {
    EXPECT_TRUE(fails_with("{{ " + repeated(opener, 5000) + "1" + repeated("}", 5002), "nest more than 64")) << opener;
  }
  for (const char* opener : {"{% if 1 %}", "{% for a in b %}", "{% set a %}", "{% macro f() %}", "{% generation %}"}) {
    EXPECT_TRUE(fails_with(repeated(opener, 5000), "nest more than 64")) << opener;
  }
  EXPECT_TRUE(fails_with("{% set " + repeated("(", 5000) + " %}", "nest more than 64"));
  for (const char* link : {"+1", ".a", "|d", " or 1", "()", " if 1", " is odd()"}) {
    EXPECT_TRUE(fails_with("{{ a" + repeated(link, 5000) + " }}", "chains more than 500")) << link;
  }
  EXPECT_TRUE(fails_with("{% filter d" + repeated("|d", 5000) + " %}{% endfilter %}", "chains more than 500"));
  EXPECT_EQ(render("{{ " + repeated("(", 60) + "0" + repeated("+1", 400) + repeated(")", 60) + " }}"), "400");
}

TEST(Template, LimitsRecursion) {
  EXPECT_TRUE(fails_with("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recurses more than 1000"));
  EXPECT_TRUE(fails_with("{% macro f(a=f()) %}{% endmacro %}{{ f() }}", "recurses more than 1000"));
  const std::string cycles = "{% set a, b = [], [] %}{{ a.append(a) }}{{ b.append(b) }}";
  for (const char* use : {"{{ a }}", "{{ a | tojson }}", "{{ a == b }}", "{{ a < b }}"}) {
    EXPECT_TRUE(fails_with(cycles + use, "recurses more than 1000")) << use;
  }
  for (const char* next : {"[ns.v]", "{'a': ns.v}", "[ns.v].count", "namespace(a=ns.v)"}) {
    EXPECT_TRUE(fails_with(iterated("0", next, 1000), "nested more than 200")) << next;
  }
  EXPECT_TRUE(fails_with("{{ ('[' * 99999) | from_json }}", "nests deeper than 200"));
  EXPECT_TRUE(fails_with("", "nested more than 200", {{"a", Json::parse(repeated("[", 300) + repeated("]", 300))}}));
}

TEST(Template, FreesALongChainWithoutRecursion) {
  EXPECT_EQ(render("{% set ns = namespace(v=[]) %}{% set head = ns.v %}{% for i in range(100000) %}{% set next = [] %}"
                   "{% set _ = ns.v.append(next) %}{% set ns.v = next %}{% endfor %}{{ head | length }}"),
            "1");
}

TEST(Template, AProbeNamesItsOwnLimit) {
  try {
    Template("{% for i in range(1000) %}{% for j in range(1000) %}{% endfor %}{% endfor %}", "t").probe(Json::object());
    ADD_FAILURE() << "no error";
  } catch (const Error& error) {
    EXPECT_NE(std::string_view(error.what()).find("more than 200000 steps"), std::string_view::npos) << error.what();
  }
}

TEST(Template, LimitsWorkAndSize) {
  const std::string forever = "{% set r = range(100000) %}{% for i in r %}{% for j in r %}";
  EXPECT_TRUE(fails_with(forever + "{% endfor %}{% endfor %}", "more than 20000000 steps"));
  EXPECT_TRUE(fails_with(forever + std::string(1000, 'x') + "{% endfor %}{% endfor %}", "text of more than 32 MiB"));
  EXPECT_TRUE(fails_with("{% set s = 'x' * 1000 * 17000 %}{% set t = s ~ s %}", "text of more than 32 MiB"));
  EXPECT_TRUE(fails_with(iterated("'x'", "ns.v ~ ns.v", 99), "128 MiB of memory"));
  EXPECT_TRUE(fails_with(iterated("[0]", "ns.v + ns.v", 99), "t.jinja:1: the template "));
  EXPECT_TRUE(
      fails_with("{% set s = 'x' * 1000 * 9000 %}" + iterated("[]", "ns.v + [s ~ i]", 99), "128 MiB of memory"));
  EXPECT_TRUE(fails_with("{% set s = 'a' * 1000 * 1000 %}{{ s ~ 'b' in s ~ s }}", "steps"));
  EXPECT_TRUE(fails_with(iterated("0", "[ns.v, ns.v]", 99) + "{{ ns.v }}", "steps"));
  EXPECT_TRUE(fails_with("{{ 2 ** 64 }}", "does not fit in 64 bits"));
  EXPECT_EQ(render("{{ '' * 10 ** 18 }}{{ [] * 10 ** 18 }}{{ 1 ** (10 ** 18) }}"), "[]1");
}

TEST(Template, ALongConversationIsWithinTheLimits) {
  const Json message = {{"role", "user"}, {"content", repeated("wörd ", 200)}};
  const std::string source = "{% for m in messages %}{{ m.role + (m.content.split('</t>')[-1] | trim) }}{% endfor %}";
  EXPECT_EQ(render(source, {{"messages", Json(10'000, message)}}).size(), 10'000 * (4 + 6 * 200 - 1));
}

TEST(Template, AMacroCannotOutliveItsScope) {
  EXPECT_TRUE(
      fails_with("{% set ns = namespace() %}{% for i in [1] %}{% macro f() %}{% endmacro %}{% set ns.f = f %}{% endfor "
                 "%}{{ ns.f() }}",
                 "after the block that defines it"));
}

TEST(Template, MalformedTextPassesThrough) {
  EXPECT_EQ(render("{{ s | trim | upper }}{{ s | length }}{{ s[::-1] }}", {{"s", "\xe2\x82x\xff"}}),
            "\xe2\x82X\xff"
            "4\xffx\x82\xe2");
}

TEST(Template, MarksFollowTheirBytes) {
  EXPECT_EQ(traced("<{{ other + u ~ other }}>{{ u * 2 }}", "ab"), "<o(ab)o>(abab)");
  EXPECT_EQ(traced("{{ ('x' + u + 'y')[::-1] }} {{ u[1] }}", "aé"), "y(éa)x (é)");
  EXPECT_EQ(traced("{{ u.split('|') | map('trim') | map('upper') | join('-') }}", "a | b"), "(A)-(B)");
  EXPECT_EQ(traced("{{ u.replace('b', other) }} {{ 'xoy'.replace(other, u) }}", "abc"), "(a)o(c) x(abc)y");
  EXPECT_EQ(traced("{{ {u: [u]} | tojson }} {{ [u] }}", "a\n"), R"x({"(a\n)": ["(a\n)"]} ['(a\n)'])x");
  EXPECT_EQ(traced("{{ '<{}>'.format(u) }}{{ '<%s>' % u }}{{ (u | from_json)[0] }}", R"(["a"])"),
            R"(<(["a"])><(["a"])>(a))");
  EXPECT_EQ(
      traced("{% macro f(a) %}<{{ a }}>{% endmacro %}{% set b %}{{ f(u) }}{% endset %}{{ b | indent(1) }}", "a\nb"),
      "<(a)\n (b)>");
}

TEST(Template, ADamagedTemplateRendersOrGivesAnError) {
  const std::string whole =
      "{%- macro f(a, b=2) -%}{{ a[1:b] ~ '\\u00e9%s' % b }}{% endmacro %}{# c #}{% raw %}{{{% endraw %}"
      "{% for k, v in {'a': (1.5e1, [2])}.items() if k is not none %}{{ f(v | list, b=-1) | tojson }}{% endfor %}";
  std::mt19937 random(1);
  int rendered = 0, refused = 0;
  for (int i = 0; i < 5000; ++i) {
    std::string source = whole;
    source.replace(random() % source.size(), random() % 4, whole.substr(random() % whole.size(), random() % 4));
    if (i % 8 == 0) source.resize(random() % source.size());
    try {
      render(source);
      ++rendered;
    } catch (const Error& error) {
      EXPECT_TRUE(std::string_view(error.what()).starts_with("t.jinja:1: ")) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(rendered, 100);
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace ochre::jinja
