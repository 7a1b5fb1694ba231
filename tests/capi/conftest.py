"""Fixtures for the shared library, as built and as installed."""

import os
import subprocess

import pytest


@pytest.fixture(scope="session")
def library(binary):
    """The path of the built library, which the Python package is made to load."""
    path = binary.parent / "libochre.so.1"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OCHRE_LIBRARY", str(path))
        yield path


@pytest.fixture(scope="session")
def prefix(binary, tmp_path_factory):
    """An installed library, in another folder than it was installed to."""
    folder = tmp_path_factory.mktemp("prefix")
    subprocess.run(
        ["cmake", "--install", binary.parent, "--component", "library", "--prefix", folder / "a"], check=True
    )
    return (folder / "a").rename(folder / "moved")


@pytest.fixture(scope="session")
def run():
    """Runs a command that must succeed, and returns its standard output. Further arguments are variables."""

    def run_command(*command, cwd=None, **variables):
        environment = {name: str(value) for name, value in (os.environ | variables).items() if value is not None}
        result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, encoding="utf-8", timeout=1800)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run_command
