#!/usr/bin/env python3
"""Measures what a refusal costs past each limit, and how the cost of a job grows from its usual size to ten times that.

Times are the program's processor seconds. Memory is the rise of its peak, for a server, and otherwise the whole peak.
The exit status is 1 if a refusal takes a second or 200 MiB, or if a cost grows more than 15 times.
"""

import argparse
import json
import os
import random
import re
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from programs import add_common_flags, print_row, print_titles, run
from soak import SENTENCE, Server

MIB = 1 << 20
CHAT = "/v1/chat/completions"
USER = {"role": "user", "content": "a"}
# Below these, a ratio is noise.
LEAST_SECONDS, LEAST_MIB = 0.01, 2
Body = dict[str, Any] | str


@dataclass
class Cost:
    is_refused: bool
    seconds: float
    mib: float


def words(count: int) -> str:
    return " ".join(random.Random(1).choices(SENTENCE.split(), k=count // 3))[:count]


def tools(count: int) -> list[Any]:
    def parameters(number: int) -> dict[str, Any]:
        return {"type": "object", "properties": {f"a{number}": {"type": "string"}, "b": {"type": "integer"}}}

    return [{"type": "function", "function": {"name": f"f{i}", "parameters": parameters(i)}} for i in range(count)]


def turns(count: int) -> list[Any]:
    return [{"role": ["assistant", "user"][number % 2], "content": SENTENCE} for number in range(1, count + 2)]


def constrained(**field: object) -> tuple[str, Body]:
    return "/completion", {"prompt": "a", "n_predict": 1500, "ignore_eos": True, **field}


def nested(levels: int) -> dict[str, Any]:
    chain = {str(level): {"items": {"$ref": f"#/$defs/{level + 1}"}} for level in range(levels)}
    return {"$ref": "#/$defs/0", "$defs": chain | {str(levels): {}}}


def objects(count: int) -> dict[str, Any]:
    return {"anyOf": [{"properties": {f"{i}-{j}": {"type": "string"} for j in range(count)}} for i in range(count)]}


REFUSED_REQUESTS: dict[str, Callable[[], tuple[str, Body]]] = {
    "A body": lambda: (CHAT, " " * (17 * MIB)),
    "Nesting of JSON": lambda: (CHAT, "[" * (15 * MIB)),
    "Members of an object": lambda: (CHAT, {str(number): 0 for number in range(10**6)}),
    "Values in a body": lambda: (CHAT, '{"a":[' + "0," * 5 * 10**6 + "0]}"),
    "Strings in a body": lambda: (CHAT, '{"a":[' + '"",' * 5 * 10**6 + "0]}"),
    "The text of a prompt": lambda: (CHAT, {"messages": [{"role": "user", "content": "a" * 15 * MIB}]}),
    "The context": lambda: ("/completion", {"prompt": words(2 * MIB - 1)}),
    "Messages": lambda: (CHAT, {"messages": [USER] * 100_000}),
    "Tools": lambda: (CHAT, {"messages": [USER], "tools": tools(20_000)}),
    "A grammar's bytes": lambda: constrained(grammar="root ::= " + "[a] " * 3 * MIB),
    "A grammar's elements": lambda: constrained(grammar="root ::= " + "." * 3 * MIB),
    "A grammar's nesting": lambda: constrained(grammar="root ::= " + "(" * 3 * MIB),
    "A schema's size": lambda: constrained(json_schema=objects(360)),
    "A schema's values": lambda: constrained(json_schema={"enum": list(range(1000)) * 2000}),
    "A schema's nesting": lambda: constrained(json_schema=nested(10_000)),
    "A pattern's states": lambda: constrained(json_schema={"type": "string", "pattern": "^[ab]*a[ab]{40}$"}),
}
REFUSED_TEMPLATES = {
    "A template's steps": "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
    "A template's recursion": "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
    "A template's output": "{% set s = 'a' * 99999 %}{% for a in range(99999) %}{{ s }}{% endfor %}",
    "A template's memory": "{% set n = namespace(v=[], s='a' * 1000 * 9000) %}{% for a in range(999) %}"
    "{% set n.v = n.v + [n.s ~ a] %}{% endfor %}",
}
# Each takes the multiple of the usual size.
TOKENIZED: dict[str, Callable[[int], tuple[str, Body]]] = {
    "Tokenizing 1 MB": lambda times: ("/tokenize", {"content": words(times * 100_000)}),
    "Tokenizing one word of 1 MB": lambda times: ("/tokenize", {"content": words(times * 124_000).replace(" ", "")}),
}
ANSWERED: dict[str, Callable[[int], tuple[str, Body]]] = {
    "A prompt of 1 MB": lambda times: ("/completion", {"prompt": words(times * 100_000), "n_predict": 1}),
    "1,000 messages": lambda times: (CHAT, {"messages": turns(times * 100), "max_tokens": 1}),
    "200 tools": lambda times: (
        CHAT,
        {"messages": [USER], "tools": tools(times * 20), "tool_choice": "required", "max_tokens": 20},
    ),
    "Generating a 128K context": lambda times: constrained(n_predict=times * 13_107),
}


def gguf_headers() -> dict[str, bytes]:
    def header(keys: int, rest: bytes, tensors: int = 0) -> bytes:
        return struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest

    def texts(count: int, length: int) -> bytes:
        return struct.pack("<Q1sIIQ", 1, b"a", 9, 8, count) + (struct.pack("<Q", length) + b"a" * length) * count

    return {
        "A GGUF's tensors": header(0, b"", 10**6),
        "A GGUF's array items": header(1, texts(5 * 10**6, 0)),
        "A GGUF's header": header(1, texts(3 * 10**6, 16)),
    }


class Meter:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder = options, folder
        # Its one layer has a window, so the model's own work is linear too.
        self.windowed = folder / "windowed.gguf"
        run(options.ochre, "synth", "gemma-3-4b", "Q8_0", self.windowed, "--tiny", "--layers", 1)

    def request(self, model: Path, context: int, path: str, body: Body) -> Cost:
        chosen = {"model": model, "context": context, "flags": ""}
        server = Server(argparse.Namespace(**vars(self.options) | chosen), self.folder)
        process = server.process.pid
        clock = ~process << 3 | 2  # as clock_getcpuclockid makes it

        def peak() -> float:
            return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1024

        try:
            if not server.wait_for(server.is_ready):
                sys.exit(server.log())
            Path(f"/proc/{process}/clear_refs").write_text("5")
            seconds, mib = time.clock_gettime(clock), peak()
            with server.connect() as connection:
                with suppress(ConnectionError):
                    connection.request("POST", path, body if isinstance(body, str) else json.dumps(body))
                response = connection.getresponse()
                print(f"  {response.status} {response.read()[:150]!r}", file=sys.stderr)
            return Cost(400 <= response.status < 500, time.clock_gettime(clock) - seconds, peak() - mib)
        finally:
            server.process.kill()
            server.process.wait()

    def command(self, *arguments: object) -> Cost:
        # A child of this script would start with the script's own peak.
        report = self.folder / "time"
        timed = ["/usr/bin/time", "-o", report, "-f", "%U %S %M", self.options.ochre, *arguments]
        status = subprocess.run(list(map(str, timed)), stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL).returncode
        user, system, kib = map(float, report.read_text().split()[-3:])
        return Cost(status == 1, user + system, kib / 1024)

    def refusals(self) -> dict[str, Cost]:
        costs = {name: self.request(self.options.model, 4096, *make()) for name, make in REFUSED_REQUESTS.items()}
        path = self.folder / "input"
        for name, source in REFUSED_TEMPLATES.items():
            path.write_text(source)
            costs[name] = self.command("run", "-m", self.windowed, "--chat-template-file", path, "-p", "a")
        for name, header in gguf_headers().items():
            path.write_bytes(header)
            os.truncate(path, 1 << 30)
            costs[name] = self.command("inspect", path)
        for name, flag in [("A prompt's file", "-f"), ("A template's file", "--chat-template-file")]:
            costs[name] = self.command("run", "-m", self.windowed, flag, path)
        return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="a GGUF with a real tokenizer")
    add_common_flags(parser)
    options = parser.parse_args()
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        meter = Meter(options, Path(folder))
        refusals = meter.refusals()
        print_titles(["Past the limit on", "Seconds", "MiB"])
        for name, cost in refusals.items():
            print_row([name + ("" if cost.is_refused else " (not refused)"), f"{cost.seconds:.2f}", f"{cost.mib:.0f}"])
            passed &= cost.is_refused and cost.seconds < 1 and cost.mib < 200
        print()
        print_titles(["Job", "Seconds at a tenth", "In full", "MiB at a tenth", "In full"])
        for name, make in (TOKENIZED | ANSWERED).items():
            model, context = (options.model, 4096) if name in TOKENIZED else (meter.windowed, MIB)
            usual, large = (meter.request(model, context, *make(times)) for times in (1, 10))
            print_row([name, f"{usual.seconds:.3f}", f"{large.seconds:.3f}", f"{usual.mib:.1f}", f"{large.mib:.1f}"])
            passed &= not large.is_refused and large.seconds < 15 * max(usual.seconds, LEAST_SECONDS)
            passed &= large.mib < 15 * max(usual.mib, LEAST_MIB)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
