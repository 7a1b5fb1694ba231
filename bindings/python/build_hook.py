"""Puts the program and the shared library into the wheel."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("an editable install is not supported; set PYTHONPATH and OCHRE_LIBRARY instead")
        self.folder = tempfile.TemporaryDirectory(prefix="ochre-wheel-")
        subprocess.run([Path(self.root) / "bindings/python/bundle.sh", self.folder.name], check=True)
        build_data["force_include"][self.folder.name] = "ochre/native"
        build_data.update(pure_python=False, tag="py3-none-manylinux_2_28_x86_64")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.folder.cleanup()
