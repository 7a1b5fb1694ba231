"""Which existing files a command may replace."""

import shutil

import pytest
from checkpoints import checkpoint, save
from raw_gguf import TEXT, Model

BENCH_CARD = "bench-card -m model.gguf -dev cpu -p 4 -n 2 -r 1 --quick"
COMMANDS = {
    "quantize": ("quantize model.gguf {} COPY", ".gguf"),
    "convert": ("convert checkpoint {}", ".gguf"),
    "synth": ("synth qwen3-0.6b Q8_0 {} --tiny", ".gguf"),
    "graft-mtp": ("graft-mtp model.gguf model.gguf {}", ".gguf"),
    "perplexity": ("perplexity -m model.gguf -f text.txt -c 16 --chunks 2 --kl-divergence-base {}", ".logits"),
    "sweep-bench": ("sweep-bench -m model.gguf -c 8 -ub 4 --plot {}", ".svg"),
    "batched-bench": ("batched-bench -m model.gguf -npp 4 -ntg 2 -npl 1 --plot {}", ".svg"),
    "bench-card": (BENCH_CARD + " -o {}", ".json"),
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, model, text_file):
    monkeypatch.chdir(tmp_path)
    shutil.copy(model, "model.gguf")
    shutil.copy(text_file, "text.txt")
    save(checkpoint(), tmp_path / "checkpoint")


@pytest.fixture
def assert_refused(ochre, tmp_path):
    def run(command, expected_message):
        def read_files():
            return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

        before = read_files()
        result = ochre(*command.split())
        assert (result.returncode, result.stdout, read_files()) == (1, "", before)
        assert result.stderr.startswith("error: ") and expected_message in result.stderr

    return run


@pytest.mark.parametrize("name", COMMANDS)
def test_a_file_of_another_kind_is_kept(assert_refused, tmp_path, name):
    command, extension = COMMANDS[name]
    path = tmp_path / f"existing{extension}"
    for content in ["notes", '{"version": 1}', '<svg xmlns="http://www.w3.org/2000/svg"/>', "GGUF"]:
        path.write_text(content)
        assert_refused(command.format(path), "the existing file")
    for key, value in [("general.type", "imatrix"), ("general.type", "adapter"), ("general.architecture", "clip")]:
        Model({key: (TEXT, value)}, {}).write(path)
        assert_refused(command.format(path), "the existing file")


@pytest.mark.parametrize("name", ["quantize", "graft-mtp", "perplexity"])
def test_an_input_is_kept_under_any_spelling(assert_refused, tmp_path, name):
    (tmp_path / "symlink").symlink_to("model.gguf")
    (tmp_path / "hardlink").hardlink_to("model.gguf")
    (tmp_path / "directory").symlink_to(".")
    for path in ["symlink", "hardlink", "checkpoint/../model.gguf", "directory/model.gguf"]:
        assert_refused(COMMANDS[name][0].format(path), "is the input")


@pytest.mark.parametrize("name", ["quantize", "convert", "synth", "sweep-bench"])
def test_an_empty_file_and_the_commands_own_result_are_replaced(output, tmp_path, name):
    command, extension = COMMANDS[name]
    path = tmp_path / f"result{extension}"
    path.touch()
    for _ in range(2):
        inode = path.stat().st_ino
        output(*command.format(path).split())
        assert path.stat().st_ino != inode


def test_a_default_name_replaces_nothing(output, assert_refused):
    output("quantize", "model.gguf", "COPY")
    assert_refused("quantize model.gguf COPY", "default name")
    output("quantize", "--dry-run", "model.gguf", "COPY")


def test_every_part_is_checked_before_the_first_is_written(assert_refused, tmp_path):
    parts = Model.read(tmp_path / "model.gguf").split(tmp_path / "split")
    assert_refused(f"quantize model.gguf {parts[1]} COPY", "the existing file")
    (tmp_path / "out-00003-of-00003.gguf").write_text("notes")
    assert_refused(f"quantize --keep-split {parts[0]} out.gguf COPY", "out-00003-of-00003.gguf: cannot write")


def test_a_base_is_kept_when_the_flag_to_compare_is_missing(output, assert_refused):
    command = COMMANDS["perplexity"][0].format("base")
    output(*command.split())
    assert_refused(command, "add --kl-divergence")


def test_synth_keeps_any_other_model(output, assert_refused):
    output("synth", "qwen3-0.6b", "F16", "other.gguf", "--tiny")
    for path in ["model.gguf", "other.gguf"]:
        assert_refused(COMMANDS["synth"][0].format(path), "the existing file")
