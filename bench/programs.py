"""What the scripts in this folder share: running the programs under test, and printing tables."""

import argparse
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path


def add_common_flags(parser: argparse.ArgumentParser) -> None:
    built = Path(__file__).resolve().parent.parent / "build/release/ochre"
    parser.add_argument("--ochre", default=built, help="the program (build/release/ochre)")
    parser.add_argument("--device", default="auto", help="ochre's device; with cpu, the peer uses no GPU either")
    parser.add_argument("-t", "--threads", type=int, help="threads of both programs")


def thread_flags(options: argparse.Namespace) -> list[object]:
    return ["-t", options.threads] if options.threads else []


def peer_device_flags(options: argparse.Namespace) -> list[object]:
    # Without `-dev none`, llama.cpp sends large batches to a GPU even at `-ngl 0`.
    on_cpu = options.device.lower() in ("cpu", "none", "reference")
    return ["-ngl", 0, "-dev", "none"] if on_cpu else ["-ngl", 999]


def clean_environment() -> dict[str, str]:
    """Less the variables that would change a measurement without appearing in its command."""
    return {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}


def run(*command: object) -> str:
    """Returns the command's standard output. A failure ends the script, with the end of the command's messages."""
    words = [str(word) for word in command]
    print("+", shlex.join(words), file=sys.stderr, flush=True)
    try:
        result = subprocess.run(
            words,
            env=clean_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        sys.exit(f"{words[0]}: cannot run: {error.strerror}; check the path")
    if result.returncode != 0:
        sys.exit(f"{result.stderr[-2000:]}{words[0]}: failed with status {result.returncode}")
    return result.stdout


def print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(str(cell).replace("|", "\\|") for cell in cells), "|", flush=True)


def print_titles(titles: Sequence[str]) -> None:
    print_row(titles)
    print_row("---" for _ in titles)
