#!/usr/bin/env python3
"""The accuracy gate: a device's mean KL divergence from ochre's plain reference.

The limit is 0.0005, or 1.5 times llama.cpp's divergence from the same reference if that is larger. The cases are
prefill, decode, long (positions past 4,096) and control (a wrong rotation base, which must exceed the limit).
The exit status is 0 only if every chosen case comes out as it should.
"""

import argparse
import functools
import hashlib
import re
import sys
from pathlib import Path

from programs import add_common_flags, peer_device_flags, print_row, print_titles, run, thread_flags

LIMIT = 0.0005
PEER_FACTOR = 1.5
CASES = ("prefill", "decode", "long", "control")
LONG_POSITION = 4096
LEAST_POSITIONS = 100  # with fewer, llama-perplexity prints no mean


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("text", type=Path, help="at least two chunks of text; the long case needs 16,384 tokens")
    add_common_flags(parser)
    parser.add_argument("--cases", type=lambda text: text.split(","), default=CASES, help=f"of {','.join(CASES)} (all)")
    parser.add_argument("--llama-perplexity", help="the peer's program; without it, the limit is 0.0005")
    parser.add_argument("--bases", type=Path, default=Path("build/bases"), help="keeps reference logits (build/bases)")
    parser.add_argument("--bases-only", action="store_true", help="write the reference logits, and measure nothing")
    parser.add_argument("-c", "--context", type=int, default=512, help="tokens in a chunk (512)")
    parser.add_argument("--chunks", type=int, default=4, help="chunks of the short cases (4)")
    parser.add_argument("--long-context", type=int, default=8192, help="the long case's one chunk (8192)")
    parser.add_argument("--wrong-base", type=float, help="the control's rotation base (a tenth of the model's)")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"unknown case {', '.join(sorted(unknown))}; choose from {', '.join(CASES)}")
    if options.long_context - 2 <= LONG_POSITION:
        parser.error(f"--long-context must reach past position {LONG_POSITION}")
    if options.chunks * (options.context - 1 - options.context // 2) < LEAST_POSITIONS:
        parser.error(f"a mean needs {LEAST_POSITIONS} scored positions; raise -c or --chunks")
    for path in (options.model, options.text):
        if not path.is_file():
            parser.error(f"{path}: no such file")
    return options


class Gate:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.peer_results: dict[str, float] = {}

    @functools.cached_property
    def fingerprint(self) -> str:
        """Names the bases, so that one made from another model or text is never reused."""
        digest = hashlib.sha256()
        for path in (self.options.model, self.options.text):
            with path.open("rb") as file:
                while piece := file.read(1 << 24):
                    digest.update(piece)
        return digest.hexdigest()[:16]

    def common_flags(self, case: str) -> list[object]:
        """Writes the case's base if it is not there yet."""
        options = self.options
        context, chunks = (options.long_context, 1) if case == "long" else (options.context, options.chunks)
        base = options.bases / f"{self.fingerprint}-{chunks}x{context}.logits"
        flags = ["-m", options.model, "-c", context, "--kl-divergence-base", base, *thread_flags(options)]
        if not base.exists():
            options.bases.mkdir(parents=True, exist_ok=True)
            run(options.ochre, "perplexity", *flags, "-f", options.text, "--chunks", chunks, "--device", "reference")
        return [*flags, "--kl-divergence", *(["-ub", 1] if case == "decode" else [])]

    def wrong_base(self) -> float:
        found = re.search(
            r"^\w+\.rope\.freq_base = (\S+)$", run(self.options.ochre, "inspect", self.options.model), re.M
        )
        return float(self.options.wrong_base or (float(found[1]) if found else 10000) / 10)

    def ours(self, case: str) -> float:
        fault = ["--rope-freq-base", self.wrong_base()] if case == "control" else []
        return mean_kl(self.options.ochre, "perplexity", *self.common_flags(case), "-dev", self.options.device, *fault)

    def peer(self, case: str) -> float | None:
        if not self.options.llama_perplexity:
            return None
        case = "prefill" if case == "control" else case
        if case not in self.peer_results:
            flags = [*self.common_flags(case), "-fa", "on", *peer_device_flags(self.options)]
            self.peer_results[case] = mean_kl(self.options.llama_perplexity, *flags)
        return self.peer_results[case]


def mean_kl(*command: object) -> float:
    found = re.search(r"^Mean +KLD: +(-?\d+\.\d+)", run(*command), re.M)
    if not found:
        sys.exit(f"{command[0]}: printed no finite mean KL divergence")
    return float(found[1])


def main() -> None:
    options = parse_arguments()
    gate = Gate(options)
    if options.bases_only:
        for case in options.cases:
            gate.common_flags(case)
        return

    failed = []
    print_titles(["Case", "ochre's mean KL", "Peer's", "Limit", "Result"])
    for case in options.cases:
        ours, peer = gate.ours(case), gate.peer(case)
        limit = max(LIMIT, PEER_FACTOR * (peer or 0))
        right = (ours <= limit) != (case == "control")
        result = "passes" if ours <= limit else "fails"
        if case == "control":
            result += ", as it must" if right else ", but must fail"
        print_row([case, f"{ours:.7f}", "" if peer is None else f"{peer:.6f}", f"{limit:.6f}", result])
        if not right:
            failed.append(case)
    if failed:
        sys.exit(f"{options.model}: the gate does not hold: {', '.join(failed)}")


if __name__ == "__main__":
    main()
