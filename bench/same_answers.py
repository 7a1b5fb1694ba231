#!/usr/bin/env python3
"""Checks that speculation changes no greedy answer: completes many prompts plainly, then with each set of flags."""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from programs import add_common_flags, print_row, print_titles, thread_flags


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("text", type=Path, help="its first distinct lines of plain words are the prompts")
    parser.add_argument("flags", nargs="+", help='after --, each in quotes: "--spec-type ngram-simple"')
    add_common_flags(parser)
    parser.add_argument("--prompts", type=int, default=100, help="(100)")
    parser.add_argument("-n", "--generate", type=int, default=32, help="tokens in each answer (32)")
    return parser.parse_args()


def drain(terminal: int) -> None:
    with suppress(OSError):
        while os.read(terminal, 65536):
            pass


def answers(options: argparse.Namespace, prompts: list[str], flags: str) -> tuple[list[bytes], str]:
    """Types the prompts at a terminal, so that the model loads once. Returns the answers and the log."""
    command = [options.ochre, "run", "-m", options.model, "-dev", options.device, *thread_flags(options), "-no-cnv"]
    command += ["-c", 1024, "--temp", 0, "-n", options.generate, "--no-spec-backoff", *shlex.split(flags)]
    terminal, side = os.openpty()
    threading.Thread(target=drain, args=(terminal,), daemon=True).start()
    found: list[bytes] = []
    log = b""
    with (
        tempfile.NamedTemporaryFile() as output,
        open(output.name, "rb") as written,
        subprocess.Popen(list(map(str, command)), stdin=side, stdout=output, stderr=subprocess.PIPE) as process,
    ):
        assert process.stderr is not None
        for prompt, sign in [(None, b"Ctrl-C"), *((prompt, b"Generation") for prompt in prompts)]:
            if prompt is not None:
                os.write(terminal, f"{prompt}\n".encode())
            while sign not in (line := process.stderr.readline()):
                log += line
                if not line:
                    sys.exit(f"{log[-2000:].decode(errors='replace')}{options.ochre}: stopped early")
            found.append(written.read())
        os.write(terminal, b"/exit\n")
        log += process.stderr.read()
    return found[1:], log.decode(errors="replace")


def main() -> None:
    options = parse_arguments()
    lines = re.findall(r"^ *([A-Za-z][A-Za-z ,.]{20,200})$", options.text.read_text(encoding="utf-8-sig"), re.M)
    prompts = list(dict.fromkeys(lines))[: options.prompts]
    if len(prompts) < options.prompts:
        sys.exit(f"{options.text}: has only {len(prompts)} usable lines; lower --prompts, or name a longer text")
    plain, _ = answers(options, prompts, "")
    print_titles(["Flags", "Same answers", "Guesses accepted"])
    failed = False
    for flags in options.flags:
        found, log = answers(options, prompts, flags)
        same = sum(ours == theirs for ours, theirs in zip(found, plain, strict=True))
        counts = [(int(accepted), int(made)) for accepted, made in re.findall(r"Drafts: (\d+) of (\d+)", log)]
        accepted, made = (sum(count[side] for count in counts) for side in (0, 1))
        print_row([flags, f"{same} of {len(prompts)}", f"{accepted} of {made}"])
        failed |= same < len(prompts) or made == 0
    if failed:
        sys.exit("an answer changed, or nothing was guessed")


if __name__ == "__main__":
    main()
