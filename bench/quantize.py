#!/usr/bin/env python3
"""`ochre quantize` beside llama-quantize: each file's mean KL divergence from the source, and the processor time taken.

The exit status is 0 only if, for every type, ochre's divergence is at most 1.05 times the peer's and it is no slower.
Without --llama-quantize, the table has ochre's columns alone.
"""

import argparse
import os
import re
import sys
import tempfile
from pathlib import Path

from programs import add_common_flags, print_row, print_titles, run, thread_flags

PEER_FACTOR = 1.05


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a GGUF in F16 or BF16")
    parser.add_argument("text", help="the text to score")
    parser.add_argument("types", nargs="+", help="such as Q4_K_M")
    parser.add_argument("--llama-quantize", metavar="PATH", help="the peer")
    parser.add_argument("--imatrix", metavar="FILE", help="an importance matrix, for both programs")
    parser.add_argument("-c", "--context", type=int, default=256, help="tokens in a chunk (256)")
    parser.add_argument("--chunks", type=int, default=8, help="chunks to score (8)")
    add_common_flags(parser)
    return parser.parse_args()


def processor_seconds(*command: object) -> float:
    before = os.times()
    run(*command)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def compare(options: argparse.Namespace, folder: Path) -> bool:
    written = folder / "model.gguf"
    perplexity = [options.ochre, "perplexity", "--device", options.device, *thread_flags(options)]
    perplexity += ["--kl-divergence-base", folder / "base.logits"]
    run(*perplexity, "-m", options.model, "-f", options.text, "-c", options.context, "--chunks", options.chunks)

    def measure(program: list[object], kind: str) -> tuple[float, float]:
        flags = ["--imatrix", options.imatrix] if options.imatrix else []
        seconds = processor_seconds(*program, *flags, options.model, written, kind, *thread_flags(options)[1:])
        found = re.search(r"Mean +KLD: +(\S+)", run(*perplexity, "--kl-divergence", "-m", written))
        if found is None:
            sys.exit("ochre perplexity printed no divergence; score more chunks")
        return float(found[1]), seconds

    peer_titles = ["The peer's divergence", "Ratio", "The peer's seconds"] if options.llama_quantize else []
    print_titles(["Type", "KL divergence", "Seconds", *peer_titles])
    passed = True
    for kind in options.types:
        divergence, seconds = measure([options.ochre, "quantize"], kind)
        cells = [kind, f"{divergence:.3g}", f"{seconds:.2f}"]
        if options.llama_quantize:
            peer_divergence, peer_seconds = measure([options.llama_quantize], kind)
            cells += [f"{peer_divergence:.3g}", f"{divergence / max(peer_divergence, 1e-9):.2f}", f"{peer_seconds:.2f}"]
            passed &= divergence <= PEER_FACTOR * peer_divergence and seconds <= peer_seconds
        print_row(cells)
    return passed


def main() -> None:
    options = parse_arguments()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if compare(options, Path(folder)) else 1)


if __name__ == "__main__":
    main()
