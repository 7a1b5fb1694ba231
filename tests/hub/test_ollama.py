"""Pulling Ollama's models from a mock registry, and using those in Ollama's store."""

import json
import os
import random
import subprocess
import threading
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from mock_registry import HOST, blob_name, install

WEIGHTS, NEWER = (random.Random(seed).randbytes(300_000) for seed in (1, 2))
NAME = "library/tiny:1b"


@pytest.fixture
def pull(output, registry):
    registry.publish(NAME, WEIGHTS)
    return lambda *words, **options: Path(output("pull", *(words or ["tiny:1b"]), **options).strip())


@pytest.fixture
def ours(registry):
    return Path(os.environ["OCHRE_OLLAMA_CACHE"]) / "v1"


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def blobs(store):
    return {path.name for path in store.glob("blobs/*")}


def test_downloads_each_blob_that_it_reads_once(pull, registry, ours):
    registry.publish(NAME, WEIGHTS, system="Be brief.", projector=b"eyes", license="Terms")
    path = pull(env={"HF_TOKEN": "secret"})
    assert (path, path.read_bytes()) == (ours / "blobs" / blob_name(WEIGHTS), WEIGHTS)
    assert json.loads((ours / "manifests" / HOST / "library/tiny/1b").read_text()) == registry.manifests[NAME]
    assert registry.ranges_of(b"Be brief.") == [None]
    assert registry.ranges_of(b"eyes") == registry.ranges_of(b"Terms") == []
    assert [headers for *_, headers in registry.requests if "Authorization" in headers] == []

    for name in ["TINY:1B", "ollama://tiny:1b", f"{HOST}/library/tiny:1b", "https://ollama.com/library/tiny:1b"]:
        assert pull(name) == path
    assert registry.ranges_of(WEIGHTS) == [None]


def test_the_default_tag_and_another_namespace(pull, registry):
    registry.publish("someone/tiny:latest", NEWER)
    assert pull("ollama://someone/tiny").read_bytes() == NEWER


def test_a_named_host_is_asked_over_tls_and_not_through_the_mirror(error, registry):
    host = f"127.0.0.1:{registry.storage.server_port}"
    message = error("pull", f"ollama://{host}/team/tiny", env={"no_proxy": "*"})
    assert f"https://{host}/v2/team/tiny/manifests/latest: cannot download" in message
    assert registry.requests == []


def test_goes_on_where_it_broke_off(pull, error, registry):
    registry.cuts = [None, 100_000, 0, 0]  # the configuration comes first
    assert "cannot download" in error("pull", "tiny:1b")
    registry.cuts = [50_000]
    assert pull().read_bytes() == WEIGHTS
    assert registry.ranges_of(WEIGHTS) == [None, *["bytes=100000-"] * 3, "bytes=150000-"]


def test_a_wrong_digest_leaves_no_model(pull, error, registry, ours):
    registry.served[blob_name(WEIGHTS)] = NEWER
    assert f"but should be {blob_name(WEIGHTS)[7:]}" in error("pull", "tiny:1b")
    assert not any(name.startswith(blob_name(WEIGHTS)) for name in blobs(ours))
    assert "without --offline" in error("pull", "tiny:1b", "--offline")
    registry.served.clear()
    assert pull().read_bytes() == WEIGHTS


def test_an_unknown_name_is_not_asked_for_twice(error, registry, ours):
    assert "/v2/library/absent/manifests/latest: the server answered 404; check the name" in error("pull", "absent")
    assert (len(registry.requests), ours.exists()) == (1, False)


def test_waits_as_long_as_a_429_asks(pull, ochre, error, registry):
    registry.refusals = [(429, b"", {"Retry-After": 3600})]
    assert "answered 429; try again later" in error("pull", "tiny:1b")
    registry.refusals = [(429, b"", {"Retry-After": 1})]
    result = ochre("pull", "tiny:1b")
    assert (result.returncode, "answered 429; trying again in 1 s" in result.stderr) == (0, True)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((401,), "with `ollama pull`"),
        ((200, b"<html>Log in</html>"), "does not answer like a registry"),
        ((200, b" " * 5_000_000), "does not answer like a registry"),
        ((403, b"", {"X-Error-Message": "\x1b[2Jgo away"}), r"(\x1b[2Jgo away)"),
    ],
    ids=["private", "portal", "endless", "escape"],
)
def test_a_failing_registry_matters_only_without_a_copy(pull, error, registry, answer, message):
    registry.refusals = [answer]
    assert message in error("pull", "tiny:1b")
    path = pull()
    registry.refusals = [answer]
    assert pull() == path


def test_pull_takes_an_update_and_drops_the_old_blob(pull, registry, ours):
    pull()
    registry.publish(NAME, NEWER)
    assert pull("tiny:1b", "--offline").read_bytes() == WEIGHTS
    assert pull().read_bytes() == NEWER
    assert blob_name(WEIGHTS) not in blobs(ours)


def test_a_damaged_manifest_of_ours_is_replaced(pull, registry, ours):
    path = pull()
    (ours / "manifests" / HOST / "library/tiny/1b").write_text("{")
    assert (pull(), registry.ranges_of(WEIGHTS)) == (path, [None])


def test_ollamas_store_is_used_in_place_and_never_written(pull, output, registry, ollama_store, ours, model):
    blob = install(ollama_store, f"{HOST}/library/Local/latest", model.read_bytes())
    before = contents(ollama_store)
    assert f"file:        {blob} " in output("inspect", "-m", "ollama://local")
    assert registry.requests == []

    assert pull("local") == blob  # the registry has never heard of it
    registry.publish("library/local:latest", model.read_bytes())
    assert (pull("local"), ours.exists()) == (blob, False)
    registry.publish("library/local:latest", model.read_bytes(), system="New.")
    assert (pull("local"), blobs(ours)) == (blob, {blob_name(b"New.")})
    assert contents(ollama_store) == before

    blob.unlink()  # as `ollama rm` would
    assert pull("local") == ours / "blobs" / blob.name


def test_ollamas_usual_folder_is_searched(pull, tmp_path):
    blob = install(tmp_path / ".ollama/models", "box:5000/team/tiny/q4", NEWER)
    assert pull("ollama://box:5000/team/tiny:q4", "--offline", env={"HOME": tmp_path, "OLLAMA_MODELS": None}) == blob


@pytest.mark.parametrize(
    "name",
    ["..", "a:..", "ollama://../a", "ollama://../a/b", "ollama://h/a/b/c", "a:", ":b", "a b", "a\x1b[2J", "a\x9b2J"],
)
def test_a_name_cannot_leave_the_store_or_command_the_terminal(error, registry, name):
    for command in ["pull", "rm"]:
        message = error(command, name)
        assert ("is not a model's name" in message, message.rstrip("\n").isprintable()) == (True, True)
    assert registry.requests == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"digest": "sha256:../../../escaped"}, "should be a SHA-256 digest"),
        ({"digest": "sha256:" + "../" * 21 + "x"}, "should be a SHA-256 digest"),
        ({"size": -1}, "should be a size"),
        ({"size": 2**52}, "OCHRE_OLLAMA_CACHE"),
        ({"size": 10}, "is longer than the 10 bytes"),
        ({"mediaType": "application/vnd.ollama.image.tensor"}, "has no GGUF"),
        ({"mediaType": "application/vnd.ollama.image.adapter"}, "has an adapter"),
        ({"mediaType": "application/vnd.ollama.image.system", "size": 2**30}, "the limit is 16.00 MiB"),
    ],
)
def test_a_bad_manifest_is_refused(error, registry, change, message):
    registry.publish(NAME, WEIGHTS)["layers"][0].update(change)
    assert message in error("pull", "tiny:1b")


@pytest.mark.parametrize("second", ["tiny:1b", "twin"])
def test_two_pulls_at_once_download_once(binary, output, registry, ours, second):
    for name in [NAME, "library/twin:latest"]:
        registry.publish(name, WEIGHTS)
    registry.publish("library/other:latest", NEWER)
    output("pull", "other")
    asked, released = threading.Event(), threading.Event()
    registry.before_sending = lambda: (asked.set(), released.wait(60))

    def start(name):
        return subprocess.Popen([binary, "pull", name], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    first = start("tiny:1b")
    assert asked.wait(60)
    other = start(second)
    assert "waiting for another process" in other.stderr.readline()
    output("rm", "other")  # it shares the configuration, which must outlive it
    released.set()
    paths = {process.communicate(timeout=60)[0].strip() for process in (first, other)}
    assert (paths, registry.ranges_of(WEIGHTS)) == ({str(ours / "blobs" / blob_name(WEIGHTS))}, [None])
    assert Path(output("pull", second, "--offline").strip()).read_bytes() == WEIGHTS


def test_a_refused_update_falls_back_to_the_stored_copy(pull, output, registry):
    path = pull()
    registry.publish(NAME, NEWER)
    registry.intercept = lambda request: "/blobs/" in request.path and (503,)
    assert pull() == path
    # The user's own Hugging Face cache is listed too.
    assert [name for name in output("list", "--names").split() if "/" not in name] == ["tiny:1b@2", "tiny:1b"]


def test_answers_bearer_challenges_and_renews_an_expired_token(pull, registry):
    challenge = f'Bearer realm="{registry.url}/token?v=1",service="a b",scope="repository:library/tiny:pull,push other"'
    token_queries = []

    def require_token(request):
        if request.path.startswith("/token"):
            token_queries.append(parse_qs(urlsplit(request.path).query))
            return 200, json.dumps({"token": f"t{len(token_queries)}"}).encode()
        expected_token = "t2" if "/blobs/" in request.path else "t1"
        if request.server is registry.front and request.headers["Authorization"] != f"Bearer {expected_token}":
            return 401, b"", {"WWW-Authenticate": challenge}

    registry.intercept = require_token
    assert pull().read_bytes() == WEIGHTS
    assert (
        token_queries == [{"v": ["1"], "service": ["a b"], "scope": ["repository:library/tiny:pull,push", "other"]}] * 2
    )
    assert {headers["Authorization"] for server, *_, headers in registry.requests if server is registry.storage} == {
        None
    }


def test_a_challenge_is_answered_once_and_only_at_the_registry(pull, error, registry):
    for server, expected_request_count in [(registry.storage, 1), (registry.front, 3)]:
        headers = {"WWW-Authenticate": f'Bearer realm="http://127.0.0.1:{server.server_port}/token"'}
        registry.intercept = lambda request, headers=headers: (
            (200, b'{"token": "t"}') if request.path.startswith("/token") else (401, b"", headers)
        )
        registry.requests.clear()
        assert "answered 401" in error("pull", "tiny:1b")
        assert [server for server, *_ in registry.requests] == [registry.front] * expected_request_count


def test_rm_keeps_a_copy_of_a_blob(pull, output):
    blob = pull()
    copy = blob.with_suffix(".gguf")
    copy.write_bytes(WEIGHTS)
    output("rm", "tiny:1b")
    assert list(blob.parent.iterdir()) == [copy]
