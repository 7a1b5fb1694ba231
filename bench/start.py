#!/usr/bin/env python3
"""Times `ochre run` and llama-completion from their start to the first byte of an answer.

The two take turns, and the first round, which brings the file into the page cache, does not count. The peer skips its
warm-up and its fitting.
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

from programs import add_common_flags, clean_environment, peer_device_flags, print_row, print_titles, thread_flags


def seconds_to_answer(*command: object) -> float:
    words = [str(word) for word in command]
    start = time.perf_counter()
    with subprocess.Popen(
        words, env=clean_environment(), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        assert process.stdout is not None
        first = process.stdout.read(1)
        seconds = time.perf_counter() - start
        process.stdout.read()
    if process.returncode != 0 or not first:
        sys.exit(f"{' '.join(words)}: gave no answer, or failed; run it to see why")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--llama-completion", required=True, help="the peer's program")
    add_common_flags(parser)
    parser.add_argument("-r", "--repetitions", type=int, default=5, help="(5)")
    options = parser.parse_args()
    print_titles(["File", "ochre, s", "Peer, s", "Peer's time over ochre's"])
    for model in options.models:
        shared = ["-m", model, "-no-cnv", "-p", "Hello", "-n", 4, "-c", 4096, "--ignore-eos", *thread_flags(options)]
        peer_flags = ["--no-display-prompt", "--no-warmup", "-fit", "off", "-fa", "on", *peer_device_flags(options)]
        commands = [options.ochre, "run", "-dev", options.device], [options.llama_completion, *peer_flags]
        rounds = [[seconds_to_answer(*each, *shared) for each in commands] for _ in range(options.repetitions + 1)]
        ours, peer = (statistics.median(times) for times in zip(*rounds[1:], strict=True))
        print_row([model.name, f"{ours:.3f}", f"{peer:.3f}", f"{peer / ours:.2f}"])
    print(f"\nMedians of {options.repetitions}.")


if __name__ == "__main__":
    main()
