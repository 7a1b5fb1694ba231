"""What needs no model."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from . import _native
from ._errors import Error


@dataclass(frozen=True)
class Device:
    name: str  # for --device; empty if it is unusable
    description: str
    target: str
    problem: str  # why it is unusable
    memory_bytes: int  # this and the next are zero for the CPU
    free_bytes: int


def devices() -> list[Device]:
    """The usable GPUs, the CPU, then the unusable GPUs."""
    found = []
    with _native.reading(_native.Device, _native.call("list_devices")) as device:
        while True:
            name, description, target, problem = map(
                _native.text, (device.name, device.description, device.target, device.problem)
            )
            found.append(Device(name, description, target, problem, device.memory_bytes, device.free_bytes))
            if not device.next:
                return found
            device = _native.Device.from_address(device.next)


def version() -> str:
    return _native.text(_native.library().ochre_version())


def set_logging(is_on: bool) -> None:
    """Whether notes, such as where a model's weights lie, go to stderr. At first they do."""
    _native.library().ochre_set_logging(is_on)


def pull(name: str, *flags: str) -> Path:
    """Runs `ochre pull`, which downloads the model if need be, and returns its file."""
    command = [str(_native.PROGRAM), "pull", name, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout and process.stderr
        for line in map(_native.text, process.stderr):
            if line.startswith("error: "):
                raise Error((line.removeprefix("error: ") + _native.text(process.stderr.read())).strip())
            sys.stderr.write(line)
        path = process.stdout.read()
    if process.returncode != 0:
        raise Error(f"{name}: `ochre pull` ended with status {process.returncode}")
    return Path(os.fsdecode(path.removesuffix(b"\n")))
