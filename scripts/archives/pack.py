"""Makes one system's archives from finished builds. `./package` runs this."""

import argparse
import hashlib
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import rocm
from dependencies import linux_closure, windows_closure
from licences import Notices

ROOT = Path(__file__).resolve().parents[2]
LLAMA_PROGRAMS = [
    f"llama-{name}"
    for name in "server cli completion run bench perplexity quantize sweep-bench speculative-simple".split()  # noqa: SIM905
]
COMPLETIONS = {
    "bash": "share/bash-completion/completions/ochre",
    "zsh": "share/zsh/site-functions/_ochre",
    "fish": "share/fish/vendor_completions.d/ochre.fish",
    "powershell": "share/powershell/ochre.ps1",
}
HEADER_PACKAGES = ["cpp-httplib", "libhwy", "libvulkan-headers", "nlohmann_json"]
MINGW_PACKAGES = [
    "libgcc-devel_win-64",
    "libstdcxx-devel_win-64",
    "mingw-w64-ucrt-x86_64-crt-git",
    "mingw-w64-ucrt-x86_64-headers-git",
    "mingw-w64-ucrt-x86_64-winpthreads-git",
]
# See no_suffixes.cpp.
SUFFIX_LIBRARIES = {"linux": "libpsl.so.5", "windows": "psl-5.dll"}


def copy_stripped(source: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["llvm-strip", "-o", copy, source], check=True)


def copy_relocatable(source: Path, copy: Path) -> None:
    copy_stripped(source, copy)
    subprocess.run(["cmake", f"-DPROGRAM={copy}", "-P", Path(__file__).with_name("set_rpath.cmake")], check=True)


def add_linux_program(archive: Path, build: Path, prefix: Path, notices: Notices) -> None:
    program = archive / "bin/ochre"
    copy_relocatable(build / "ochre", program)
    for name in LLAMA_PROGRAMS:
        (program.parent / name).symlink_to(program.name)

    (archive / "share/ochre").mkdir(parents=True)
    shutil.copy(ROOT / "src/engine/hosts/ochre_mpi.c", archive / "share/ochre")

    closure = linux_closure([build / "ochre"], prefix, [SUFFIX_LIBRARIES["linux"]])
    if closure.missing:
        sys.exit(f"error: the program needs {', '.join(sorted(closure.missing))}, which {prefix} lacks")
    copy_stripped(build / "no_suffixes.library", archive / "lib" / SUFFIX_LIBRARIES["linux"])
    for library in closure.files[1:]:
        shutil.copyfile(library, archive / "lib" / library.name)
    notices.add_owners(prefix, closure.files[1:])
    notices.add_built_in(prefix, ["libgcc", "libstdcxx"])


def add_windows_program(archive: Path, build: Path, prefix: Path, notices: Notices) -> None:
    copy_stripped(build / "ochre.exe", archive / "ochre.exe")
    for name in LLAMA_PROGRAMS:
        copy_stripped(build / "launcher.exe", archive / f"{name}.exe")
    closure = windows_closure([build / "ochre.exe"], [prefix / "Library/bin"], [SUFFIX_LIBRARIES["windows"]])
    copy_stripped(build / "no_suffixes.library", archive / SUFFIX_LIBRARIES["windows"])
    for library in closure.files[1:]:
        shutil.copyfile(library, archive / library.name)
    notices.add_owners(prefix, closure.files[1:])


def add_documents(archive: Path, linux_program: Path) -> None:
    for name in ("README.md", "CONTRIBUTING.md", "LICENSE"):
        shutil.copyfile(ROOT / name, archive / name)
    shutil.copytree(ROOT / "docs", archive / "docs")
    for shell, name in COMPLETIONS.items():
        (archive / name).parent.mkdir(parents=True)
        (archive / name).write_bytes(subprocess.check_output([linux_program, "completions", shell]))


def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry


def write_archive(folder: Path, path: Path) -> None:
    """Also writes its checksum beside it, in the form that `sha256sum --check` reads."""
    partial = folder.with_name(path.name)
    if path.suffix == ".zip":
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=9, strict_timestamps=False) as files:
            for file in sorted(folder.rglob("*")):
                files.write(file, file.relative_to(folder.parent))
    else:
        with tarfile.open(partial, "w:xz") as tape:
            tape.add(folder, folder.name, filter=without_owner)
    checksum = folder.with_name(f"{path.name}.sha256")
    checksum.write_text(f"{hashlib.sha256(partial.read_bytes()).hexdigest()}  {path.name}\n")
    partial.replace(path)
    checksum.replace(path.with_name(checksum.name))
    print(f"{path}: {path.stat().st_size / 1e6:.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=["linux", "windows"])
    for name in ("build", "linux-build", "toolchain", "libraries", "output"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--mingw", type=Path)
    parser.add_argument("--rocm", type=Path)
    options = parser.parse_args()

    name = f"ochre-{options.system}-x86_64"
    suffix = ".tar.xz" if options.system == "linux" else ".zip"
    options.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.output, prefix=".") as scratch:
        archive = Path(scratch) / "ochre"
        notices = Notices(archive / "third-party")
        notices.add_line("These works of others come with ochre, unchanged. A folder of each name has its licence.")
        notices.add_line("Those with a version are conda-forge's builds, whose recipes name their sources.\n")
        if options.system == "linux":
            add_linux_program(archive, options.build, options.libraries, notices)
        else:
            add_windows_program(archive, options.build, options.libraries, notices)
            notices.add_built_in(options.mingw, MINGW_PACKAGES)
        notices.add_built_in(options.toolchain, HEADER_PACKAGES)
        add_documents(archive, options.linux_build / "ochre")
        write_archive(archive, options.output / f"{name}{suffix}")
        if options.rocm:
            rocm.add_runtime(options.rocm, archive, notices, options.libraries)
            write_archive(archive, options.output / f"{name}-rocm{suffix}")


if __name__ == "__main__":
    main()
