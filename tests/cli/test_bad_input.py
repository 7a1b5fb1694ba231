"""Each fault gets a message that names the file and the cause, a non-zero exit, and no half-written file."""

import resource
import socket
import struct

import pytest

HUGE = struct.pack("<Q", 2**62)


def patch(data, offset, replacement):
    return data[:offset] + replacement + data[offset + len(replacement) :]


def patch_tensor(data, offset, replacement):
    """`offset` counts from the rank, which two extents, the type and the place of the data follow."""
    return patch(data, data.index(b"token_embd.weight") + len("token_embd.weight") + offset, replacement)


DAMAGE = {
    "empty": (lambda data: b"", "is not a GGUF file"),
    "foreign": (lambda data: b"<!DOCTYPE html>" + data, "is not a GGUF file"),
    "old version": (lambda data: patch(data, 4, struct.pack("<I", 1)), "version 1"),
    "cut in the header": (lambda data: data[:1000], "truncated"),
    "cut in the data": (lambda data: data[:-100], "truncated"),
    "tensor count": (lambda data: patch(data, 8, HUGE), "damaged"),
    "key count": (lambda data: patch(data, 16, HUGE), "damaged"),
    "key length": (lambda data: patch(data, 24, HUGE), "damaged"),
    "extent": (lambda data: patch_tensor(data, 4, HUGE), "damaged"),
    "type": (lambda data: patch_tensor(data, 20, struct.pack("<I", 9999)), "unknown type 9999"),
    "offset": (lambda data: patch_tensor(data, 24, HUGE), "damaged"),
}


@pytest.fixture(params=["run", "bench", "perplexity"])
def loading(request, text_file):
    """A command that loads weights, up to its model's name."""
    words = {"run": ["-p", "a"], "bench": [], "perplexity": ["-f", text_file]}
    return [request.param, *words[request.param], "-m"]


def limit(kind, amount):
    return lambda: resource.setrlimit(kind, (amount, amount))


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_model(error, model, loading, tmp_path, name):
    damage, cause = DAMAGE[name]
    path = tmp_path / "bad.gguf"
    path.write_bytes(damage(model.read_bytes()))
    for command in (loading, ["inspect"], ["tokenize", "-p", "a", "-m"]):
        # With little memory, trusting a size from the file would give another message.
        message = error(*command, path, preexec_fn=limit(resource.RLIMIT_AS, 1 << 30))
        assert f"{path}: " in message and cause in message


def test_a_missing_model_or_a_folder(error, loading, tmp_path):
    assert f"{tmp_path}/none.gguf: cannot open: No such file" in error(*loading, tmp_path / "none.gguf")
    assert f"{tmp_path}: is a folder" in error(*loading, tmp_path)


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({"general.architecture": "novel"}, "unknown architecture 'novel'"),
        ({"prism.hadamard.version": 99}, "rotated (prism.hadamard)"),
        ({"qwen3.block_count": 3}, "blk.2."),
        ({"qwen3.block_count": 4_000_000_000}, "block_count"),
    ],
)
def test_a_model_that_cannot_be_run(error, write_model, loading, metadata, cause):
    path = write_model(metadata)
    message = error(*loading, path)
    assert f"{path}: " in message and cause in message


def test_a_prompt_longer_than_the_context(error, model, text_file):
    for words, context, suggestion in ((["-c", 64], 64, "raise -c"), ([], 8192, "use a model with a longer trained")):
        message = error("run", "-m", model, "-f", text_file, *words)
        assert f"{text_file}: the prompt has " in message and f"holds {context}; shorten it or {suggestion}" in message


def test_a_prompt_that_cannot_be_read(error, model, tmp_path):
    assert f"{tmp_path}/none: cannot open" in error("run", "-m", model, "-f", tmp_path / "none")
    (tmp_path / "wide").write_text("Hello", encoding="utf-16")
    assert f"{tmp_path}/wide: is UTF-16" in error("run", "-m", model, "-f", tmp_path / "wide")
    assert "standard input: is empty" in error("run", "-m", model)
    assert "the prompt is empty" in error("run", "-m", model, "-no-cnv", "-p", "")


def test_a_broken_template(error, write_model):
    path = write_model({"tokenizer.chat_template": "{% if %}"})
    assert f"{path}: tokenizer.chat_template" in error("run", "-m", path, "-p", "a")


def test_an_unknown_device(error, model, loading):
    assert "there is no device 'ROCm99'" in error(*loading, model, "-dev", "ROCm99")


@pytest.fixture
def no_runtime(tmp_path):
    """Describes an empty machine, and hides any real card from the runtimes."""
    return {"OCHRE_SYSROOT": tmp_path, "HIP_VISIBLE_DEVICES": -1, "CUDA_VISIBLE_DEVICES": -1}


def test_a_machine_with_no_gpu_runs_on_the_cpu_and_says_so(ochre, model, no_runtime):
    result = ochre("run", "-m", model, "-p", "a", "-n", 1, env=no_runtime)
    assert result.returncode == 0 and result.stderr.startswith("no GPU found; device CPU")


def test_an_unusable_gpu_is_an_error_unless_the_cpu_is_asked_for(ochre, error, model, no_runtime, tmp_path):
    card = tmp_path / "sys/bus/pci/devices/0000:03:00.0"
    card.mkdir(parents=True)
    (card / "class").write_text("0x030000\n")
    (card / "vendor").write_text("0x1002\n")
    words = ["run", "-m", model, "-p", "a", "-n", 1]
    message = error(*words, env=no_runtime)
    assert "0000:03:00.0 is unusable" in message and "--device cpu" in message
    for choice in (["--device", "cpu"], ["-dev", "none"], ["-ngl", 0]):
        result = ochre(*words, *choice, env=no_runtime)
        assert result.returncode == 0 and result.stderr.startswith("device CPU")


def test_a_failed_download(error, tmp_path):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed_port.getsockname()[1]}"
        env = {"MODEL_ENDPOINT": endpoint, "LLAMA_CACHE": tmp_path, "HF_HUB_OFFLINE": None, "no_proxy": "*"}
        assert "owner/name" in error("run", "-hf", "owner/name", "-p", "a", env=env)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_a_full_disk_keeps_the_old_file(error, model, tmp_path):
    base = tmp_path / "old.gguf"
    base.write_bytes(model.read_bytes())
    words = ["quantize", "--allow-requantize", model, base, "F32"]
    assert f"{base}: cannot write: File too large" in error(*words, preexec_fn=limit(resource.RLIMIT_FSIZE, 100_000))
    assert list(tmp_path.iterdir()) == [base] and base.read_bytes() == model.read_bytes()


def test_a_full_disk_under_standard_output(error, model):
    with open("/dev/full", "w") as full:
        assert "standard output: cannot write: No space" in error("run", "-m", model, "-p", "a", "-n", 4, stdout=full)
