#!/usr/bin/env python3
"""Streams completions from `ochre serve` and llama-server on loopback, and prints their speeds as a Markdown table.

Both use their default sampling, and every prompt is new. Times are the client's. The peer is tried with each set of
`--peer-flags`, and its best figure for each measure is kept.
"""

import argparse
import json
import random
import selectors
import shlex
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from programs import add_common_flags, clean_environment, peer_device_flags, print_row, print_titles, run, thread_flags

PATIENCE = 600  # seconds
# In the vocabulary of `ochre synth`. The peer fails a request whose answer is not UTF-8.
STRAY_BYTES = range(128, 256)
# Short strings keep even a random model moving from one part of the schema to the next.
PERSON = {
    "name": {"type": "string", "maxLength": 40},
    "age": {"type": "integer", "minimum": 0, "maximum": 120},
    "role": {"enum": ["painter", "miner", "potter"]},
    "tags": {"type": "array", "items": {"type": "string", "maxLength": 12}, "maxItems": 3},
}
SCHEMA = {"type": "array", "minItems": 50, "items": {"type": "object", "properties": PERSON, "required": [*PERSON]}}


@contextmanager
def serving(*command: object) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [str(word) for word in (*command, "--host", "127.0.0.1", "--port", port)]
    print("+", shlex.join(words), file=sys.stderr, flush=True)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        server = subprocess.Popen(words, env=clean_environment(), stdout=log, stderr=log)
        try:
            while server.poll() is None:
                with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.05)
            else:
                log.seek(0)
                sys.exit(f"{log.read()[-2000:]}{words[0]}: failed with status {server.returncode}")
            yield port
        finally:
            server.terminate()
            server.wait()


def stream(port: int, bodies: list[dict[str, Any]]) -> tuple[list[float], float, int]:
    """Sends the requests at once. Gives the seconds to each first event and to the last, and the tokens generated."""
    replies: dict[socket.socket, bytearray] = {}
    firsts: dict[socket.socket, float] = {}
    with selectors.DefaultSelector() as selector:
        for _ in bodies:
            connection = socket.create_connection(("127.0.0.1", port))
            replies[connection] = bytearray()
            selector.register(connection, selectors.EVENT_READ)
        start = time.perf_counter()
        for connection, body in zip(replies, map(json.dumps, bodies), strict=True):
            head = f"POST /v1/completions HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Length: {len(body)}\r\n"
            connection.sendall(f"{head}Content-Type: application/json\r\nConnection: close\r\n\r\n{body}".encode())
        while selector.get_map():
            for key, _ in selector.select(PATIENCE) or sys.exit("the server does not answer"):
                assert isinstance(key.fileobj, socket.socket)
                reply = replies[key.fileobj]
                reply += (received := key.fileobj.recv(1 << 16))
                if key.fileobj not in firsts and b"data: {" in reply:
                    firsts[key.fileobj] = time.perf_counter() - start
                if not received or b"data: [DONE]" in reply[-40:]:
                    selector.unregister(key.fileobj)
                    key.fileobj.close()
        seconds = time.perf_counter() - start
    tokens = 0
    for reply in replies.values():
        events = [line for line in reply.splitlines() if line.startswith(b"data: {") and b'"completion_tokens"' in line]
        if not events:
            sys.exit(f"a request failed: {reply[-500:].decode(errors='replace')}")
        tokens += json.loads(events[-1].removeprefix(b"data: "))["usage"]["completion_tokens"]
    return list(firsts.values()), seconds, tokens


def measure(port: int, options: argparse.Namespace, constrains: bool) -> dict[str, float]:
    rng = random.Random(1)

    def body(prompt: int, generate: int) -> dict[str, Any]:
        fields = {"stream": True, "stream_options": {"include_usage": True}, "ignore_eos": True}
        bans = {"logit_bias": dict.fromkeys(STRAY_BYTES, False)}
        return {"prompt": rng.choices(range(256), k=prompt), "max_tokens": generate, **fields, **bans}

    def alone(**fields: object) -> float:
        firsts, seconds, tokens = stream(port, [body(8, 129) | fields])
        return (tokens - 1) / (seconds - firsts[0])

    samples: dict[str, list[float]] = {}
    for repetition in range(options.repetitions + 1):
        firsts, seconds, tokens = stream(port, [body(options.prompt, options.generate) for _ in range(options.streams)])
        found = {"one": alone(), "total": tokens / seconds, "median": statistics.median(firsts), "last": max(firsts)}
        if constrains:
            # A name of its own keeps the server from reusing what it learnt about the schema.
            fresh = {**PERSON, f"note{repetition}": {"type": "null"}}
            items = {"type": "object", "properties": fresh, "required": [*fresh]}
            found |= {"new schema": alone(json_schema=SCHEMA | {"items": items}), "schema": alone(json_schema=SCHEMA)}
        for name, value in found.items():
            samples.setdefault(name, []).append(value)
    return {name: statistics.median(values[1:]) for name, values in samples.items()}  # the first round warms up


def compare(model: Path, options: argparse.Namespace) -> None:
    context = options.streams * (options.prompt + options.generate + 256)
    shared = ["-m", model, "-c", context, "-np", options.streams, *thread_flags(options)]
    plain = ["-m", model, "-dev", options.device, "-p", 0, "-n", 128, "-o", "json", *thread_flags(options)]
    bench = statistics.median(json.loads(run(options.ochre, "bench", *plain))[0]["samples_ts"])
    with serving(options.ochre, "serve", "-dev", options.device, *shared) as port:
        ours = measure(port, options, True)
    print(ours, file=sys.stderr)
    peers = {}
    for flags in options.peer_flags or [""] if options.llama_server else []:
        with serving(options.llama_server, *shared, "-fa", "on", *peer_device_flags(options), *flags.split()) as port:
            peers[flags] = measure(port, options, False)
        print(peers[flags], file=sys.stderr)

    def row(title: str, own: float, other: float, against: str) -> None:
        print_row([model.name, title, f"{own:,.0f}", f"{other:,.0f}", against, f"{own / other:.2f}"])

    row("One stream, t/s", ours["one"], bench, "ochre bench")
    row("With a schema met before, t/s", ours["schema"], ours["one"], "ochre with none")
    row("With a new schema, t/s", ours["new schema"], ours["one"], "ochre with none")
    if not peers:
        return
    for name, title, is_time in (
        ("one", "One stream, t/s", False),
        ("total", f"{options.streams} streams, total t/s", False),
        ("median", "Their median first token, ms", True),
        ("last", "Their last first token, ms", True),
    ):
        other, flags = (min if is_time else max)((found[name], flags) for flags, found in peers.items())
        scale = 1000 if is_time else 1
        row(title, ours[name] * scale, other * scale, f"llama-server {flags}".strip())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--llama-server", help="the peer's program; without it, ochre runs alone")
    add_common_flags(parser)
    parser.add_argument("--streams", type=int, default=16, help="(16)")
    parser.add_argument("-p", "--prompt", type=int, default=128, help="prompt tokens of each stream (128)")
    parser.add_argument("-n", "--generate", type=int, default=256, help="generated tokens of each stream (256)")
    parser.add_argument("-r", "--repetitions", type=int, default=5, help="(5)")
    parser.add_argument("--peer-flags", action="append", help='one way to run it; repeat it: --peer-flags="-ub 2048"')
    options = parser.parse_args()
    print_titles(["File", "Measure", "ochre", "Other", "The other is", "Ratio"])
    for model in options.models:
        compare(model, options)
    print(f"\nMedians of {options.repetitions}.")


if __name__ == "__main__":
    main()
