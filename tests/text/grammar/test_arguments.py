"""Key order, duplicate keys, and schemas in each notation for tool arguments."""

import itertools
import json
import random
import re

import pytest
import schema_driver
from schema_driver import INTEGER, NULL, STRING, dumps, exact, random_schema, record, samples_of, validator

drive, matched = schema_driver.drive, schema_driver.matched
CALL_SYNTAXES = ["hermes", "qwen-xml", "deepseek-v3.2", "gemma-4"]


@pytest.mark.parametrize("allows_others", [False, True])
def test_exactly_the_valid_key_sequences_match(matched, allows_others):
    schema = record(["b", "d"], a=NULL, b=NULL, c=NULL, d=NULL) | {"additionalProperties": allows_others}
    sequences = [keys for length in range(6) for keys in itertools.product("abcdx", repeat=length)]
    texts = {keys: "{" + ",".join(f'"{key}":null' for key in keys) + "}" for keys in sequences}
    expected = [
        text
        for keys, text in texts.items()
        if len(set(keys)) == len(keys) and validator(schema).is_valid(json.loads(text))
    ]
    assert matched(schema, list(texts.values())) == expected


def test_a_constant_object_matches_in_any_order(matched):
    texts = ['{"b":{"d":1,"c":2},"a":0}', '{"a":0,"b":{"c":2,"d":1}}', '{"a":0}']
    assert matched({"const": {"a": 0, "b": {"c": 2, "d": 1}}}, texts) == texts[:2]


@pytest.mark.parametrize("schema", [{}, {"type": "object"}, {"propertyNames": {"maxLength": 6}}])
def test_a_key_cannot_repeat_in_another_spelling(matched, schema):
    pairs = [("a", "a"), ("", ""), ("a", r"\u0061"), ("/", r"\/"), (r"\n", r"\u000A"), ("😀", r"\ud83d\uDE00")]
    invalid = [f'{{"{first}": 1, "x": {{"y": 1}}, "{second}": 1}}' for first, second in pairs]
    invalid += ['{"a": [{"b": 1, "c": {}, "b": 1}]}']
    valid = [r'{"a": {"a": {"a": 1}, "b": 1}, "b": [{"a": 1}, {"a": "a"}], "ab": 1, "\\u0061": 1, "\u00e9": 1}']
    assert matched(schema, invalid + valid) == valid


def test_keys_stay_unique_when_a_branch_is_abandoned(matched):
    branches = [{"additionalProperties": NULL}, record(a=INTEGER, b={"type": "object"})]
    texts = [f'{{"k": {{"a": 1, "b": {{"k": 1}}}}, "{key}": {{"a": null}}}}' for key in "ak"]
    assert matched({"additionalProperties": {"anyOf": branches}}, texts) == texts[:1]


def test_a_required_key_must_come_within_32_undeclared_keys(matched):
    members = [(f"key{index}", None) for index in range(40)]
    texts = dumps([dict([*members[:count], ("a", None), *members[count:]]) for count in (0, 32, 33)])
    assert matched(record(a=NULL) | {"additionalProperties": True}, texts) == texts[:2]


def test_many_undeclared_keys(matched):
    text = dumps([{f"key{index}": index for index in range(2000)}])[0]
    assert matched({}, [text, text[:-1] + ', "key1234": 0}']) == [text]


SCHEMAS = {
    "reference": {"$ref": "#/$defs/all", "$defs": {"all": record(a={"$ref": "#/$defs/a"}), "a": {"enum": ["1", "x"]}}},
    "alternatives": {"anyOf": [record(a=STRING), record(a=INTEGER, b=NULL)]},
    "strings": record(a=STRING | {"minLength": 2, "maxLength": 3}, b={"pattern": '^[<|">]+$'}, c={"format": "date"}),
    "string or number": record(a={"anyOf": [{"pattern": "^[0-9]$"}, {"type": "integer", "minimum": 5}]}),
    "nested": record(["a"], a={"items": record(["c"], b=STRING, c={"type": "object"})}, d={"type": "boolean"}),
    "undeclared": {"additionalProperties": INTEGER, "minProperties": 2},
    "listed keys": {"propertyNames": {"enum": ["a", "b"]}, "additionalProperties": NULL, "minProperties": 2},
    "odd keys": record(**{"a b": NULL, "c:d": NULL, "e[0]": NULL}) | {"additionalProperties": STRING},
    "constant": {"const": {"a": "1", "b": [1, "x", None], "c": 12345678901234567890123}},
}


@pytest.mark.parametrize("call_syntax", CALL_SYNTAXES)
@pytest.mark.parametrize("name", SCHEMAS)
def test_parsed_calls_satisfy_the_schema(drive, call_syntax, name):
    for sample in samples_of(drive(SCHEMAS[name], call_syntax=call_syntax, walks=30)):
        validator(SCHEMAS[name]).validate(exact(sample))


@pytest.mark.parametrize("call_syntax", CALL_SYNTAXES[1:])
def test_random_parameters_are_enforced_or_refused(drive, call_syntax):
    rng = random.Random(4)
    sample_count = 0
    for _ in range(150):
        schema = record(a=random_schema(rng, 2))
        result = drive(schema, call_syntax=call_syntax, walks=4)
        if "error" in result:
            assert re.search("cannot be enforced|no value satisfies", result["error"]), schema
            continue
        for sample in filter(None, result["samples"]):
            sample_count += 1
            assert validator(exact(json.dumps(schema))).is_valid(exact(sample)), (schema, sample)
    assert sample_count > 200
