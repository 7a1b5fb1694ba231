"""Fills a folder with what the Python wheel carries: wheel_files.py BUILD TOOLCHAIN FOLDER."""

import sys
from pathlib import Path

from licences import Notices
from pack import HEADER_PACKAGES, LLAMA_PROGRAMS, add_linux_program, copy_relocatable

build, toolchain, folder = map(Path, sys.argv[1:])
notices = Notices(folder / "third-party")
add_linux_program(folder, build, toolchain, notices)
notices.add_built_in(toolchain, HEADER_PACKAGES)
# A wheel has no links, and would hold a copy for each.
for name in LLAMA_PROGRAMS:
    (folder / "bin" / name).unlink()
# It needs no library that the program does not.
copy_relocatable(build / "libochre.so.1", folder / "lib/libochre.so.1")
