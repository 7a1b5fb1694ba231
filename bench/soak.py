#!/usr/bin/env python3
"""Loads a server on loopback with clients that share prefixes and disconnect at random, and checks every answer.

Each request is first answered alone, with no cache. In the crowd, it must get that answer, or a start of it if the
client leaves. At the end the slots must be free, the connections' threads gone, and the memory level.
"""

import argparse
import http.client
import json
import os
import random
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from programs import add_common_flags, clean_environment, print_row, print_titles, run, thread_flags

PATIENCE = 600  # seconds
SENTENCE = "red ochre clay is ground with oil and spread on the wall where light falls each morning"
PLAIN_TEMPLATE = "{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}{{ 'a:' if add_generation_prompt }}"
CONSTRAINTS: list[dict[str, Any]] = [
    {"grammar": 'root ::= ([a-z]{1,8} " "){2,6} "."'},
    {"json_schema": {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}},
]


@dataclass
class Case:
    path: str
    body: dict[str, Any]
    alone: str = ""


class Server:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        command = [options.ochre, "serve", "-m", options.model, "-dev", options.device, *thread_flags(options)]
        if "tokenizer.chat_template" not in run(options.ochre, "inspect", options.model):
            (folder / "plain.jinja").write_text(PLAIN_TEMPLATE)
            command += ["--chat-template-file", folder / "plain.jinja"]
        command += ["-c", options.context, *shlex.split(options.flags), "--host", "127.0.0.1", "--port", 0]
        self.log_path = folder / "log"
        self.port = 0
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(list(map(str, command)), env=clean_environment(), stderr=log)

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def wait_for(self, condition: Callable[[], object], seconds: float = PATIENCE) -> bool:
        end = time.monotonic() + seconds
        while self.process.poll() is None and time.monotonic() < end:
            if condition():
                return True
            time.sleep(0.05)
        return False

    def is_ready(self) -> bool:
        if match := re.search(r"listening on \S+:(\d+)\s.* is ready", self.log(), re.S):
            self.port = int(match[1])
        return self.port != 0

    def connect(self) -> "closing[http.client.HTTPConnection]":
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE))

    def get(self, path: str) -> str:
        with self.connect() as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            if response.status != 200:
                raise ValueError(f"{path}: status {response.status}")
            return response.read().decode()

    def metric(self, name: str) -> float:
        return float(re.findall(rf"^{name} (\S+)", self.get("/metrics"), re.M)[0])

    def resident_mib(self) -> float:
        return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[0]) / 1024

    def count(self, what: str) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/{what}"))


def make_cases(count: int, rng: random.Random) -> list[Case]:
    def text(least: int, most: int) -> str:
        return " ".join(rng.choices(SENTENCE.split(), k=rng.randint(least, most)))

    prefixes = [text(words, words) for words in (1, 20, 50, 100)]
    cases = []
    for index in range(count):
        prefix, question = rng.choice(prefixes), text(1, 30)
        body: dict[str, Any] = {"max_tokens": rng.randint(4, 48), "temperature": rng.choice([0, 0, 0.8]), "seed": index}
        path = rng.choice(["/v1/completions", "/v1/chat/completions", "/v1/messages"])
        user = {"role": "user", "content": question}
        if path == "/v1/completions":
            body["prompt"] = f"{prefix}\n{question}"
        elif path == "/v1/messages":
            body |= {"system": prefix, "messages": [user]}
        else:
            body["messages"] = [{"role": "system", "content": prefix}, user]
        if path != "/v1/messages" and index % 3 == 0:
            body |= rng.choice(CONSTRAINTS)
        cases.append(Case(path, body))
    return cases


def text_of(reply: dict[str, Any]) -> str:
    """The reasoning and content of a response or an event, in any of the three shapes."""
    if "error" in reply:
        raise ValueError(reply["error"]["message"])
    parts = [choice.get("message") or choice.get("delta") or choice for choice in reply.get("choices", [])]
    parts += [*reply.get("content", []), reply.get("delta", {})]
    return "".join(
        part.get(key) or "" for part in parts for key in ("reasoning_content", "thinking", "content", "text")
    )


def ask(connection: http.client.HTTPConnection, case: Case, **fields: bool) -> Iterator[str]:
    """Yields nothing at first, once the request is sent, and then the pieces of the answer."""
    connection.request("POST", case.path, json.dumps(case.body | fields))
    yield ""
    with connection.getresponse() as response:
        if response.status != 200 or not fields.get("stream"):
            yield text_of(json.load(response))
            return
        for line in response:
            if line.startswith(b"data: {"):
                yield text_of(json.loads(line.removeprefix(b"data: ")))


def one_request(connection: http.client.HTTPConnection, case: Case, rng: random.Random) -> str:
    """Returns the outcome. A wrong answer is a ValueError."""
    streams, leaves = rng.random() < 0.6, rng.random() < 0.25
    last_piece = (rng.randrange(12) if streams else 0) if leaves else None
    answer, outcome = "", "streamed" if streams else "whole"
    for index, piece in enumerate(ask(connection, case, stream=streams)):
        answer += piece
        if index == last_piece:
            time.sleep(rng.random() * 0.05)
            connection.close()
            outcome = "disconnected"
            break
    if answer != (case.alone[: len(answer)] if outcome == "disconnected" else case.alone):
        raise ValueError(f"wrong answer: {answer!r}, but alone {case.alone!r}")
    return outcome


def client(server: Server, cases: list[Case], seed: int, end: float) -> Counter[str]:
    rng = random.Random(seed)
    outcomes: Counter[str] = Counter()
    with server.connect() as connection:
        while server.process.poll() is None and (not outcomes or time.monotonic() < end):
            case = rng.choice(cases)
            try:
                outcomes[one_request(connection, case, rng)] += 1
            except (OSError, ValueError, http.client.HTTPException) as fault:
                print(f"{case.path} {json.dumps(case.body)[-200:]}: {fault!r}", file=sys.stderr)
                outcomes["failed"] += 1
                connection.close()
    return outcomes


def soak(server: Server, options: argparse.Namespace) -> list[str]:
    """Prints the figures, and returns what went wrong."""
    if not server.wait_for(server.is_ready):
        return ["the server did not start"]
    cases = make_cases(options.cases, random.Random(options.seed))
    with server.connect() as connection:
        for case in cases:
            case.alone = "".join(ask(connection, case, cache_prompt=False))
        # Only now, since a GPU's runtime may start threads at first use. This connection has a descriptor.
        idle = (server.count("task"), server.count("fd") - 1)

    memory, health_seconds = [], []
    end = time.monotonic() + options.seconds
    with ThreadPoolExecutor(options.clients) as pool:
        clients = [pool.submit(client, server, cases, options.seed + index, end) for index in range(options.clients)]
        for _ in range(40):
            time.sleep(options.seconds / 40)
            if server.process.poll() is not None:
                return ["the server died"]
            memory.append(server.resident_mib())
            asked = time.monotonic()
            server.get("/health")
            health_seconds.append(time.monotonic() - asked)
            for path in ("/props", "/slots", "/metrics", "/v1/models"):
                server.get(path)
    outcomes: Counter[str] = sum((each.result() for each in clients), Counter())

    # The first half lets the cache, the grammars and the allocator fill.
    quarters = [statistics.median(memory[start : start + 10]) for start in range(0, 40, 10)]
    growth = quarters[3] - quarters[1]
    is_free = server.wait_for(lambda: not any(slot["is_processing"] for slot in json.loads(server.get("/slots"))), 60)
    is_tidy = server.wait_for(lambda: server.count("task") <= idle[0] and server.count("fd") <= idle[1], 60)
    print_titles(["Measure", "Value"])
    for name in ("whole", "streamed", "disconnected", "failed"):
        print_row([name, outcomes[name]])
    print_row(["distinct answers", len({case.alone for case in cases})])
    print_row(["tokens generated", f"{server.metric('llamacpp:tokens_predicted_total'):.0f}"])
    print_row(["tokens found in the cache", f"{server.metric('ochre:cached_tokens_total'):.0f}"])
    print_row(["slowest /health, ms", f"{max(health_seconds) * 1000:.0f}"])
    print_row(["resident MiB, by quarter", ", ".join(f"{each:.1f}" for each in quarters)])
    checks = {
        f"{outcomes['failed']} requests failed": outcomes["failed"] == 0,
        "every answer is the same, so the model can show no mix-up": len({case.alone for case in cases}) > 1,
        "slots are still busy": is_free,
        "threads or descriptors are left over": is_tidy,
        f"memory grew by {growth:.1f} MiB from the second quarter to the last": growth <= options.growth,
    }
    return [fault for fault, holds in checks.items() if not holds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    add_common_flags(parser)
    parser.add_argument("--clients", type=int, default=64, help="(64)")
    parser.add_argument("--seconds", type=float, default=600, help="(600)")
    parser.add_argument("--cases", type=int, default=96, help="distinct requests (96)")
    parser.add_argument("-c", "--context", type=int, default=4096, help="small, so that the cache fills (4096)")
    parser.add_argument("--growth", type=float, default=16, help="MiB by which memory may grow (16)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--flags", default="", help='further flags of the server: --flags="-np 8"')
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        server = Server(options, Path(folder))
        try:
            faults = soak(server, options)
        except (OSError, ValueError, http.client.HTTPException) as fault:
            faults = [repr(fault)]
        finally:
            server.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.process.wait(60)
            server.process.kill()
        if (status := server.process.wait()) != 0:
            faults.append(f"the server ended with status {status}")
        if faults:
            remarks = [line for line in server.log().splitlines() if not line.startswith("127.0.0.1 ")]
            sys.exit("\n".join([*remarks[:300], *(f"failed: {fault}" for fault in faults)]))
    print("passed")


if __name__ == "__main__":
    main()
