"""Each command that stores something is killed, and meets a full disk. What was stored before must come through."""

import json
import math
import os
import random
import struct
import subprocess
import threading
import time
from contextlib import suppress

import pytest
from checkpoints import checkpoint, save
from mock_hub import REPOSITORY, MockHub


@pytest.fixture
def disk(tmp_path):
    """A small file system of its own."""
    folder = tmp_path / "disk"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "none", folder], capture_output=True).returncode:
        pytest.skip("a disk to fill needs the right to mount one")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk, leaving):
    with (disk / "filler").open("wb") as filler, suppress(OSError):
        os.posix_fallocate(filler.fileno(), 0, os.statvfs(disk).f_bavail * 4096 - leaving)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "filler"}


def kill_when(command, condition, **options):
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL, **options) as process:
        while not condition(process):
            assert process.poll() is None, "it ended before it could be killed"
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -9


@pytest.fixture(scope="module")
def sources(output, tmp_path_factory):
    """A checkpoint of zeros, and its GGUF, that take a moment to write."""
    folder = tmp_path_factory.mktemp("sources")
    files = checkpoint()
    length = struct.unpack_from("<Q", files["model.safetensors"])[0]
    header, end = json.loads(files["model.safetensors"][8 : 8 + length]), 0
    files["config.json"]["intermediate_size"] = wide = 1 << 16
    for entry in (entry for entry in header.values() if "shape" in entry):
        entry["shape"] = [wide if extent == 96 else extent for extent in entry["shape"]]
        entry["data_offsets"] = [end, end := end + 4 * math.prod(entry["shape"])]
    text = json.dumps(header).encode()
    save(files | {"model.safetensors": struct.pack("<Q", len(text)) + text}, folder)
    os.truncate(folder / "model.safetensors", 8 + len(text) + end)
    output("convert", folder, folder / "m.gguf", "--type", "f16")
    return folder


@pytest.fixture(params=["convert", "quantize"])
def writing(request, sources):
    if request.param == "convert":
        return lambda target: ["convert", sources, target]
    return lambda target: ["quantize", sources / "m.gguf", target, "Q8_0", 1]


def test_a_killed_writer_leaves_the_old_file_and_the_next_clears_up(binary, output, writing, tmp_path):
    target = tmp_path / "m.gguf"
    output(*writing(target))
    whole = contents(tmp_path)

    def has_begun(_):
        with suppress(FileNotFoundError):
            return any(path.stat().st_size > 0 for path in tmp_path.glob("*.partial"))

    kill_when([binary, *writing(target)], has_begun)
    assert target.read_bytes() == whole[target]
    assert len(contents(tmp_path)) == 2
    output(*writing(target))
    assert contents(tmp_path) == whole


def test_a_writer_that_fills_the_disk_leaves_the_old_file(output, error, writing, disk):
    output(*writing(disk / "m.gguf"))
    whole = contents(disk)
    fill(disk, leaving=1 << 20)
    assert "free some space" in error(*writing(disk / "m.gguf"))
    assert contents(disk) == whole
    (disk / "filler").unlink()
    output(*writing(disk / "m.gguf"))
    assert contents(disk) == whole


@pytest.fixture
def hub():
    server = MockHub()
    server.files = {f"m-{kind}.gguf": random.Random(kind).randbytes(3 << 20) for kind in ("Q4_0", "Q8_0")}
    yield server
    server.stop()


def check_both_models(output, hub, variables):
    for kind, flags in [("Q4_0", ["--offline"]), ("Q8_0", [])]:
        with open(output("pull", f"{REPOSITORY}:{kind}", *flags, env=variables).strip(), "rb") as stored:
            assert stored.read() == hub.files[f"m-{kind}.gguf"]


def hub_variables(hub, folder):
    return {"HF_HOME": str(folder), "HF_HUB_CACHE": str(folder), "HF_ENDPOINT": hub.url, "no_proxy": "127.0.0.1"}


def test_a_killed_pull_is_resumed(binary, output, error, hub, tmp_path):
    variables = hub_variables(hub, tmp_path)
    output("pull", f"{REPOSITORY}:Q4_0", env=variables)
    is_stalled, may_go_on = threading.Event(), threading.Event()
    hub.cuts = [1 << 20]
    hub.before_sending = lambda: hub.cuts or (is_stalled.set(), may_go_on.wait())
    kill_when([binary, "pull", f"{REPOSITORY}:Q8_0"], lambda _: is_stalled.is_set(), env=os.environ | variables)
    may_go_on.set()
    error("pull", f"{REPOSITORY}:Q8_0", "--offline", env=variables)
    check_both_models(output, hub, variables)
    assert hub.downloads()[-1] == ("m-Q8_0.gguf", f"bytes={1 << 20}-")


def test_a_disk_that_fills_during_a_pull_harms_no_model(output, error, hub, disk):
    variables = hub_variables(hub, disk)
    output("pull", f"{REPOSITORY}:Q4_0", env=variables)
    hub.before_sending = lambda: fill(disk, leaving=1 << 20)
    assert "free some space" in error("pull", f"{REPOSITORY}:Q8_0", env=variables)
    hub.before_sending = lambda: None
    (disk / "filler").unlink()
    check_both_models(output, hub, variables)


@pytest.mark.full
def test_tuning_survives_a_kill_and_a_full_disk(doubles, write_model, disk):
    model = write_model(architecture="qwen2")
    variables = {"OCHRE_HIP_LIBRARY": str(doubles / "libhip_double.so"), "XDG_CACHE_HOME": str(disk)}
    options = {"env": os.environ | variables | {"HIP_DOUBLE_CHIP": "gfx1201"}, "stdout": subprocess.PIPE, "text": True}
    tune = [doubles / "ochre_sanitized", "tune", "-m", model, "-r", "1", "--device", "ROCm0"]
    table = disk / "ochre/tuning/gfx1201-test-double-native.txt"
    table.parent.mkdir(parents=True)
    table.write_text(earlier := "ochre-tuning 1\nint4_g32 64 256 1 256 3\n")

    kill_when(tune, lambda process: process.stdout.readline(), **options)
    assert table.read_text() == earlier
    fill(disk, leaving=0)
    assert "free some space" in subprocess.run(tune, stderr=subprocess.PIPE, **options).stderr
    assert contents(table.parent) == {table: earlier.encode()}
    (disk / "filler").unlink()
    subprocess.run(tune, check=True, **options)
    assert "\nint4_g32 64 256 1 256 3\n" in table.read_text()
    assert "\nint8_g32 " in table.read_text()
