"""Pulling from a mock hub that limits requests, fails, or has a new commit."""

import shutil
from pathlib import Path

import pytest
from checkpoints import as_bytes, checkpoint, read_gguf
from mock_hub import REPOSITORY, MockHub

NAME = "tiny-Q8_0.gguf"


@pytest.fixture
def hub(registry, monkeypatch, tmp_path):
    server = MockHub()
    server.files = {NAME: b"first"}
    monkeypatch.setenv("LLAMA_CACHE", str(tmp_path))
    monkeypatch.setenv("MODEL_ENDPOINT", server.url)
    yield server
    server.stop()


@pytest.fixture
def pull(output, hub):
    return lambda *flags: Path(output("pull", REPOSITORY, *flags).strip())


@pytest.fixture
def store(tmp_path):
    return tmp_path / "models--owner--Tiny"


def refuse_requests(hub, matches, *responses):
    pending = list(responses)
    hub.intercept = lambda request: pending and matches(request) and pending.pop(0)


@pytest.mark.parametrize(
    ("status", "headers", "expected_seconds"),
    [
        (429, {"Retry-After": 2, "RateLimit": '"resolvers";r=4999;t=3000'}, 2),
        (429, {"Retry-After": 3000, "RateLimit": '"api" ; r=0 ; t=2'}, 2),
        (503, {"Retry-After": 2, "RateLimit": '"api";r=0;t=3000'}, 2),
        (429, {"RateLimit": '"api";r=10;t=3000'}, 1),
    ],
)
def test_the_reset_time_applies_only_to_an_exhausted_quota(ochre, hub, status, headers, expected_seconds):
    hub.refusals = [(status, b"", headers)]
    result = ochre("pull", REPOSITORY)
    assert (result.returncode, f"trying again in {expected_seconds} s" in result.stderr) == (0, True)


def test_the_headers_of_a_redirect_do_not_apply_to_its_target(ochre, hub):
    location = f"http://127.0.0.1:{hub.storage.server_port}/{NAME}"
    responses = [(302, b"", {"Location": location, "RateLimit": '"resolvers";r=0;t=3000'}), (429,)]
    refuse_requests(hub, lambda request: request.path.endswith(NAME), *responses)
    assert ochre("pull", REPOSITORY).returncode == 0


@pytest.mark.parametrize("request_line", ["GET /api/models/owner/Tiny/tree", "HEAD /", f"GET /{NAME}"])
def test_each_kind_of_request_is_retried_five_times(pull, hub, request_line):
    hub.listed[NAME] = {"oid": "*" * 64}
    responses = [(429, b"", {"Retry-After": 1})] * 5
    refuse_requests(hub, lambda request: request.requestline.startswith(request_line), *responses)
    assert pull().read_bytes() == b"first"


def test_head_follows_a_rename_but_not_the_redirect_to_storage(pull, hub):
    hub.listed[NAME] = {"oid": "*" * 64}
    renamed = (307, b"", {"Location": f"/{REPOSITORY}/resolve/{hub.commit}/{NAME}?renamed"})
    refuse_requests(hub, lambda request: request.command == "HEAD", renamed)
    assert pull().read_bytes() == b"first"
    assert [server for server, method, *_ in hub.requests if method == "HEAD"] == [hub.front] * 2


@pytest.mark.parametrize("status", [401, 403, 429, 503])
@pytest.mark.parametrize("method", ["HEAD", "GET"])
def test_a_refused_update_falls_back_to_the_cache_at_once(ochre, pull, hub, store, status, method):
    path = pull()
    hub.commit, hub.files, hub.listed = "b" * 40, {NAME: b"second"}, {NAME: {"oid": "*" * 64}}
    hub.intercept = lambda request: request.command == method and "/resolve/" in request.path and (status,)
    result = ochre("pull", REPOSITORY)
    assert (result.stdout, "trying again" in result.stderr) == (f"{path}\n", False)
    assert (store / "refs/main").read_text() == "a" * 40


def test_a_file_over_50_gb_is_requested_in_bounded_ranges(error, hub, tmp_path):
    size = 50 * 10**9 + 1
    if shutil.disk_usage(tmp_path).free <= size:
        pytest.skip("the download checks for 50 GB of free space")
    hub.listed[NAME] = {"size": size}
    responses = [(206, b"first", {"Content-Range": f"bytes 0-4/{size}"}), (400,)]
    refuse_requests(hub, lambda request: request.server is hub.storage, *responses)
    assert "over 50 GB; download it into the same cache with `hf download`" in error("pull", REPOSITORY)
    assert hub.downloads() == [(NAME, "bytes=0-999999999"), (NAME, "bytes=5-1000000004")]


def remove_records(store):
    """Leaves the cache as releases wrote it that had no fingerprints, and no receipts for conversions."""
    shutil.rmtree(store / "ochre/v1/inputs")
    for receipt in (store / "ochre/v1/receipts").iterdir():
        stamp, _, detail = receipt.read_text().partition(" ")
        if detail in {str(path.stat().st_size) for path in store.glob("ochre/v1/*/*.gguf")}:
            receipt.unlink()
        else:
            receipt.write_text(stamp)


def replace_links(store):
    """Leaves the cache of an earlier release on a file system without links."""
    remove_records(store)
    for link in store.glob("snapshots/*/*"):
        link.resolve().replace(link)


def remove_checkpoint(store):
    for name in ["blobs", "snapshots"]:
        shutil.rmtree(store / name)


@pytest.mark.parametrize("shard_count", [1, 3])
@pytest.mark.parametrize("change_cache", [lambda store: None, remove_records, remove_checkpoint])
def test_a_commit_with_the_same_inputs_is_not_converted(pull, hub, store, shard_count, change_cache):
    hub.files = as_bytes(checkpoint(shard_count))
    path = pull()
    inode = path.stat().st_ino
    change_cache(store)
    assert pull("--offline") == path
    for letter in "bc":
        hub.commit, hub.files["README.md"] = letter * 40, letter.encode()
        assert pull() == pull("--offline") == path
    assert (list(store.rglob("*.gguf")), path.stat().st_ino, len(hub.downloads())) == ([path], inode, shard_count)


def test_a_snapshot_without_links_has_the_fingerprint_of_its_content(pull, hub, store):
    hub.files = as_bytes(checkpoint())
    path = pull()
    replace_links(store)
    shutil.copytree(store / "snapshots" / hub.commit, store / "snapshots" / ("b" * 40))
    (store / "refs/main").write_text("b" * 40)
    assert pull("--offline") == path


@pytest.mark.parametrize(
    "change",
    [
        lambda files: files | {"chat_template.jinja": b"new"},
        lambda files: files | {"generation_config.json": {"temperature": 0.5}},
        lambda files: files | {"tokenizer_config.json": files["tokenizer_config.json"] | {"chat_template": "new"}},
        lambda files: files | {"config.json": files["config.json"] | {"rope_theta": 1000.0}},
        lambda files: files | {"model.safetensors": files["model.safetensors"][:-4] + bytes(4)},
    ],
)
def test_a_changed_input_is_converted_and_a_reverted_one_is_not(pull, output, hub, change):
    hub.files = as_bytes(checkpoint())
    first = pull()
    hub.commit, hub.files = "b" * 40, as_bytes(change(checkpoint()))
    assert pull().read_bytes() != first.read_bytes()
    hub.commit, hub.files = "c" * 40, as_bytes(checkpoint())
    assert pull() == pull("--offline") == first
    assert str(first) in output("list", "--json")
    assert read_gguf(first)[0]["tokenizer.chat_template"] == "T"


@pytest.mark.parametrize("change_cache", [lambda store: None, remove_records])
@pytest.mark.parametrize("name", ["mine.gguf", "Tiny-Q4_0.gguf", "Tiny-Q8_0.gguf.bak", "../notes", "../receipts/notes"])
def test_rm_keeps_a_users_file_beside_a_conversion(pull, output, hub, store, name, change_cache):
    hub.files = as_bytes(checkpoint())
    path = pull()
    change_cache(store)
    copy = shutil.copy(path, (path.parent / name).resolve())
    output("rm", REPOSITORY)
    assert [path for path in store.rglob("*") if not path.is_dir() and path.parent.name != "inputs"] == [copy]


def test_rm_keeps_a_conversion_that_the_user_replaced(pull, output, hub):
    hub.files = as_bytes(checkpoint())
    path = pull()
    path.write_bytes(path.read_bytes() + bytes(32))
    output("rm", REPOSITORY)
    assert path.exists()
