"""Takes the HIP runtime out of a ROCm tree. As a program, it prints the system that a tree is for."""

import re
import shutil
import sys
from pathlib import Path

from dependencies import linux_closure, windows_closure
from licences import Notices

RUNTIMES = {"linux": "lib/libamdhip64.so.[67]", "windows": "bin/amdhip64_[67].dll"}
# The runtime may open this one by name, and then no header mentions it.
COMPILERS = {"linux": "lib/libamd_comgr*.so.[0-9]", "windows": "bin/amd_comgr*.dll"}
LICENCE = re.compile(r"(licen[cs]e|copying|copyright|notice).*", re.I)


def system_of(tree: Path) -> str:
    for system, pattern in RUNTIMES.items():
        if any(tree.glob(pattern)):
            return system
    sys.exit(f"error: {tree}: has neither {' nor '.join(RUNTIMES.values())}; name the top folder of a ROCm tree")


def copy_into(folder: Path, tree: Path, files: list[Path]) -> None:
    for file in files:
        copy = folder / file.relative_to(tree)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def add_licences(tree: Path, files: list[Path], notices: Notices) -> None:
    unowned = notices.add_owners(tree, files)
    if not unowned:
        return
    # TheRock does not record which text belongs to which library, so all are taken.
    folders = [tree / "share/doc", *tree.glob("lib/rocm_sysdeps/share")]
    texts = [
        file for folder in folders for file in folder.rglob("*") if LICENCE.fullmatch(file.name) and file.is_file()
    ]
    if not texts:
        sys.exit(f"error: {tree}: has no licences in share/doc; name a whole ROCm tree")
    copy_into(notices.folder / "rocm", tree, texts)
    notices.add_line(f"ROCm, with the texts that its tree has: {', '.join(file.name for file in unowned)}")


def add_runtime(tree: Path, archive: Path, notices: Notices, windows_libraries: Path) -> None:
    """Keeps the tree's layout under rocm/, so that the libraries' own search paths hold."""
    system = system_of(tree)
    roots = [max(tree.glob(RUNTIMES[system])), *sorted(tree.glob(COMPILERS[system]))]
    if system == "linux":
        closure = linux_closure(roots, tree)
    else:
        closure = windows_closure(roots, [tree / "bin", windows_libraries / "Library/bin"])
    own = [file for file in closure.files if file.is_relative_to(tree)]
    copy_into(archive / "rocm", tree, own)
    add_licences(tree, own, notices)

    # Microsoft's C++ runtime, which ROCm expects to be installed.
    others = [file for file in closure.files if file not in own and not (archive / file.name).exists()]
    copy_into(archive, windows_libraries / "Library/bin", others)
    notices.add_owners(windows_libraries, others)
    if closure.missing:
        print(f"ochre: ROCm takes these from the user's system: {', '.join(sorted(closure.missing))}", file=sys.stderr)


if __name__ == "__main__":
    print(system_of(Path(sys.argv[1])))
