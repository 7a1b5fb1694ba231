"""The ids of models on demand, and models that cannot be loaded."""

import os
import shutil

import pytest
from mock_registry import HOST, install

SHORT_REQUEST = {"prompt": "a", "n_predict": 1}
SNAPSHOT = f"cache/models--owner--name/snapshots/{'a' * 40}"


@pytest.fixture
def add_file(tmp_path):
    def add_file(relative_path, source):
        path = tmp_path / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(source, path)

    return add_file


@pytest.fixture
def serve_directory(serve, tmp_path):
    """Starts a server on the directory `models` and the hub cache `cache`, both under `tmp_path`."""

    def serve_directory(*flags):
        return serve("--models-dir", tmp_path / "models", "-t", 1, *flags, env={"LLAMA_CACHE": tmp_path / "cache"})

    return serve_directory


def complete(server, model_id):
    return server.post("/completion", SHORT_REQUEST | {"model": model_id})


def get_top_k(server, model_id):
    return complete(server, model_id).json()["generation_settings"]["top_k"]


def test_each_file_has_its_own_id(serve_directory, add_file, write_model, ollama_store):
    expected_ids = {
        "models/a.gguf": "a~2",
        "models/a.GGUF": "a",
        "models/A.gguf": "A",
        "models/a/b.gguf": "a/b",
        "models/owner/name.gguf": "owner/name",
        "models/owner/name:Q8_0.gguf": "owner/name:Q8_0",
        f"{SNAPSHOT}/name-Q8_0.gguf": "owner/name:Q8_0~2",
        "models/tiny.gguf": "tiny",
        "models/tiny:latest.gguf": "tiny:latest",
        "ollama": "tiny:latest~2",
    }
    for top_k, relative_path in enumerate(expected_ids, start=1):
        source = write_model({"general.sampling.top_k": top_k})
        if relative_path == "ollama":
            install(ollama_store, f"{HOST}/library/tiny/latest", source.read_bytes())
        else:
            add_file(relative_path, source)
    server = serve_directory("--models-max", 0, "-c", 64)
    entries = server.get("/v1/models").json()["data"]
    assert sorted(name for entry in entries for name in entry["aliases"]) == sorted(expected_ids.values())
    assert [get_top_k(server, model_id) for model_id in expected_ids.values()] == list(range(1, 11))
    assert get_top_k(server, "A/B") == 4


def test_a_new_file_takes_an_id_from_a_loaded_model(serve_directory, add_file, write_model):
    add_file("models/a/b.gguf", write_model({"general.sampling.top_k": 1}))
    server = serve_directory()
    assert get_top_k(server, "a") == 1
    add_file("models/a.gguf", write_model({"general.sampling.top_k": 2}))
    assert server.get_model_states() == {"a": "unloaded", "a/b": "loaded"}
    assert [get_top_k(server, model_id) for model_id in ("a", "a/b")] == [2, 1]


def test_metadata_tells_a_model_from_other_files(serve_directory, add_file, model, write_model):
    model_ids = ["imatrix-Q4", "mmproj-x", "mtp-foo", "subdirectory"]
    for name in [*model_ids[:3], "subdirectory/eagle3-a"]:
        add_file(f"models/{name}.gguf", model)
    for name, metadata in {
        "plain": {"general.architecture": "eagle3"},
        "subdirectory/vision": {"general.architecture": "clip"},
        "statistics": {"general.type": "imatrix"},
    }.items():
        add_file(f"models/{name}.gguf", write_model(metadata))
    server = serve_directory()
    assert list(server.get_model_states()) == model_ids
    assert [complete(server, model_id).status_code for model_id in [*model_ids, "plain"]] == [200] * 4 + [404]


def test_control_characters_in_file_names_reach_no_id_label_or_log_line(serve_directory, add_file, model):
    names = ['a\n"\r\x1b\t\x9b', "b\n", "b\\n", os.fsdecode(b"c\xfe"), os.fsdecode(b"c\xff")]
    for name in names:
        add_file(f"models/{name}.gguf", model)
    server = serve_directory("--models-max", 0, "-c", 64)
    model_ids = list(server.get_model_states())
    assert model_ids == ['a\\n"\\x0d\\x1b\\x09\\u009b', "b\\n", "b\\n~2", "c\ufffd", "c\ufffd~2"]
    assert [complete(server, model_id).json()["model"] for model_id in model_ids] == model_ids
    assert complete(server, names[0]).json()["model"] == model_ids[0]

    metrics = server.get("/metrics").content.decode()
    assert 'ochre:model_loaded{model="a\\\\n\\"\\\\x0d\\\\x1b\\\\x09\\\\u009b"} 1\n' in metrics
    assert len({line for line in metrics.split("\n") if line.startswith("ochre:model_loaded{")}) == len(names)
    assert all(line.isprintable() for line in (metrics + server.log()).split("\n"))


@pytest.mark.parametrize(
    "metadata",
    [
        None,
        {"general.architecture": "unknown"},
        {"qwen3.block_count": 9},
        {"tokenizer.ggml.model": "unknown"},
        {"tokenizer.chat_template": "{% if"},
    ],
    ids=["truncated", "architecture", "tensors", "tokenizer", "template"],
)
def test_an_invalid_model_evicts_none(serve_directory, add_file, model, write_model, metadata):
    add_file("models/valid.gguf", model)
    invalid_path = add_file("models/invalid.gguf", write_model(metadata))
    if metadata is None:
        os.truncate(invalid_path, invalid_path.stat().st_size - 1000)
    server = serve_directory("-c", 1 << 18, "--rope-freq-base", 1e6)
    assert complete(server, "valid").status_code == 200
    assert complete(server, "invalid").status_code == 500
    with server.stream("/completion", {"model": "valid", "prompt": "a", "ignore_eos": True, "stream": True}):
        assert complete(server, "invalid").status_code == 500  # without waiting for the stream
    assert "unloaded" not in server.log()
    assert server.get("/health").status_code == 200


def test_the_evicted_model_is_restored_if_its_replacement_does_not_fit(serve_directory, add_file, model, write_model):
    add_file("models/small.gguf", write_model(architecture="qwen35"))  # with fewer attention layers, so a smaller cache
    add_file("models/large.gguf", model)
    server = serve_directory("-c", 1 << 20)
    assert complete(server, "small").status_code == 200
    server.limit_address_space(200 << 20)
    for _ in range(2):
        assert "cannot be loaded" in complete(server, "large").text
        assert server.get_model_states() == {"large": "unloaded", "small": "loaded"}
        assert server.log().count("unloaded small") == 1


@pytest.mark.parametrize("is_named", [True, False])
def test_health_fails_while_no_model_can_be_loaded(serve, serve_directory, add_file, model, eventually, is_named):
    path = add_file("models/a.gguf", model)
    server = serve("-m", path, "-t", 1, "--sleep-idle-seconds", 0) if is_named else serve_directory()
    if is_named:
        eventually(lambda: "unloaded" in server.log())
    os.truncate(path, 100_000)
    if is_named:
        assert server.get("/health").status_code == 503
    assert complete(server, "a").status_code == 500
    assert server.get("/health").status_code == 503
    shutil.copy(model, path)
    server.wait_for_model()


def test_health_holds_while_another_model_can_be_loaded(serve_directory, add_file, model):
    add_file("models/valid.gguf", model)
    os.truncate(add_file("models/invalid.gguf", model), 100_000)
    server = serve_directory()
    assert (complete(server, "invalid").status_code, server.get("/health").status_code) == (500, 200)
