#!/usr/bin/env python3
"""Runs ochre and llama-bench on the same files, and prints the medians and their ratios as a Markdown table.

The peer gets flash attention and, for the prompt, the best of its micro-batch sizes. Both use an f16 cache.
"""

import argparse
import json
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from programs import add_common_flags, peer_device_flags, print_row, print_titles, run, thread_flags

Record = dict[str, Any]
LEAST_REPETITIONS = 5


def numbers(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def joined(values: list[int]) -> str:
    return ",".join(map(str, values))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="FILE[,PEER_FILE]", help="a GGUF, and the peer's if it differs")
    parser.add_argument("--llama-bench", required=True, help="the peer's program")
    add_common_flags(parser)
    parser.add_argument("-p", "--prompt", type=int, default=512, help="prompt tokens; 0 skips; on a GPU use 2048 (512)")
    parser.add_argument("-n", "--generate", type=int, default=128, help="generated tokens; 0 skips (128)")
    parser.add_argument("-d", "--depths", type=numbers, default=[0], help="depths of generation, such as 0,8192 (0)")
    parser.add_argument("--prompt-depths", type=numbers, default=[0], help="depths of the prompt (0)")
    parser.add_argument("-r", "--repetitions", type=int, default=LEAST_REPETITIONS, help="five or more (5)")
    parser.add_argument("--peer-ub", type=numbers, default=[512, 1024, 2048], help="its micro-batches (512,1024,2048)")
    parser.add_argument("--peer-fa", type=numbers, default=[1], help="0,1 also tries it without flash attention (1)")
    parser.add_argument("--n-cpu-moe", type=int, default=0, help="layers whose experts both keep on the host (0)")
    parser.add_argument("--flags", default="", help='more for ochre: --flags="--cpu-target avx2"')
    parser.add_argument("--peer-flags", default="", help='more for it; the best of a list counts: "-lm none,mmap"')
    parser.add_argument("--records", type=Path, help="also write every record of both programs to this JSON file")
    options = parser.parse_args()
    if options.repetitions < LEAST_REPETITIONS:
        parser.error(f"a median needs at least {LEAST_REPETITIONS} repetitions")
    if options.prompt <= 0 and options.generate <= 0:
        parser.error("nothing to measure; give -p or -n a count above 0")
    for model in options.models:
        if model.count(",") > 1:
            parser.error(f"{model}: give one file, or ochre's and the peer's")
        for path in model.split(","):
            if not Path(path).is_file():
                parser.error(f"{path}: no such file")
    return options


def measure(options: argparse.Namespace, our_file: str, peer_file: str) -> Iterator[tuple[list[Record], list[Record]]]:
    """Each test's two sides run back to back, so that they meet the machine in the same state."""
    tests: list[tuple[list[object], list[int]]] = []
    if options.prompt > 0:
        # Sizes past the prompt's length are all the same setting.
        sizes = sorted({min(size, options.prompt) for size in options.peer_ub})
        tests.append((["-p", options.prompt, "-n", 0, "-d", joined(options.prompt_depths)], sizes))
    if options.generate > 0:
        tests.append((["-p", 0, "-n", options.generate, "-d", joined(options.depths)], options.peer_ub[:1]))

    for test, sizes in tests:
        shared = [*test, "-b", max(2048, *sizes), "-r", options.repetitions, "-o", "json", *thread_flags(options)]
        if options.n_cpu_moe:
            shared += ["-ncmoe", options.n_cpu_moe]
        ours = json.loads(
            run(options.ochre, "bench", "-m", our_file, "-dev", options.device, *options.flags.split(), *shared)
        )
        best = ["-fa", joined(options.peer_fa), "-ub", joined(sizes), *peer_device_flags(options)]
        yield ours, json.loads(run(options.llama_bench, "-m", peer_file, *best, *options.peer_flags.split(), *shared))


def median(record: Record) -> float:
    return float(statistics.median(record["samples_ts"]))


def best_match(ours: Record, peers: list[Record]) -> Record:
    same_test = (peer for peer in peers if all(peer[key] == ours[key] for key in ("n_prompt", "n_gen", "n_depth")))
    return max(same_test, key=median)


def describe(name: str, record: Record) -> str:
    on_gpu = record["gpu_info"] and record["n_gpu_layers"] != 0
    hardware = record["gpu_info"] if on_gpu else f"{record['n_threads']} threads of {record['cpu_info']}"
    return f"{name} {record['build_commit']} on {hardware}."


def main() -> None:
    options = parse_arguments()
    records: dict[str, list[Record]] = {"ochre": [], "peer": []}
    print_titles(["File", "Test", "ochre t/s", "ochre GB/s", "Peer t/s", "Peer's settings", "Ratio"])
    pairs = (model.split(",") for model in options.models)
    for files, (ours, peers) in ((pair, test) for pair in pairs for test in measure(options, pair[0], pair[-1])):
        for record in ours:
            peer = best_match(record, peers)
            read = record["bytes_per_token"]
            print_row(
                [
                    " against ".join(Path(file).name for file in files),
                    record["test"],
                    f"{median(record):,.1f}",
                    f"{read * median(record) / 1e9:,.1f}" if read else "",
                    f"{median(peer):,.1f}",
                    f"-fa {int(peer['flash_attn'])} -ub {peer['n_ubatch']}",
                    f"{median(record) / median(peer):.2f}",
                ]
            )
        records["ochre"] += ours
        records["peer"] += peers
        if options.records:
            partial = options.records.with_name(options.records.name + ".partial")
            partial.write_text(json.dumps({"version": 1, **records}, indent=1))
            partial.replace(options.records)
    print(f"\nMedians of {options.repetitions}.", *(describe(name, side[0]) for name, side in records.items()))


if __name__ == "__main__":
    main()
