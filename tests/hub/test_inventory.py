"""`ochre list` and `ochre rm`."""

import json
import os
from pathlib import Path

import pytest
from checkpoints import as_bytes, checkpoint
from mock_hub import REPOSITORY, MockHub, digest
from mock_registry import HOST, install
from raw_gguf import TEXT, U32, Model

SMALL, LARGE = b"s" * 1000, b"l" * 5000
CONFIGURATION = len('{"model_format": "gguf"}')


@pytest.fixture(autouse=True)
def hub(registry, monkeypatch, tmp_path):
    server = MockHub()
    server.files = {"tiny-Q4_0.gguf": SMALL, "tiny-Q8_0.gguf": LARGE}
    monkeypatch.setenv("LLAMA_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("MODEL_ENDPOINT", server.url)
    yield server
    server.stop()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "hub/models--owner--Tiny"


@pytest.fixture
def listed(output):
    def run():
        models = json.loads(output("list", "--json"))["models"]
        return [(model["name"], model["bytes"], model["owner"]) for model in models]

    return run


def link_as_another_program(folder, commit, name, content):
    blob, link = folder / "blobs" / digest(name, content), folder / "snapshots" / commit / name
    for path in (blob, link):
        path.parent.mkdir(parents=True, exist_ok=True)
    if not blob.exists():
        blob.write_bytes(content)
    link.symlink_to(os.path.relpath(blob, link.parent))
    return link


def test_lists_every_store_under_names_that_commands_take(output, listed, registry, ollama_store, folder):
    assert (output("list"), listed()) == ("", [])
    registry.publish("someone/tiny:1b", SMALL)
    output("pull", "ollama://someone/tiny:1b")
    output("pull", REPOSITORY)
    install(ollama_store, f"{HOST}/library/local/latest", LARGE)
    link_as_another_program(folder, "b" * 40, "tiny-Q4_0.gguf", SMALL)
    assert listed() == [
        (f"{REPOSITORY}:Q4_0", 1000, "other"),
        (f"{REPOSITORY}:Q8_0", 5000, "ochre"),
        ("local:latest", 5000 + CONFIGURATION, "Ollama"),
        ("ollama://someone/tiny:1b", 1000 + CONFIGURATION, "ochre"),
    ]
    assert output("list").splitlines()[2].split() == [f"{REPOSITORY}:Q8_0", "4.88", "KiB", "ochre"]
    paths = [Path(output("pull", name, "--offline").strip()) for name in output("list", "--names").split()]
    assert [path.read_bytes() for path in paths] == [SMALL, LARGE, LARGE, SMALL]


def test_names_on_disk_cannot_command_the_terminal(output, ollama_store, folder):
    link_as_another_program(folder, "b" * 40, "tiny-\x1bc\x9b2J.gguf", SMALL)
    install(ollama_store, f"{HOST}/library/\x1bc/latest", LARGE)
    assert output("list", "--names") == f"{REPOSITORY}:\\x1bc\\u009b2J\n"
    assert all(line.isprintable() for line in (output("list") + output("list", "--json")).split("\n"))


def test_a_blob_stays_while_another_tag_uses_it(output, listed, registry):
    for tag in "ab":
        registry.publish(f"library/tiny:{tag}", LARGE, system=tag * 7)
        blob = Path(output("pull", f"tiny:{tag}").strip())
    assert output("rm", "TINY:a") == "TINY:a: removed, which frees 7 B\n"
    assert (blob.read_bytes(), [name for name, *_ in listed()]) == (LARGE, ["tiny:b"])
    output("rm", "tiny:b")
    assert (listed(), list(blob.parent.iterdir())) == ([], [])


def test_ollamas_files_stay(output, error, listed, registry, ollama_store):
    blob = install(ollama_store, f"{HOST}/library/local/latest", LARGE)
    assert "use `ollama rm local:latest`" in error("rm", "local")
    assert "is not on this machine" in error("rm", "absent")
    registry.publish("library/twin:latest", LARGE)
    assert output("pull", "twin") == f"{blob}\n"
    assert output("rm", "twin") == "twin: removed, which frees 0 B\n"
    assert (blob.read_bytes(), [name for name, *_ in listed()]) == (LARGE, ["local:latest"])


def test_unfinished_downloads_are_listed_and_removed(output, error, listed, registry, hub, folder):
    registry.publish("library/tiny:latest", LARGE)
    registry.cuts, hub.cuts = [None, 300, 0, 0, 0], [200, 0, 0, 0]
    error("pull", "tiny"), error("pull", REPOSITORY)
    assert listed() == [(REPOSITORY, 200, "ochre"), ("tiny:latest", 300 + CONFIGURATION, "ochre")]
    assert output("list").count("an unfinished download") == 2
    output("rm", "tiny", REPOSITORY)
    assert (listed(), folder.exists()) == ([], False)


def test_one_quantisation_goes_with_all_its_parts(output, listed, hub, folder):
    hub.files |= {f"big-F16-0000{part}-of-00002.gguf": bytes([part]) * 100 for part in (1, 2)}
    for quant in ["F16", "Q8_0"]:
        output("pull", f"{REPOSITORY}:{quant}")
    assert output("rm", "OWNER/tiny:f16").endswith("frees 200 B\n")
    assert listed() == [(f"{REPOSITORY}:Q8_0", 5000, "ochre")]
    output("rm", f"{REPOSITORY}:Q8_0")
    assert not folder.exists()


def test_a_repository_goes_with_its_safetensors_and_conversions(output, listed, hub, folder):
    hub.files = as_bytes(checkpoint())
    output("pull", REPOSITORY)
    assert [name for name, *_ in listed()] == [f"{REPOSITORY}:Q8_0", REPOSITORY]
    output("rm", f"{REPOSITORY}:Q8_0")
    assert [name for name, *_ in listed()] == [REPOSITORY]
    output("pull", REPOSITORY, "--offline")
    output("rm", REPOSITORY)
    assert not folder.exists()


def test_another_programs_download_stays(output, error, hub, folder):
    theirs = link_as_another_program(folder, hub.commit, "tiny-Q4_0.gguf", SMALL)
    output("pull", f"{REPOSITORY}:Q4_0")
    for name in [REPOSITORY, f"{REPOSITORY}:Q4_0"]:
        assert "was downloaded by another program" in error("rm", name)
    ours = Path(output("pull", REPOSITORY).strip())
    assert output("rm", REPOSITORY).endswith("frees 4.88 KiB\n")
    assert (ours.is_symlink(), theirs.read_bytes(), (folder / "refs/main").exists()) == (False, SMALL, True)


@pytest.mark.parametrize("is_first", [True, False])
def test_a_blob_that_another_programs_snapshot_shares_stays(output, folder, is_first):
    if not is_first:
        output("pull", REPOSITORY)
    theirs = link_as_another_program(folder, "b" * 40, "tiny-Q8_0.gguf", LARGE)
    ours = Path(output("pull", REPOSITORY).strip())
    assert output("rm", REPOSITORY).endswith("frees 0 B\n")
    assert (ours.is_symlink(), theirs.read_bytes()) == (False, LARGE)


def test_a_blob_that_another_program_has_written_again_stays(output, folder):
    blob = Path(output("pull", REPOSITORY).strip()).resolve()
    os.utime(blob, (0, blob.stat().st_mtime + 60))
    output("rm", REPOSITORY)
    assert blob.read_bytes() == LARGE


def make_gguf(architecture, layer_indices=(0,), tensor_bytes=32, type_id=0, **keys):
    keys = {"general.architecture": architecture} | {key.replace("__", "."): value for key, value in keys.items()}
    tensor = ([tensor_bytes // 4], type_id, bytes(tensor_bytes))
    return Model(
        {key: (TEXT if isinstance(value, str) else U32, value) for key, value in keys.items()},
        {f"blk.{index}.attn_norm.weight": tensor for index in layer_indices},
    )


MTP_KEYS = {"qwen35__block_count": 3, "qwen35__nextn_predict_layers": 1}
AUXILIARY_FILES = {
    "dflash": make_gguf("dflash"),
    "unknown tensor type": make_gguf("eagle3", type_id=999),
    "assistant": make_gguf("gemma4-assistant"),
    "mtp": make_gguf("qwen35", [2], **MTP_KEYS),
    "projector": make_gguf("clip"),
    "adapter": make_gguf("llama", general__type="adapter"),
    "control vector": make_gguf("controlvector"),
    "imatrix": make_gguf("", general__type="imatrix"),
}


@pytest.mark.parametrize("kind", AUXILIARY_FILES)
def test_metadata_and_not_the_name_identifies_a_model(output, error, listed, hub, tmp_path, kind):
    model_name = "tiny-MTP-imatrix-Q8_0.gguf"
    hub.files = {
        "tiny-Q4_K_M.gguf": AUXILIARY_FILES[kind].write(tmp_path / "auxiliary").read_bytes(),
        model_name: make_gguf("qwen35", [0, 1, 2], **MTP_KEYS).write(tmp_path / "model").read_bytes(),
    }
    for flags in [[], ["--offline"]]:
        assert Path(output("pull", REPOSITORY, *flags).strip()).name == model_name
    assert "no GGUF for 'Q4_K_M'" in error("pull", f"{REPOSITORY}:Q4_K_M")
    assert output("pull", REPOSITORY, "-hff", "tiny-Q4_K_M.gguf").endswith("tiny-Q4_K_M.gguf\n")
    assert [name for name, *_ in listed()] == [f"{REPOSITORY}:Q8_0", REPOSITORY]


@pytest.mark.parametrize(("layer_indices", "expected_count"), [([1, 0, 2], 1), ([2], 0)])
def test_all_parts_of_a_split_file_are_classified(listed, folder, tmp_path, layer_indices, expected_count):
    for part in make_gguf("qwen35", layer_indices, **MTP_KEYS).split(tmp_path / "tiny"):
        link_as_another_program(folder, "b" * 40, part.name, part.read_bytes())
    assert len(listed()) == expected_count


def test_only_the_header_of_a_drafter_is_downloaded_and_only_once(output, hub, folder, tmp_path):
    drafter = make_gguf("dflash", tensor_bytes=8 << 20).write(tmp_path / "drafter").read_bytes()
    hub.files["tiny-Q4_K_M.gguf"] = drafter
    assert output("pull", REPOSITORY) == output("pull", REPOSITORY)
    assert [name for name, _ in hub.downloads()] == ["tiny-Q4_K_M.gguf", "tiny-Q8_0.gguf"]
    assert sum(blob.stat().st_size for blob in (folder / "blobs").iterdir()) < len(drafter) / 4


def test_each_id_selects_one_file(output, folder):
    names = ["m-Q4_0.gguf", "m-q4_0.gguf", "a/m-Q4_0.gguf", "m-Q8_0.gguf", "a-Q8_0-x.gguf", "m-latest.gguf", "n.gguf"]
    names += ["n-00001-of-00001.gguf"]
    for name in names:
        link_as_another_program(folder, "b" * 40, name, name.encode())
    ids = output("list", "--names").split()
    assert sorted(Path(output("pull", name, "--offline").strip()).read_text() for name in ids) == sorted(names)


def test_one_name_in_two_ollama_stores_gives_two_ids(output, listed, registry, ollama_store):
    install(ollama_store, f"{HOST}/library/tiny/latest", SMALL)
    os.utime(ollama_store / f"manifests/{HOST}/library/tiny/latest", (0, 0))
    registry.publish("library/tiny:latest", LARGE)
    output("pull", "tiny")
    assert [(name, owner) for name, _, owner in listed()] == [("tiny:latest", "ochre"), ("tiny:latest@2", "Ollama")]
