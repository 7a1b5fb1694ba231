"""Fixtures and helpers for the tests that run schemas through grammar_driver."""

import json
import subprocess
from fractions import Fraction

import jsonschema
import pytest


@pytest.fixture(scope="module")
def drive(binary):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([binary.parent / "grammar_driver"], **pipes) as driver:

        def ask(schema, **request):
            print(json.dumps({"schema": schema, **request}), file=driver.stdin, flush=True)
            return json.loads(driver.stdout.readline())

        yield ask


@pytest.fixture(scope="module")
def matched(drive):
    def run(schema, texts, **request):
        result = drive(schema, texts=texts, **request)
        assert "error" not in result, (schema, result["error"])
        return [text for text, fits in zip(texts, result["matched"], strict=True) if fits]

    return run


def samples_of(result):
    assert "error" not in result, result["error"]
    samples = [sample for sample in result["samples"] if sample is not None]
    assert len(samples) > len(result["samples"]) / 2
    return samples


def validator(schema):
    return jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)(schema)


def dumps(values, **options):
    return [json.dumps(value, ensure_ascii=False, **options) for value in values]


def record(required=None, **properties):
    return {"type": "object", "properties": properties, "required": list(properties) if required is None else required}


INTEGER, STRING, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}
DRAFT_4, DRAFT_7 = (f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 7))


def exact(text):
    def number(digits):
        return int(Fraction(digits)) if Fraction(digits).denominator == 1 else Fraction(digits)

    return parse_without_duplicates(text, parse_float=number)


def random_schema(rng, depth):
    def inner():
        return random_schema(rng, depth - 1)

    def some(choices):
        return rng.sample(choices, rng.randint(1, 3))

    makers = {
        "type": lambda: some(["null", "boolean", "integer", "number", "string", "array", "object"]),
        "enum": lambda: some([None, True, 0, 1.0, 2.5, "", "a", "ab", [], [1, 1], {}, {"a": 1}]),
        "pattern": lambda: rng.choice(["^a", "b$", "^[ab]*$"]),
        "required": lambda: some("abc"),
        "multipleOf": lambda: rng.choice([2, 3, 0.5]),
        "propertyNames": lambda: rng.choice([{"enum": ["a", "b"]}, {"maxLength": 1}]),
        "uniqueItems": lambda: True,
    }
    counts = [side + what for side in ("min", "max") for what in ("imum", "Length", "Items", "Properties")]
    makers |= dict.fromkeys([*counts, "exclusiveMinimum"], lambda: rng.randint(0, 3))
    if depth > 0:
        makers |= dict.fromkeys(["items", "additionalProperties"], inner)
        makers |= dict.fromkeys(["anyOf", "oneOf", "allOf", "prefixItems"], lambda: [inner(), inner()])
        makers |= dict.fromkeys(["properties", "patternProperties"], lambda: {name: inner() for name in some("abc")})
    if rng.random() < 0.1:
        return rng.random() < 0.6
    return {name: makers[name]() for name in rng.sample(list(makers), rng.randint(1, 4))}


def parse_without_duplicates(text, **options):
    def build_object(pairs):
        assert len(dict(pairs)) == len(pairs), text
        return dict(pairs)

    return json.loads(text, object_pairs_hook=build_object, **options)
