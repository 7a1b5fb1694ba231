"""The tests marked `full` here take the archives that `./package` has left in dist/."""

import hashlib
import os
import shutil
import socket
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def unpack(root, tmp_path_factory):
    """Checks an archive's checksum, unpacks it under a name with spaces and accents, and returns its folder."""

    def run(name):
        archive = root / "dist" / name
        if not archive.exists():
            pytest.skip(f"dist/{name} is missing; ./package makes it")
        checksum = hashlib.sha256(archive.read_bytes()).hexdigest()
        assert Path(f"{archive}.sha256").read_text() == f"{checksum}  {name}\n"
        folder = tmp_path_factory.mktemp("archive") / "Zoë 模型"
        shutil.unpack_archive(archive, folder)
        assert os.listdir(folder) == ["ochre"]
        return folder / "ochre"

    return run


@pytest.fixture(scope="session")
def real_repository():
    try:
        socket.create_connection(("huggingface.co", 443), 10).close()
    except OSError as error:
        pytest.skip(f"huggingface.co cannot be reached: {error}")
    return "HuggingFaceTB/SmolLM2-135M-Instruct"
