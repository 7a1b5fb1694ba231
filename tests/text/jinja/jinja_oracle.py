"""Renders templates both with our interpreter and with Python's Jinja2, set up as transformers sets it up."""

import copy
import functools
import json
import os
import subprocess
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import jinja2.ext
import jinja2.nodes
import jinja2.parser
import jinja2.sandbox

Case = tuple[str, dict[str, Any]]


class Outcome(NamedTuple):
    kind: str  # "text", "refusal" or "error"
    text: str

    def agrees_with(self, other: "Outcome") -> bool:
        if self.kind != other.kind:
            return False
        if self.kind == "refusal":
            return self.text.endswith(other.text)
        return self.kind == "error" or self.text == other.text


class RefusalError(Exception):
    pass


class Generation(jinja2.ext.Extension):
    tags = {"generation"}

    def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def refuse(message: object) -> None:
    raise RefusalError(str(message))


def listed(value: Any) -> list[Any]:
    if isinstance(value, jinja2.Undefined):
        raise TypeError("an undefined value has no JSON form")
    return list(value)


def to_json(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys, default=listed
    )


@functools.cache
def environment() -> jinja2.Environment:
    # Wider than transformers': lists may be changed, `tojson` takes a generator, and there is `from_json`.
    # The optimizer is off, since it moves errors from the time of rendering to that of compiling.
    result = jinja2.sandbox.SandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, optimized=False, extensions=[Generation, jinja2.ext.loopcontrols]
    )
    result.filters.update(tojson=to_json, from_json=json.loads)
    result.globals.update(raise_exception=refuse, strftime_now=lambda pattern: datetime.now().strftime(pattern))
    return result


@functools.cache
def compiled(source: str) -> jinja2.Template:
    return environment().from_string(source)


def render_in_python(source: str, variables: dict[str, Any]) -> Outcome:
    try:
        return Outcome("text", compiled(source).render(copy.deepcopy(variables)))
    except RefusalError as refusal:
        return Outcome("refusal", str(refusal))
    except Exception as error:
        return Outcome("error", repr(error))


def render_in_ochre(cases: Sequence[Case]) -> list[Outcome]:
    program = Path(os.environ.get("OCHRE_BINARY", Path(__file__).parents[3] / "build/release/ochre"))
    requests = "".join(json.dumps({"source": source, "variables": variables}) + "\n" for source, variables in cases)
    driver = program.parent / "tests/text/jinja/jinja_driver"
    output = subprocess.run([driver], input=requests.encode(), stdout=subprocess.PIPE, check=True).stdout
    return [
        Outcome("text", answer["text"])
        if "text" in answer
        else Outcome("refusal" if answer["refused"] else "error", answer["error"])
        for answer in map(json.loads, output.splitlines())
    ]


def compare(cases: Sequence[Case]) -> list[Outcome]:
    """Fails unless both agree on every case. Returns the outcomes."""
    outcomes = render_in_ochre(cases)
    differences = []
    for (source, variables), ours in zip(cases, outcomes, strict=True):
        theirs = render_in_python(source, variables)
        # Rendering again covers a date that changed in between.
        if not ours.agrees_with(theirs) and not render_in_ochre([(source, variables)])[0].agrees_with(theirs):
            same = len(os.path.commonprefix([ours.text, theirs.text]))
            near = slice(max(0, same - 60), same + 140)
            shown = [f"{outcome.kind} {outcome.text[near]!r}" for outcome in (ours, theirs)]
            differences.append(f"{source[:300]!r}\n  ochre: {shown[0]}\n  Jinja2: {shown[1]}")
    if differences:
        raise AssertionError(f"{len(differences)} of {len(cases)} differ:\n" + "\n".join(differences[:5]))
    return outcomes
