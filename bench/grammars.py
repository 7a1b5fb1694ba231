#!/usr/bin/env python3
"""Times grammars on the host, and prints a Markdown table of microseconds.

A fresh grammar follows two different answers, token by token. The first meets every state cold.
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from random import Random
from statistics import mean, median
from typing import Any

from programs import print_row, print_titles

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
WORDS = (ROOT / "LICENSE").read_text().split()
RUNS = 5


def prose(rng: Random, words: int) -> str:
    start = rng.randrange(len(WORDS) - words)
    return " ".join(WORDS[start : start + words])


def record(**properties: object) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def text(**keywords: object) -> Json:
    return {"type": "string", **keywords}


ORDER = record(
    id=text(format="uuid"),
    placed=text(format="date-time"),
    status={"enum": ["open", "paid", "shipped"]},
    customer=record(name=text(maxLength=80), email=text(format="email"), note={"anyOf": [text(), {"type": "null"}]}),
    lines={
        "type": "array",
        "maxItems": 50,
        "items": record(
            code=text(pattern=r"^[A-Z]{3}-\d{4}$"),
            description=text(minLength=1, maxLength=300),
            quantity={"type": "integer", "minimum": 1, "maximum": 999},
            price={"type": "number", "exclusiveMinimum": 0},
        ),
    },
)
TOOLS = {
    f"{verb}_{noun}": record(path=text(), content=text(), line={"type": "integer", "minimum": 0})
    for verb in ("read", "write", "edit", "find", "list")
    for noun in ("file", "note", "page", "table")
}


def order(rng: Random) -> str:
    lines = [
        {
            "code": f"ABC-{rng.randrange(1000, 9999)}",
            "description": prose(rng, 15),
            "quantity": rng.randrange(1, 999),
            "price": rng.randrange(1, 9999) / 100,
        }
        for _ in range(6)
    ]
    customer = {"name": prose(rng, 2), "email": f"buyer{rng.randrange(99)}@example.org", "note": prose(rng, 30)}
    whole = {"id": f"{rng.getrandbits(32):08x}-e29b-41d4-a716-446655440000", "placed": "2024-05-17T09:30:00Z"}
    return json.dumps({**whole, "status": "paid", "customer": customer, "lines": lines}, indent=2)


def calls(rng: Random) -> str:
    def call() -> str:
        arguments = {"path": "docs/notes.md", "content": prose(rng, 60), "line": rng.randrange(999)}
        return f"<tool_call>\n{json.dumps({'name': rng.choice(list(TOOLS)), 'arguments': arguments})}\n</tool_call>"

    return f"{prose(rng, 40)}\n{call()}\n{call()}"


def nest(rng: Random) -> str:
    value: object = None
    for _ in range(100):
        value = {rng.choice(WORDS): [prose(rng, 2), value]}
    return json.dumps(value)


def sentence(rng: Random) -> str:
    return json.dumps(prose(rng, 140)[:1000].replace('"', ""))


def plain_words(rng: Random) -> str:
    return " ".join(re.findall("[a-z]+", prose(rng, 140).lower())[:100])


CASES: dict[str, tuple[Json, Callable[[Random], str]]] = {
    "JSON mode": ({"schema": {"type": "object"}}, order),
    "JSON nested 200 deep": ({"schema": {"type": "object"}}, nest),
    "Schema of an order": ({"schema": ORDER}, order),
    "Text, then calls of 20 tools": ({"tools": TOOLS}, calls),
    "`maxLength` 2,000": ({"schema": text(maxLength=2000)}, sentence),
    "`pattern` `^.{1,1000}$`": ({"schema": text(pattern="^.{1,1000}$")}, sentence),
    '`([a-z]+ " "){0,99} [a-z]+`': ({"gbnf": 'root ::= ([a-z]+ " "){0,99} [a-z]+'}, plain_words),
    '`([a-z]+ " "?){1,100}`': ({"gbnf": 'root ::= ([a-z]+ " "?){1,100}'}, plain_words),
}


def steps(runs: list[Json], answer: int, name: str) -> list[float]:
    """For each token, the median over the runs."""
    return [median(times) for times in zip(*(run["times"][answer][name] for run in runs), strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a GGUF file, of which only the vocabulary is read")
    parser.add_argument("--driver", default=ROOT / "build/test/grammar_driver", help="the program that ./test builds")
    options = parser.parse_args()

    print_titles(["Grammar", "Tokens", "Compile", "Mask, first answer", "Slowest", "Mask, second", "Copy and accept"])
    for name, (request, write) in CASES.items():
        rng = Random(1)
        line = json.dumps({**request, "timed": [write(rng), write(rng)]}) + "\n"
        command = [options.driver, options.model]
        output = subprocess.run(command, input=line * RUNS, text=True, stdout=subprocess.PIPE, check=True).stdout
        runs = [json.loads(result) for result in output.splitlines()]
        if "error" in runs[0]:
            sys.exit(f"{name}: {runs[0]['error']}")
        cold = steps(runs, 0, "allowed")
        times = [median(run["compile"] for run in runs), mean(cold), max(cold)]
        times += [mean(steps(runs, 1, "allowed")), mean(steps(runs, 0, "accept"))]
        print_row([name, len(cold), *(f"{time:,.{0 if time >= 10 else 1}f}" for time in times)])
    print(f"\nThe trie took {runs[0]['trie'] / 1000:.0f} ms.")


if __name__ == "__main__":
    main()
