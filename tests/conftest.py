"""Fixtures for the tests that drive the program."""

import os
import random
import string
import subprocess
from pathlib import Path

import pytest
from mock_registry import MockRegistry

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def binary():
    path = Path(os.environ.get("OCHRE_BINARY", ROOT / "build/test/ochre")).resolve()
    assert path.is_file(), f"{path}: no such program; run ./test, or set OCHRE_BINARY"
    return path


@pytest.fixture(scope="session")
def doubles(binary):
    folder = binary.parent / "tests/backends/gpu"
    if not (folder / "libkernels_gfx90a_portable.so").exists():
        pytest.skip("this build has no test doubles; leave OCHRE_TARGETS unset")
    return folder


@pytest.fixture(scope="session")
def lavapipe():
    """The variables that show a program lavapipe, under the validation layers, as its only Vulkan device."""
    if "LAVAPIPE_PREFIX" not in os.environ:
        pytest.skip("LAVAPIPE_PREFIX is not set; ./test installs lavapipe and sets it")
    script = ROOT / "tests/backends/vulkan/on_lavapipe.sh"
    listing = subprocess.run([script, "env", "-0"], check=True, capture_output=True, text=True).stdout
    variables = dict(entry.split("=", 1) for entry in listing.split("\0") if entry)
    return {name: value for name, value in variables.items() if os.environ.get(name) != value}


@pytest.fixture(scope="session")
def vulkan_double(lavapipe, binary):
    """The same, through a loader that misbehaves on request."""
    return lavapipe | {"OCHRE_VULKAN_LIBRARY": binary.parent / "tests/backends/vulkan/libvulkan_double.so"}


@pytest.fixture(scope="session", autouse=True)
def without_llama_variables(tmp_path_factory):
    """The developer's own settings and Ollama models must not reach the program, nor the program Ollama's registry."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("LLAMA_ARG_")]:
            patch.delenv(name)
        for name in ["OLLAMA_MODELS", "OCHRE_OLLAMA_CACHE"]:
            patch.setenv(name, str(tmp_path_factory.mktemp("empty")))
        patch.setenv("OCHRE_OLLAMA_REGISTRY", "none://none")
        yield


@pytest.fixture
def ollama_store(tmp_path, monkeypatch):
    """The folder, not yet made, that the program takes for Ollama's. Its own store is new too."""
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama"))
    monkeypatch.setenv("OCHRE_OLLAMA_CACHE", str(tmp_path / "ochre"))
    return tmp_path / "ollama"


@pytest.fixture
def registry(ollama_store, monkeypatch):
    """The mock that the program takes for Ollama's registry."""
    server = MockRegistry()
    monkeypatch.setenv("OCHRE_OLLAMA_REGISTRY", server.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    server.stop()


@pytest.fixture(scope="session")
def ochre(binary):
    """Runs the program. `env` is added to the environment, and a value of None removes a variable."""

    def run(*args, input=None, env=None, **options):
        variables = {name: str(value) for name, value in {**os.environ, **(env or {})}.items() if value is not None}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 900, **options}
        command = [binary, *map(str, args)]
        return subprocess.run(command, input=input or "", env=variables, encoding="utf-8", errors="replace", **options)

    return run


@pytest.fixture(scope="session")
def write_model(binary, tmp_path_factory):
    """Writes a tiny model with random weights: `write_model({"general.name": "x"}, architecture="llama")`.

    Its tokens are the 256 bytes, "th", filler and an end token, number 300.
    """

    def write(metadata=None, **shape):
        path = tmp_path_factory.mktemp("model") / "tiny.gguf"
        settings = {**shape, **(metadata or {})}
        words = [word for name, value in settings.items() for word in (name, type(value).__name__, str(value))]
        subprocess.run([binary.parent / "write_test_model", path, *words], check=True)
        return path

    return write


@pytest.fixture(scope="session")
def model(write_model):
    """A tiny model with a chat template, whose prompts read `user:TEXT;assistant:`."""
    template = (
        "{% for message in messages %}{{ message.role }}:{{ message.content }};{% endfor %}"
        "{% if add_generation_prompt %}assistant:{% endif %}{% if enable_thinking is false %}quick:{% endif %}"
    )
    return write_model({"tokenizer.chat_template": template})


@pytest.fixture(scope="session")
def output(ochre):
    """Runs the program, which must succeed, and returns its standard output."""

    def run(*args, **options):
        result = ochre(*args, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.fixture(scope="session")
def error(ochre):
    """Runs the program, which must fail with a message, and returns that message."""

    def run(*args, **options):
        result = ochre(*args, **options)
        assert result.returncode == 1, result.stderr
        assert "error: " in result.stderr
        return result.stderr[result.stderr.index("error: ") :]

    return run


@pytest.fixture(scope="session")
def text_file(tmp_path_factory):
    """About 12,000 seeded random letters, in words and lines. Each is about one token of a tiny model."""
    letters = random.Random(1).choices(string.ascii_lowercase + "     \n", k=12000)
    path = tmp_path_factory.mktemp("text") / "words.txt"
    path.write_text("".join(letters) + ".\n")
    return path


@pytest.fixture(scope="session")
def partner():
    """Installs a list of conda packages beside the toolchain, once, and gives its folder. Skips if that fails."""
    script = """source scripts/build.sh
                folder=$cache/$(basename "$1" .yml)-$(sha256sum <"$1" | cut -c1-12)
                provide "$1" "$folder" "$1" && printf %s "$folder" """

    def provide(packages):
        command = ["bash", "-c", script, "partner", packages]
        result = subprocess.run(command, cwd=ROOT, env=os.environ | {"root": "."}, capture_output=True, text=True)
        if result.returncode != 0:
            pytest.skip(result.stderr.strip())
        return Path(result.stdout)

    return provide


@pytest.fixture(scope="session")
def llama_cpp():
    """Gives the path of one of llama.cpp's programs, or skips the test."""

    def find(name):
        path = Path(os.environ.get("LLAMA_CPP_BIN", "")) / name
        if "LLAMA_CPP_BIN" not in os.environ or not path.is_file():
            pytest.skip(f"LLAMA_CPP_BIN does not name a folder with {name}")
        return path

    return find


@pytest.fixture(scope="session")
def llama_perplexity(llama_cpp):
    """Runs the peer, and returns all that it printed. It may exit before its log is flushed, and is then run again."""
    program = llama_cpp("llama-perplexity")

    def run(*args):
        for _ in range(10):
            result = subprocess.run([program, *map(str, args)], check=True, capture_output=True, errors="replace")
            if "Final estimate" in result.stderr or "Mean    KLD" in result.stdout:
                break
        return result.stdout + result.stderr

    return run
