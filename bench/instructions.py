#!/usr/bin/env python3
"""Reads the AMD code objects of a build, and prints the cost of each one-row decode kernel as a Markdown table.

Each cell is vector instructions for each weight, in the inner loop with its loads and scales, and then vector
registers. It needs llvm-objdump and llvm-readelf on the path.
"""

import argparse
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from programs import print_row, print_titles

WEIGHTS_PER_DOT = 4


@dataclass(frozen=True)
class Instruction:
    name: str
    text: str
    address: int


def disassemble(path: Path) -> dict[str, list[Instruction]]:
    listing = subprocess.run(["llvm-objdump", "-d", path], capture_output=True, text=True, check=True).stdout
    kernels: dict[str, list[Instruction]] = {}
    for name, body in re.findall(r"^[0-9a-f]+ <(\w+)>:\n((?:.+\n)+)", listing, re.M):
        lines = re.findall(r"^\s+((\w+).*?)\s*// ([0-9A-F]+):", body, re.M)
        kernels[name] = [Instruction(word, text, int(address, 16)) for text, word, address in lines]
    return kernels


def resources(path: Path) -> dict[str, dict[str, int]]:
    notes = subprocess.run(["llvm-readelf", "--notes", path], capture_output=True, text=True, check=True).stdout
    entries = [dict(re.findall(r"\.(\w+): +(\S+)", entry)) for entry in re.split(r"^  - ", notes, flags=re.M)[1:]]
    return {
        entry["name"]: {key: int(value) for key, value in entry.items() if value.isdigit()}
        for entry in entries
        if "name" in entry
    }


def dots(code: list[Instruction]) -> int:
    return sum(instruction.name.startswith("v_dot4") for instruction in code)


def inner_loop(code: list[Instruction]) -> list[Instruction]:
    """The shortest span of a backward branch that holds every dot instruction."""
    loops = []
    for branch in code:
        if re.fullmatch(r"s_c?branch\w* \d+", branch.text) and (words := int(branch.text.split()[1])) >= 0x8000:
            start = branch.address + 4 * (words - 0x10000 + 1)
            loops.append([instruction for instruction in code if start <= instruction.address <= branch.address])
    return min((loop for loop in loops if dots(loop) == dots(code)), key=len)


def vector_instructions_per_weight(code: list[Instruction]) -> float:
    """A dual-issue instruction counts as two."""
    loop = inner_loop(code)
    vector = [each for each in loop if each.name.startswith(("v_", "global_", "buffer_", "flat_", "ds_"))]
    return sum(1 + ("::" in each.text) for each in vector) / (WEIGHTS_PER_DOT * dots(loop))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder, such as build/test")
    parser.add_argument("targets", nargs="+")
    options = parser.parse_args()
    folder = options.build / "src/backends/gpu"
    layouts = sorted(path.stem.split("-")[-1] for path in folder.glob(f"{options.targets[0]}-native-int*.code"))
    if not layouts:
        parser.error(f"{options.build} has no code objects for {options.targets[0]}")
    print_titles(["Layout", *options.targets])
    for layout in layouts:
        cells = []
        for target in options.targets:
            path, kernel = folder / f"{target}-native-{layout}.code", f"project_dot_{layout}"
            cost = vector_instructions_per_weight(disassemble(path)[kernel])
            cells.append(f"{cost:.2f}, {resources(path)[kernel]['vgpr_count']}")
        print_row([layout, *cells])


if __name__ == "__main__":
    main()
