"""Templates written for these tests, and seeded random ones, against Jinja2."""

import random

import pytest
from jinja_oracle import compare

VARIABLES = {
    "s": " Héllo, wörld\n",
    "n": 7,
    "x": -2.5,
    "words": ["pear", "Apple", "fig", "apple", "Éclair"],
    "numbers": [3, -1, 4, 1, 5],
    "table": {"b": 1, "A": [True, None], "é": {"k": "日本\U0001f600"}, "items": "key"},
    "people": [{"name": "b", "age": 30, "tags": ["x"]}, {"name": "A", "age": 5, "tags": []}, {"name": "c", "age": 30}],
}

# One template a line; an indented line continues the one before.
RENDERING = r"""
{% for w in words %}{{ loop.index }}{{ loop.index0 }}{{ loop.revindex }}{{ loop.revindex0 }}
    {{ loop.length }}{% endfor %}
{% for w in words %}{{ loop.first }}{{ loop.last }}{{ loop.previtem }}{{ loop.nextitem }}
    {{ loop.cycle(1, 2) }}{% endfor %}
{% for v in numbers if v > 1 %}{{ v }}{{ ',' if not loop.last }}{% else %}none{% endfor %}
{% for v in numbers if v > 9 %}{{ v }}{% else %}none{% endfor %}{% for v in missing %}{% else %}!{% endfor %}
{% for v in numbers %}{% if v < 0 %}{% continue %}{% elif v == 1 %}{% break %}{% endif %}{{ v }}{% endfor %}
{% for a in 'xy' %}{% for b in range(3) %}{% if b == 2 %}{% break %}{% endif %}{{ b }}{% endfor %}
    {{ loop.index }}{% endfor %}
{% for k, v in table.items() %}{{ k }}={{ v }};{% endfor %}{% for a, (b, c) in [(1, (2, 3))] %}
    {{ c }}{{ a }}{% endfor %}
{% set t = 0 %}{% for v in numbers %}{% set t = t + v %}{{ t }} {% endfor %}{{ t }}{{ v }}
{% set ns = namespace({'u': 1}, t=0) %}{% for v in numbers %}{% set ns.t = ns.t + v %}{% endfor %}{{ ns.t }}{{ ns }}
{% if n %}{% set inner = 1 %}{% endif %}{{ inner }}{% set a, b = 1, 2 %}{{ b, a }}
{% set t %} a{{ n }} {% endset %}[{{ t }}]{% set u | trim | upper %} b {% endset %}[{{ u }}]
{% filter upper | replace('A', '_') %}banana{% endfilter %}{% generation %}{{ n }}{% endgeneration %}
{% macro f(a, b=a + 1, c=none) %}{{ a }}{{ b }}{{ c }}{% endmacro %}{{ f(1) }} {{ f(1, c=3) }} {{ f(b=0, a=2) }}
{% macro f(k) %}{{ k }}{{ f(k - 1) if k }}{% endmacro %}{{ f(30) | length }}
{% macro f(a) %}{{ late }}{{ w }}{{ a is defined }}{% endmacro %}{% set late = 1 %}
    {% for w in words %}{{ f() }}{% endfor %}
{% raw %}{{ n }} {% if %}{% endraw %} {# {{ ignored }} #} { } {{ '}}' }} {{ {'a': {'b': 1}} }}
{% set l = [1] %}{% set _ = l.append(2) %}{% set _ = l.extend('ab') %}{{ l.pop(0) }}{{ l.pop() }}
    {{ l }}{{ l.index('a') }}
{% set d = dict(a=1, b=2, c=3) %}{% set _ = d.update({'z': 0}, b=5) %}{{ d.pop('a') }}
    {{ d.pop('q', 9) }}{{ d }}{{ d.z }}
{{ 'a\tb\x41\u00e9\U0001F600\101\q\\' "\"" }} {{ ['\x00\x7f\xa0\u200b', "it's", '"\''] }}
{{ 1e3 }} {{ 1e16 }} {{ 1.5e-5 }} {{ 0.0001 }} {{ 1_000 }} {{ 0.1 + 0.2 }} {{ -0.0 }} {{ 123456789012345.678 }}
{{ 2 ** 3 ** 2 }} {{ -2 ** 2 }} {{ 2 ** -1 }} {{ 1 ~ 2 * 3 }} {{ -n | abs }} {{ not 1 == 2 }} {{ 1 < n <= 7 != 8 }}
{{ table | tojson }} {{ table | tojson(indent=2) }} {{ table | tojson(ensure_ascii=true, sort_keys=true) }}
{{ [[], {}, {1: 2.0, none: 1, true: '\x01\b\f\x7f'}] | tojson(indent='\t') }}
    {{ table | tojson(separators=(',', ':')) }}
{{ '{"a": [1, 2.5, null, {"b": "\\u00e9"}], "c": true}' | from_json }}
{{ table['items'] }} {{ table.items is callable }} {{ people.0.tags.0 }}
{{ people[:2] | map(attribute='tags.0') | list }} {{ people | map(attribute='tags', default='-') | list }}
{{ people | selectattr('age', 'equalto', 30) | map(attribute='name') | join(', ') }}
    {{ people | rejectattr('tags') | list }}
{{ people | sort(attribute='age', reverse=true) | join('', 'name') }} {{ people | sum('age') }}
    {{ people | min(attribute='name') }}
{{ words | map('upper') | tojson }} {{ table.keys() | tojson }}
{{ words | unique | list }} {{ table | dictsort }} {{ table | dictsort(true, reverse=true) }}
    {{ table | items | first }}
{{ 'yes' if [] | select else 'no' }} {{ none | map('upper') | list }} {{ {1: 'a'}[1.0] }} {{ {(1, 2): 3}[(1, 2)] }}
{{ '{} {}{{}}'.format(1, 'a') }} {{ '{1}{0}{k}'.format(1, 2, k=[3]) }}
    {{ '%s=%d%% %r' % ('a', 2.5, 'b') }} {{ '%s' | format(1) }}
{{ 'a\n\nb\n' | indent(2) }}|{{ 'a\n\nb' | indent('> ', true, true) }}|{{ '<a href="x">&\'' | e }}
{{ '<' + ('<' | safe) + '>' }} {{ '<' ~ ('<' | safe) }} {{ '<' | e | e }} {{ ('<' | safe | string) + '&' }}
{{ 2.675 | round(2) }} {{ 2.5 | round }} {{ 2.1 | round(0, 'ceil') }} {{ ' 12 ' | int }}
    {{ 'ff' | int(base=16) }} {{ '1.9' | int }}
{{ 'Ωμέγα Привет Łódź straße' | upper }} {{ 'ΩΜΈΓΑ ПРИВЁТ ŁÓDŹ Ÿ' | lower }}
    {{ "it's a-b" | title }} {{ "it's a-b".title() }}
{{ range(5, 0, -2) | list }} {{ range(3)[-1] }} {{ strftime_now('%Y') | length }}
    {{ 'trim' is filter }} {{ n is in range(9) }}
"""

FAILING = r"""
{{ missing.name }}
{{ missing[0] }}
{{ missing() }}
{{ 'a' + missing }}
{{ 'a' + none }}
{{ 1 // 0 }}
{{ n | length }}
{{ n | no_such_filter }}
{{ n is no_such_test }}
{{ s | trim(colour=1) }}
{{ missing | tojson }}
{{ '{' | from_json }}
{{ '{}'.format() }}
{{ range(100001) }}
{% for a, b in [[1]] %}{% endfor %}
{% for a in none %}{% endfor %}
{% set table.a = 1 %}
{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}
{% macro f(a) %}{% endmacro %}{{ f(b=2) }}
{% if n %}
{% if n %}{% endfor %}
{% break %}
{% for a in s %}{% macro f() %}{% break %}{% endmacro %}{% endfor %}
{% include 'other' %}
{{ 1 + }}
{{ (1 }}
{{ 'open }}
{{ '\x4' }}
{{ f(a=1, 2) }}
{# open
{{ n
"""


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize(("sources", "kind"), [(RENDERING, "text"), (FAILING, "error")], ids=["rendering", "failing"])
def test_examples(sources, kind):
    lines = sources.strip().replace("\n    ", " ").split("\n")
    outcomes = compare([(line, VARIABLES) for line in lines])
    assert [line for line, outcome in zip(lines, outcomes, strict=True) if outcome.kind != kind] == []


def test_integers_beyond_64_bits_are_exact():
    values = [2**63, 2**64 - 1, 2**64, 2**64 + 1, -(2**63) - 1, -(2**63), 2**63 - 1, 12345678901234567890123, -(7**700)]
    sources = [
        "{{ a }} {{ a | tojson }} {{ [a] }} {{ a | string }} {{ a | int }} {{ '%d' % a }} {{ a | tojson | from_json }}",
        "{{ a is integer }} {{ a is number }} {{ a is float }} {{ a is string }} {{ a is sequence }} {{ not a }}",
        "{{ a == b }} {{ a < b }} {{ a >= b }} {{ a in [b] }} {{ {a: 1, b: 2} }}",
    ]
    outcomes = compare([(source, {"a": a, "b": b}) for source in sources for a in values for b in values])
    assert all(outcome.kind == "text" for outcome in outcomes)


# Each capital in a form stands for a smaller expression: a String, Integer, Real, List, Dict, Boolean or Anything.
LEAVES = {
    "S": ["s", "''", "'a'", "'l'", "' '", "'a,b,,c'", "'ö'", r"'\n x\r\ny \u3000'", "'12'", '"it\'s"', "'aAa bB'"],
    "I": ["n", "0", "1", "2", "3", "-1", "-2", "-9", "true"],
    "R": ["x", "0.5", "3.0", "1e-7", "0.1"],
    "L": ["words", "numbers", "[]", "[1, 2]", "(2, 1)"],
    "D": ["table", "{}", "people[0]"],
    "B": ["true", "false"],
    "A": ["none", "missing"],
}
FORMS = {
    "S": "S + S; A ~ A; S * I; S[I:I]; S[I::I]; S[:I:I]; S[I] ~ ''; A | string; A | trim; S | trim(S); S.strip(); "
    "S.lstrip(S); S.rstrip(S); S.replace(S, S); S | replace(S, A, I); S | upper; S.lower(); S | title; S.title(); "
    "S | capitalize; L | join(S); S.join(S); A | tojson; A | tojson(true, I); S | indent(I, B, B); S | reverse; "
    "S.removeprefix(S); S.removesuffix(S); '<{}>'.format(A); '%s-%d' % (A, I)",
    "I": "I + I; I - I; I * I; I // I; I % I; I ** 2; -I; +I; A | length; I | abs; R | int; S | int(I); S.find(S); "
    "S.rfind(S); S.count(S); L.count(A); L | sum",
    "R": "R + I; R - R; R * R; I / I; R / R; R // R; R % R; I % R; -R; R | round(1); S | float; R | abs",
    "L": "L + L; L * I; L[I:]; L[I:I:I]; [A, A]; (A,); S.split(); S.split(S); S.split(S, I); S.rsplit(S, I); "
    "S.split(none, I); S.rsplit(none, I); S.splitlines(B); A | list; L | sort; L | sort(B, B); L | reverse | list; "
    "L | unique | list; L | select | list; L | reject('eq', A) | list; L | select('string') | list; "
    "L | map('string') | list; D.keys() | list; D.values() | list; D.items() | list; D | dictsort; "
    "range(I, I, I) | list",
    "D": "{S: A, S: A}; {I: A}; dict(D, b=A)",
    "B": "A == A; A != A; I < R; S <= S; L > L; A >= A; I < I < I; A in L; S in S; S not in D; not A; S.startswith(S); "
    "S.endswith((S, S)); A is defined; A is none; A is string; A is number; A is integer; A is float; A is mapping; "
    "A is iterable; A is sequence; A is boolean; A is not true; A is false; I is odd; I is divisibleby(I); S is lower",
    "A": "A and A; A or A; A if A else A; A if B; L[I]; D[S]; D.b; D.get(S); D.get(S, A); A | default(A); "
    "A | d(A, true); L | first; L | last; L | min; L | max; A + A",
}


def expression(chooser, kind, depth):
    if kind == "A" and chooser.random() < 0.7:
        kind = chooser.choice("SIRLDB")
    if depth == 0 or chooser.random() < 0.2:
        return chooser.choice(LEAVES[kind])
    form = chooser.choice(FORMS[kind].split("; "))
    return "".join(f"({expression(chooser, part, depth - 1)})" if part in FORMS else part for part in form)


def test_random_expressions():
    chooser = random.Random(1)
    sources = [f"{{{{ [{expression(chooser, chooser.choice('SSIRLLDBA'), 3)}] }}}}" for _ in range(4000)]
    outcomes = compare([(source, VARIABLES) for source in sources])
    assert sum(outcome.kind == "text" for outcome in outcomes) > len(sources) / 2


def test_random_precedence():
    chooser = random.Random(2)
    joints = ["+", "-", "*", "//", "%", "~", "==", "<", "and", "or", "and not", "if n else", "in numbers or"]
    operands = ["1", "2", "0", "n", "-n", "-3 | abs", "n is odd or 5", "numbers[2]", "x | int"]
    sources = [
        "{{ " + "".join(f"{chooser.choice(operands)} {chooser.choice(joints)} " for _ in range(4)) + "3 }}"
        for _ in range(1000)
    ]
    outcomes = compare([(source, VARIABLES) for source in sources])
    assert sum(outcome.kind == "text" for outcome in outcomes) > len(sources) / 2


def test_random_white_space():
    chooser = random.Random(3)

    def gap():
        return "".join(chooser.choices(["", " ", "\t", "\n", "\n", "\r\n", "\r", "a", "\u00a0"], k=3))

    def tag(opener, inside, closer):
        after = chooser.choice(["", "", "-"] if opener == "{{" or inside == "raw" else ["", "", "-", "+"])
        return f"{gap()}{opener}{chooser.choice(['', '', '-', '+'])} {inside} {after}{closer}{gap()}"

    def piece():
        first, last = chooser.choice([("if n", "endif"), ("for i in 'ab'", "endfor"), ("raw", "endraw")])
        middle = chooser.choice([tag("{{", "n", "}}"), tag("{#", "note", "#}"), ""])
        return tag("{%", first, "%}") + middle + tag("{%", last, "%}")

    outcomes = compare([(piece() + piece(), VARIABLES) for _ in range(1000)])
    assert all(outcome.kind == "text" for outcome in outcomes)
