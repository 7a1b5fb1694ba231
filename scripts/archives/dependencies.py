"""The shared libraries that a program or library loads, from its own headers."""

import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

GLIBC = re.compile(r"ld-linux.*|lib(c|dl|m|pthread|resolv|rt|util)\.so\.\d")
UNIVERSAL_C_RUNTIME = re.compile(r"api-ms-.*|ucrtbase\.dll")


@dataclass
class Closure:
    # The paths by which the loader finds them, with no link resolved.
    files: list[Path] = field(default_factory=list)
    # The names that were not found, apart from the C runtime's.
    missing: set[str] = field(default_factory=set)


def read_headers(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def linux_closure(roots: Sequence[Path], tree: Path, replaced: Sequence[str] = ()) -> Closure:
    """Searches as the loader does, but only within `tree`. What `replaced` names is not followed."""
    closure = Closure()
    known = {*replaced, *(root.name for root in roots)}
    queue: list[tuple[Path, list[Path]]] = [(root, []) for root in roots]
    for file, inherited in queue:
        closure.files.append(file)
        entries = re.findall(r"\((NEEDED|RPATH|RUNPATH)\).*?\[(.*)\]", read_headers("llvm-readelf", "--dynamic", file))
        paths = {tag: folders_of(value, file, tree) for tag, value in entries if tag != "NEEDED"}
        # An RPATH also serves the libraries that a library loads. A RUNPATH does not, and it hides every RPATH.
        passed_on = inherited if "RUNPATH" in paths else paths.get("RPATH", []) + inherited
        for name in [value for tag, value in entries if tag == "NEEDED"]:
            if name in known or GLIBC.fullmatch(name):
                continue
            places = [folder / name for folder in paths.get("RUNPATH", passed_on) if (folder / name).is_file()]
            if places:
                known.add(name)
                queue.append((places[0], passed_on))
            else:
                closure.missing.add(name)
    closure.missing -= known
    return closure


def folders_of(search_path: str, file: Path, tree: Path) -> list[Path]:
    expanded = search_path.replace("${ORIGIN}", "$ORIGIN").split(":")
    folders = [Path(os.path.normpath(folder.replace("$ORIGIN", str(file.parent)))) for folder in expanded]
    return [folder for folder in folders if folder.is_relative_to(tree)]


def windows_closure(roots: Sequence[Path], folders: Sequence[Path], replaced: Sequence[str] = ()) -> Closure:
    """Follows imports, delayed ones too. What is in none of the folders is taken to be part of Windows."""
    offered = {file.name.lower(): file for folder in reversed(folders) for file in folder.iterdir()}
    closure = Closure(list(roots))
    known = {*replaced, *(root.name.lower() for root in roots)}
    for file in closure.files:
        for name in re.findall(r"^  name: (.*)", read_headers("llvm-readobj", "--coff-imports", file).lower(), re.M):
            if name in known or UNIVERSAL_C_RUNTIME.fullmatch(name):
                continue
            known.add(name)
            if name in offered:
                closure.files.append(offered[name])
            else:
                closure.missing.add(name)
    return closure
