"""Fixtures that convert a checkpoint, given as its files by name."""

import json

import pytest
from checkpoints import read_gguf, save


@pytest.fixture
def convert(ochre, tmp_path):
    def run(files, kind="f32"):
        result = ochre("convert", str(save(files, tmp_path / "tiny")), str(tmp_path / "out.gguf"), "--type", kind)
        assert result.returncode == 0, result.stderr
        return read_gguf(tmp_path / "out.gguf")

    return run


@pytest.fixture
def refusal(ochre, tmp_path):
    def run(files, kind="f16"):
        result = ochre("convert", str(save(files, tmp_path / "tiny")), str(tmp_path / "out.gguf"), "--type", kind)
        assert result.returncode == 1
        assert [path.name for path in tmp_path.iterdir()] == ["tiny"]
        return result.stderr

    return run


@pytest.fixture
def tokenize(ochre, tmp_path):
    return lambda text: json.loads(ochre("tokenize", "-m", str(tmp_path / "out.gguf"), "-p", text, "--ids").stdout)
