"""Grammars made from schemas, judged by the jsonschema package."""

import enum
import ipaddress
import itertools
import json
import random
import re
import uuid
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal

import pydantic
import pytest
import schema_driver
from pydantic import Field
from schema_driver import (
    DRAFT_4,
    DRAFT_7,
    INTEGER,
    NULL,
    STRING,
    dumps,
    exact,
    parse_without_duplicates,
    random_schema,
    record,
    samples_of,
    validator,
)

drive, matched = schema_driver.drive, schema_driver.matched


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(9, ge=0, le=9)


class Dog(pydantic.BaseModel, extra="allow"):
    kind: Literal["dog"] = "dog"
    size: Size = Size.SMALL


class Owner(pydantic.BaseModel):
    pet: Cat | Dog = Field(discriminator="kind")
    age: float | None = Field(None, gt=0, lt=150)
    place: tuple[int, str] = (0, "")
    scores: dict[Annotated[str, Field(pattern="^k[0-9]$")], int] = Field({}, min_length=1)
    counts: dict[Size, int] = {}
    sizes: set[Size] = Field(default_factory=set)
    price: Decimal = Field(0, max_digits=6, decimal_places=2)
    site: pydantic.HttpUrl | None = None
    born: date | None = None
    heirs: list["Owner"] = Field([], max_length=2)


# As zod 3 and 4 write them.
EMAIL = r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$"
ZOD = {
    "$schema": DRAFT_7,
    **record(
        ["count"],
        count={"type": "integer", "minimum": -9007199254740991, "maximum": 9007199254740991},
        again={"$ref": "#/properties/count"},
        mail={"type": "string", "format": "email", "pattern": EMAIL},
        clock={"type": "string", "format": "time", "pattern": r"^(?:[01]\d|2[0-3]):[0-5]\d$"},
        maybe={"anyOf": [{"not": {}}, {"type": ["string", "null"]}]},
        pair={"type": "array", "items": [STRING], "additionalItems": INTEGER, "minItems": 1},
        children={"type": "array", "items": {"$ref": "#"}, "maxItems": 2},
    ),
    "additionalProperties": False,
}

BIG = 12345678901234567890123

# A schema, and values that its grammar must take.
SCHEMAS = {
    "any": (True, [None, True, -1.5e-7, 'é"\\\n😀', [], {}, {"a": [1, {"b": []}]}]),
    "object": ({"type": "object"}, [{}, {"a": 1, "": None}]),
    "optional": (record(["b"], a=INTEGER, b=STRING, c=NULL), [{"b": ""}, {"a": 1, "b": "x", "c": None}]),
    "required first": (record(["b"], a=INTEGER, b=STRING, c=NULL), [{"b": "", "a": 1, "c": None}]),
    "set": ({"items": {"enum": [1, 2, 3, 4]}, "uniqueItems": True, "minItems": 2, "maxItems": 3}, [[4, 1], [2, 3, 1]]),
    "many constants": ({"oneOf": [{"const": i, "title": f"{i}"} for i in range(1000)]}, [999]),
    "many tags": ({"oneOf": [record(a=NULL, tag={"const": i}) for i in range(300)]}, [{"a": None, "tag": 299}]),
    "all optional": (record([], a=INTEGER, b=False, c=NULL), [{}, {"c": None}, {"a": 1, "c": None}]),
    "undeclared": ({**record(["z"], a=NULL), "additionalProperties": INTEGER}, [{"z": 1, "az": 2, "": 3}]),
    "odd names": (record(**{'"\\\n': NULL, "é|(": NULL}) | {"additionalProperties": True}, []),
    "few properties": ({"additionalProperties": NULL, "minProperties": 1, "maxProperties": 2}, [{"a": None}]),
    "names": ({"propertyNames": {"maxLength": 2, "pattern": "^a"}, "type": "object"}, [{"a": 1, "ab": 2}]),
    "patterns": ({"patternProperties": {"a": INTEGER, "b": {"minimum": 5}}, "additionalProperties": NULL}, [{"ab": 7}]),
    "enum": ({"enum": [1, "a\n", None, [1, {"b": 2.5}], {}]}, [1, "a\n", None, [1, {"b": 2.5}], {}]),
    "narrowed enum": ({"enum": ["a", "bb", "cc", 1], "type": "string", "minLength": 2, "pattern": "b"}, ["bb"]),
    "length": ({"type": "string", "minLength": 2, "maxLength": 3}, ["ab", "😀\n語"]),
    "pattern and length": ({"pattern": '^[a-c"\\\\\n\x01]+$', "minLength": 3, "maxLength": 5}, ['a"\\\n\x01']),
    "array": ({"items": INTEGER, "minItems": 2, "maxItems": 4}, [[1, 2], [1, 2, 3, 4]]),
    "tuple": ({"prefixItems": [NULL, STRING, False]}, [[], [None], [None, ""]]),
    "long tuple": ({"prefixItems": [NULL], "minItems": 3}, [[None, 1, "a"]]),
    "allOf": ({"allOf": [record(a=INTEGER), record(a={"minimum": 3}, b=NULL)]}, [{"a": 3, "b": None}]),
    "anyOf beside properties": (
        {**record([], a=NULL, b=NULL), "anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{"a": None}, {"b": None}],
    ),
    "oneOf": ({"oneOf": [record(a=NULL), record(b=NULL), {"type": "integer", "maximum": 0}, {"const": 4}]}, [4, -1]),
    "escaped reference": ({"$ref": "#/$defs/a~1b%20c/anyOf/0", "$defs": {"a/b c": {"anyOf": [NULL]}}}, [None]),
    "ambiguous recursion": (
        {"anyOf": [record(x={"$ref": "#"}, y=NULL), record(x={"$ref": "#"}, z=NULL), NULL, INTEGER, STRING]},
        [json.loads('{"x":' * 60 + "1" + ',"z":null}' * 60)],
    ),
    "draft 4": ({"$schema": DRAFT_4, "type": "integer", "minimum": 1, "exclusiveMinimum": True, "maximum": 3}, [2, 3]),
    "huge bounds": ({"minimum": 1e30, "maximum": 1.7976931348623157e308}, [10**31]),
    "tiny bounds": ({"exclusiveMinimum": 0, "exclusiveMaximum": 1e-20}, []),
    "property counts": (
        record(["b"], a=NULL, b=NULL, c=NULL) | {"minProperties": 2, "maxProperties": 2},
        [{"c": None, "b": None}],
    ),
    "distinct keys": ({"additionalProperties": NULL, "minProperties": 3}, [{"a": None, "b": None, "": None}]),
    "listed keys": ({"propertyNames": {"enum": ["a", "ab"]}, "additionalProperties": NULL}, [{"ab": None, "a": None}]),
    "few keys": ({"propertyNames": {"pattern": "^[ab]{1,2}$"}, "additionalProperties": {"$ref": "#"}}, []),
    "big constants": ({"enum": [BIG, -BIG, [BIG + 1], {"a": 7**700}]}, [BIG, -BIG, [BIG + 1], {"a": 7**700}]),
    "big bounds": ({"type": "integer", "exclusiveMinimum": BIG, "maximum": BIG + 2}, [BIG + 1, BIG + 2]),
    "big bound on enum": ({"enum": [BIG, BIG + 1, BIG + 2], "minimum": BIG + 1, "multipleOf": 2}, [BIG + 1]),
    "big integers": ({"items": {"anyOf": [INTEGER, {"minimum": 0}]}, "maxItems": BIG}, [[BIG, -BIG, 2**256]]),
    "pydantic": (
        Owner.model_json_schema(),
        [
            {"pet": {"kind": "cat", "lives": 9}, "age": 0.5, "place": [1, "a"], "scores": {"k1": 2}, "price": "-1.50"},
            {"pet": {"kind": "dog", "x": 1}, "counts": {"s": 1}, "sizes": ["l"], "heirs": [{"pet": {"kind": "cat"}}]},
            {"pet": {"kind": "dog"}, "site": "https://example.org/a?b=%20#" + "c" * 200, "born": "1999-12-31"},
        ],
    ),
    "zod": (ZOD, [{"count": 2**53 - 1, "mail": "a.b@c.de", "clock": "09:30", "children": [{"count": 0, "again": 1}]}]),
}


@pytest.mark.parametrize("name", SCHEMAS)
def test_random_walks_satisfy_the_schema(drive, matched, name):
    schema, values = SCHEMAS[name]
    for sample in samples_of(drive(schema, walks=60)):
        validator(schema).validate(parse_without_duplicates(sample))
    if values:
        texts = dumps(values) + dumps(values, separators=",:") + dumps(values, indent=0 if "recursion" in name else 4)
        assert matched(schema, texts) == texts


def test_random_schemas_are_enforced_or_refused(drive):
    rng = random.Random(1)
    enforced = 0
    for _ in range(600):
        schema = random_schema(rng, 2)
        result = drive(schema, walks=8)
        if "error" in result:
            assert re.search("cannot be enforced|no value satisfies", result["error"]), schema
            assert "error" not in drive(schema, relax=True), schema
            continue
        enforced += 1
        for sample in filter(None, result["samples"]):
            # As a fraction, a large multiple loses nothing to the validator's division.
            assert validator(exact(json.dumps(schema))).is_valid(exact(sample)), (schema, sample)
    assert enforced > 300


def test_numbers_match_exactly_within_their_bounds(matched):
    rng = random.Random(2)
    marks = ["-120", "-10", "-9.5", "-1", "-0.05", "0", "0.05", "0.5", "1", "1.25", "9", "10", "99", "100", "1234"]
    steps = [Decimal(step) for step in ("-1", "-0.1", "-0.01", "0", "0.01", "0.1", "1")]
    texts = sorted({f"{(Decimal(mark) + step).normalize():f}" for mark in marks for step in steps})
    for _ in range(150):
        low, high = sorted(map(float, rng.sample(marks, 2)))
        schema = {rng.choice(["minimum", "exclusiveMinimum"]): low, rng.choice(["maximum", "exclusiveMaximum"]): high}
        schema |= {"multipleOf": rng.choice([0.01, 0.25, 1, 3, 10])}
        schema = dict(rng.sample(list(schema.items()), rng.randint(1, 3))) | {"type": rng.choice(["integer", "number"])}
        expected = [text for text in texts if validator(exact(json.dumps(schema))).is_valid(exact(text))]
        assert matched({"anyOf": [schema, NULL]}, [*texts, "01", "-0", "1.", ".5", "-"]) == expected, schema


def random_pattern(rng, depth):
    if depth == 0:
        return rng.choice(["a", "b", "1", ".", "[ab]", "[^a]", r"\d", r"\W", r"[\d\-]", r"\x61", ""])
    one, two = random_pattern(rng, depth - 1), random_pattern(rng, depth - 1)
    count = rng.choice(["*", "+", "?", "{2}", "{0,2}", "{2,}", "+?", "{0}"])
    forms = [one + two, f"({one}|{two})", f"(?:{one}){count}{two}", f"(?={one}){two}", f"(?!{one}){two}"]
    return rng.choice([*forms, *forms[:3], f"^{one}", f"{one}$"])


def test_patterns_agree_with_python(drive):
    rng = random.Random(3)
    words = ["".join(letters) for length in range(5) for letters in itertools.product("ab1-", repeat=length)]
    refused = 0
    for _ in range(300):
        pattern = rng.choice(["{}", "^{}$"]).format(random_pattern(rng, 3))
        result = drive({"anyOf": [{"pattern": pattern}, NULL]}, texts=dumps(words))
        if "repeats an anchor or a look-ahead" in result.get("error", ""):
            refused += 1
        else:
            assert result.get("matched") == [bool(re.search(pattern, word)) for word in words], (pattern, result)
    assert refused < 30


def moment(text):
    assert datetime.fromisoformat(text).tzinfo


FORMATS = {
    "date": (date.fromisoformat, ["2024-02-29", "2000-02-29"], ["2023-02-29", "1900-02-29", "2024-04-31"]),
    "date-time": (moment, ["2024-12-31T23:59:59.5+05:30"], ["2024-12-31T24:00:00Z", "2024-12-31"]),
    "time": (lambda text: moment(f"2024-01-01T{text}"), ["00:00:00Z"], ["00:60:00Z"]),
    "uuid": (uuid.UUID, ["550e8400-e29b-41d4-a716-446655440000"], ["550e8400"]),
    "uuid4": (uuid.UUID, ["550e8400-e29b-41d4-a716-446655440000"], ["550e8400-e29b-11d4-a716-446655440000"]),
    "ipv4": (ipaddress.IPv4Address, ["192.0.2.255"], ["192.0.2.256", "192.0.2.01"]),
    "ipv6": (ipaddress.IPv6Address, ["::", "2001:db8::1", "1:2:3:4:5:6:7:8"], ["1::2::3", "1:2:3:4:5:6:7::8"]),
    "duration": (None, ["P1Y2DT3M", "PT5S", "P2W"], ["P", "P1DT", "1D"]),
    "email": (None, ["a.b+c@mail.example.org"], ["a..b@example.org", "a@b", "a"]),
    "hostname": (None, ["a-b.example.org", "a.b.c.d.e"], ["-a", "a..b", "a" * 64]),
    "uri-reference": (None, ["https://example.org/a", "../a?b#c", "//host/a", ""], ["a b", ":a", "%"]),
    "uri-template": (None, ["/a/{b}{?c,d}"], ["{", "a}"]),
    "json-pointer": (None, ["", "/a~1b/0"], ["a", "/~2"]),
    "relative-json-pointer": (None, ["0#", "1/a"], ["/a", "01"]),
    "uri": (None, ["https://example.org:80/a?b=%2F#c", "urn:a:b", "file:///a"], ["a b", "/a", "http://a/%zz"]),
}


@pytest.mark.parametrize("name", FORMATS)
def test_formats(drive, matched, name):
    parse, good, bad = FORMATS[name]
    schema = {"type": "string", "format": name}
    assert matched(schema, dumps(good + bad)) == dumps(good)
    assert matched(schema | {"enum": good + bad}, dumps(good + bad)) == dumps(good)
    assert "no value satisfies" in drive(schema | {"const": bad[0]})["error"]
    for sample in samples_of(drive(schema, walks=100)) if parse else []:
        parse(json.loads(sample))


def test_formats_combine_with_other_keywords(drive, matched):
    both = {"allOf": [{"format": "ipv4"}, {"format": "hostname"}]}
    assert matched(both, dumps(["192.0.2.1", "example.org"])) == ['"192.0.2.1"']
    assert "no value satisfies" in drive({"format": "email", "pattern": "^a$"})["error"]


@pytest.mark.parametrize("bit_count", [8, 16, 32, 64, 128])
@pytest.mark.parametrize("is_signed", [False, True])
def test_integer_formats(matched, bit_count, is_signed):
    minimum = -(2 ** (bit_count - 1)) if is_signed else 0
    valid, invalid = [minimum, minimum + 2**bit_count - 1], [minimum - 1, minimum + 2**bit_count, 1.5]
    schema = {"format": f"{'' if is_signed else 'u'}int{bit_count}"}
    for other_keywords in [{}, INTEGER, {"type": "number", "maximum": 10**50}, {"enum": valid + invalid}]:
        assert matched(schema | other_keywords, dumps(valid + invalid)) == dumps(valid)


def make_resource(uri, value, **keywords):
    return {"$id": uri, "$defs": {"v": {"$anchor": "name", "const": value}}, **keywords}


@pytest.mark.parametrize("root_uri", ["https://example.org/a/root.json", "https://example.org"])
@pytest.mark.parametrize(
    "subschema",
    [
        make_resource("inner.json", 2, **{"$ref": "#/$defs/v"}),
        make_resource("inner.json", 2, allOf=[{"$ref": "#name"}]),
        make_resource("urn:example:inner", 2, **{"$ref": "#/$defs/v"}),
        make_resource("b/inner.json", 2, **{"$ref": "other.json#/$defs/v"}),
        make_resource("c/d/inner.json", 2, **{"$ref": "../.././b/other.json#name"}),
        {"$ref": "#name"},
        {"$ref": "b/other.json"},
        {"$ref": "#/$defs/other"},
        {"$ref": "#/$defs/other/allOf/0"},
        {"$ref": "/absolute.json#name"},
        {"$ref": "//example.org/absolute.json#/$defs/v"},
    ],
)
def test_references_resolve_against_the_nearest_id(matched, root_uri, subschema):
    schema = make_resource(root_uri, 1, **record(p=subschema))
    schema["$defs"]["other"] = make_resource("b/other.json", 3, allOf=[{"$ref": "#/$defs/v"}])
    schema["$defs"]["absolute"] = make_resource("https://example.org/absolute.json", 4)
    values = [{"p": value} for value in range(1, 5)]
    [expected] = filter(validator(schema).is_valid, values)
    assert matched(schema, dumps(values)) == dumps([expected])


@pytest.mark.parametrize(("dialect", "id_keyword"), [(DRAFT_4, "id"), (DRAFT_7, "$id")])
def test_identifiers_of_older_drafts(matched, dialect, id_keyword):
    inner = {id_keyword: "inner.json", "definitions": {"v": {"enum": [2]}}}
    pointer = {"$ref": "#/definitions/v"}
    schema = {"$schema": dialect, "definitions": {"v": {id_keyword: "#name", "enum": [1]}}}
    schema |= record(a={"$ref": "#name"}, b=inner | {"allOf": [pointer]}, c=inner | {id_keyword: "c.json"} | pointer)
    values = [dict(zip("abc", numbers, strict=True)) for numbers in itertools.product([1, 2], repeat=3)]
    assert matched(schema, dumps(values)) == dumps([{"a": 1, "b": 2, "c": 1}])


def test_json_is_strict_and_white_space_is_bounded(matched):
    bad = [
        " 1",
        "1 ",
        "[1,]",
        "[  1]",
        "[\n\n1]",
        "[\n" + " " * 41 + "1]",
        '"\n"',
        r'"\ud800"',
        r'"\x"',
        "01",
        "1" * 79,
    ]
    good = ["[\n" + " " * 40 + "1]", r'"\ud83d\ude00\u00e9\/"']
    assert matched({}, bad + good) == good
    assert matched({"maxLength": 1}, [r'"\ud83d\ude00"', '"ab"']) == [r'"\ud83d\ude00"']


def test_listed_properties_close_an_object_and_never_come_back_as_others(matched):
    assert matched(record([], a=NULL), ['{"b":1}', "{}"]) == ["{}"]
    schema = record([], a=NULL) | {"additionalProperties": True}
    assert matched(schema, ['{"a":1}', r'{"\u0061":1}', '{"b":1}']) == ['{"b":1}']


UNENFORCEABLE = [
    ("not", {"not": STRING}, 1),
    ("then", {"if": STRING, "then": {"minLength": 1}}, 1),
    ("uniqueItems", {"uniqueItems": True}, [1, 1]),
    ("minProperties", {"minProperties": 2, "propertyNames": {"pattern": "^a$"}}, {"a": 1}),
    ("minimum", {"minimum": 10**500}, 1),
    ("oneOf", {"oneOf": [INTEGER, {"type": "number"}]}, 1),
    ("multipleOf", {"multipleOf": 1009}, 1),
    ("pattern", {"pattern": r"(a)\1"}, "x"),
    ("pattern", {"pattern": "(a"}, "x"),
    ("pattern", {"pattern": "a.{30}$"}, "x"),
    ("pattern", {"pattern": "((a{999}){999}){999}"}, "x"),
    ("$ref", {"$ref": "other.json"}, 1),
    ("$ref", {"$ref": "#/$defs/missing"}, 1),
    ("$ref", {"$ref": "#/properties/x"}, 1),
    ("anyOf", {"anyOf": [{"$ref": "#/properties/x"}, NULL]}, None),
    ("type", {"type": "str"}, "x"),
    ("required", {"type": "string", "required": True}, "x"),
    ("minLength", {"minLength": -1}, "x"),
]


@pytest.mark.parametrize(("keyword", "schema", "value"), UNENFORCEABLE)
def test_what_cannot_be_enforced_is_refused_or_relaxed(drive, matched, keyword, schema, value):
    assert f"'{keyword}' at #/properties/x cannot be enforced" in drive(record(x=schema))["error"]
    texts = dumps([{"x": value}])
    assert matched(record(x=schema), [*texts, "{}"], relax=True) == texts


def test_a_tag_with_a_default_is_still_written(matched):
    texts = dumps([{"pet": {"kind": "cat"}}, {"pet": {}}, {"pet": {"lives": 1}}])
    assert matched(Owner.model_json_schema(), texts) == texts[:1]


def test_remarks_and_nulls_are_ignored(matched):
    schema = {"type": "string", "format": "binary", "title": 1, "x-own": {"not": 1}, "maxLength": None}
    assert matched(schema, ['"a"', "1"]) == ['"a"']


@pytest.mark.parametrize("schema", [False, {"enum": []}, record(a={"minimum": 2, "maximum": 1})])
def test_an_impossible_schema_is_refused(drive, schema):
    assert "no value satisfies" in drive(schema)["error"]


def nested(wrap, depth):
    value = {}
    for _ in range(depth):
        value = wrap(value)
    return value


@pytest.mark.parametrize("relax", [False, True])
def test_limits(drive, relax):
    choices = [{"anyOf": [{"minimum": i}, {"maximum": i}], "type": "null"} for i in range(40)]
    for words, schema in [
        ("128 levels", nested(lambda inner: {"items": inner}, 200)),
        ("128 levels", nested(lambda inner: {"allOf": [inner]}, 200)),
        ("128 levels", {"const": nested(lambda inner: [inner], 200)}),
        ("2000000 steps", {"allOf": choices}),
        ("limit of 1000000", {"minItems": 10**7}),
        ("4194304 bytes", {"enum": [f"{i}" + "x" * 5000 for i in range(1000)]}),
    ]:
        assert words in drive(schema, relax=relax)["error"]


def test_large_schemas_work(matched):
    names = [f"name{i}" for i in range(3000)]
    schema = record([], **{name: {"$ref": f"#/$defs/{name}"} for name in names})
    schema["$defs"] = {name: {"enum": names if name == "name7" else [name], "maxLength": 2**31} for name in names}
    good = dumps([{"name7": "name2999", "name2999": "name2999"}, {name: name for name in names[::10]}])
    assert matched(schema, [*good, '{"name8": "name7"}']) == good
