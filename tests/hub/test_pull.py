"""`ochre pull` against a mock hub on loopback."""

import os
import pty
import random
import resource
import shutil
import ssl
import subprocess
import threading
from pathlib import Path

import pytest
from checkpoints import as_bytes, checkpoint, read_gguf
from mock_hub import REPOSITORY, MockHub, digest

NAME = "tiny-Q8_0.gguf"
CONTENT = random.Random(1).randbytes(300_000)


@pytest.fixture
def hub():
    server = MockHub()
    server.files = {NAME: CONTENT}
    yield server
    server.stop()


@pytest.fixture
def store(tmp_path):
    return tmp_path / "home/hub/models--owner--Tiny"


@pytest.fixture
def start(binary, hub, tmp_path):
    """Starts a pull in an environment of its own, so that the user's cache, token and proxy play no part."""

    def run(*arguments, env=None, **options):
        environment = {"HOME": tmp_path, "HF_HOME": tmp_path / "home", "HF_ENDPOINT": hub.url + "/"} | (env or {})
        environment |= {name: value for name, value in os.environ.items() if "OLLAMA" in name}
        command = [binary, "pull", *(arguments or [REPOSITORY])]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=environment, text=True, **(pipes | options))

    return run


@pytest.fixture
def pull(start):
    def run(*arguments, **options):
        process = start(*arguments, **options)
        output, errors = process.communicate(timeout=60)
        assert process.returncode == 0, errors
        return Path(output.strip())

    return run


@pytest.fixture
def refusal(start):
    def run(*arguments, **options):
        process = start(*arguments, **options)
        output, errors = process.communicate(timeout=60)
        assert (process.returncode, output) == (1, "")
        return errors

    return run


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if not path.is_dir())


def test_fills_the_standard_cache_once(hub, pull, store):
    path = pull()
    assert path == store / "snapshots" / hub.commit / NAME
    assert path.readlink() == Path("../../blobs") / digest(NAME, CONTENT)
    assert path.read_bytes() == CONTENT
    assert (store / "refs/main").read_text() == hub.commit
    assert pull() == pull("hf.co/OWNER/tiny:q8_0") == path
    assert hub.downloads() == [(NAME, None)]


def test_reuses_a_blob_from_another_commit_or_client(hub, pull, store):
    (store / "blobs").mkdir(parents=True)
    (store / "blobs" / digest(NAME, CONTENT)).write_bytes(CONTENT)
    assert pull().read_bytes() == CONTENT
    assert hub.downloads() == []


def test_replaces_a_truncated_blob(pull):
    pull().write_bytes(CONTENT[:10])
    assert pull().read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("names", "suffix", "chosen"),
    [
        (["m-F16.gguf", "m-Q8_0.gguf", "m.q4_k_m.gguf"], "", "m.q4_k_m.gguf"),
        (["m-F16.gguf", "m-Q8_0.gguf"], ":latest", "m-Q8_0.gguf"),
        (["mmproj-Q8_0.gguf", "z.gguf"], "", "z.gguf"),
        (["m-BF16.gguf", "m-F16.gguf"], ":f16", "m-F16.gguf"),
        (["m-PQ2_0.gguf", "m-Q2_0_g64.gguf", "n-Q2_0.gguf"], ":Q2_0", "n-Q2_0.gguf"),
        (["a", "b", "c", "d", "e", "f", "g", "h", "odd #?% é.gguf"], "", "odd #?% é.gguf"),
    ],
)
def test_chooses_by_quantisation(hub, pull, names, suffix, chosen):
    hub.files = {name: name.encode() for name in names}
    assert pull(REPOSITORY + suffix).read_text() == chosen
    assert len(hub.downloads()) == 1


def test_takes_a_named_file(hub, pull, refusal):
    hub.files["other.gguf"] = b"other"
    assert pull(REPOSITORY, "-hff", "other.gguf").read_text() == "other"
    assert f"choose from other.gguf, {NAME}" in refusal(REPOSITORY, "-hff", "absent.gguf")
    assert "no GGUF for 'Q6_K'" in refusal(REPOSITORY + ":Q6_K")


def test_takes_every_part_of_a_split_model(hub, pull, refusal):
    parts = [f"Q6_K/m-Q6_K-0000{n}-of-00003.gguf" for n in (1, 2, 3)]
    hub.files |= {name: name.encode() for name in parts[:2]}
    assert "00003-of-00003.gguf' is missing" in refusal(REPOSITORY + ":Q6_K")
    assert hub.downloads() == []
    hub.files[parts[2]] = parts[2].encode()
    path = pull(REPOSITORY + ":Q6_K")
    assert path.read_text() == parts[0]
    assert sorted(part.read_text() for part in path.parent.iterdir()) == parts
    (path.parent / Path(parts[1]).name).unlink()
    assert "is not in" in refusal(REPOSITORY + ":Q6_K", "--offline")


def test_resumes_a_broken_connection(hub, pull):
    hub.cuts = [1000, 1000, 1000, 1000]
    assert pull().read_bytes() == CONTENT
    assert [first for _, first in hub.downloads()] == [None, *(f"bytes={n}000-" for n in (1, 2, 3, 4))]


def test_resumes_in_a_later_run(hub, pull, refusal, store):
    hub.cuts = [1000, 0, 0]
    assert "cannot download" in refusal()
    assert files_in(store / "blobs") == [digest(NAME, CONTENT) + ".incomplete"]
    assert pull().read_bytes() == CONTENT
    assert hub.downloads()[-1] == (NAME, "bytes=1000-")


def test_starts_over_if_the_server_ignores_ranges(hub, pull):
    hub.cuts, hub.ranges = [1000], False
    assert pull().read_bytes() == CONTENT


@pytest.mark.parametrize("size", [1000, len(CONTENT), len(CONTENT) + 1])
def test_starts_over_if_the_earlier_part_is_wrong(pull, store, size):
    (store / "blobs").mkdir(parents=True)
    (store / "blobs" / f"{digest(NAME, CONTENT)}.incomplete").write_bytes(bytes(size))
    assert pull().read_bytes() == CONTENT


@pytest.mark.parametrize(("served", "words"), [(CONTENT[::-1], "checksum"), (CONTENT + b"!", "longer")], ids=["", ""])
def test_keeps_nothing_of_a_wrong_file(hub, refusal, store, served, words):
    hub.served[NAME] = served
    assert words in refusal()
    assert files_in(store) == []


def test_checks_small_files_too(hub, refusal):
    hub.files = as_bytes(checkpoint())
    hub.served["config.json"] = hub.files["config.json"].replace(b"64", b"32")
    assert "config.json: the checksum" in refusal()


def test_takes_the_checksum_from_headers_if_the_listing_hides_it(hub, pull):
    hub.listed[NAME] = {"oid": "*" * 64}
    assert pull().resolve().name == digest(NAME, CONTENT)


@pytest.mark.parametrize("converted", [False, True])
def test_a_full_disk_leaves_no_part(hub, refusal, store, converted):
    if converted:
        hub.files = as_bytes(checkpoint())
    limit = len(hub.files["model.safetensors"]) if converted else 1000
    message = refusal(
        REPOSITORY + (":f32" if converted else ""),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert "cannot write" in message
    assert [name for name in files_in(store) if ".gguf" in name or ".incomplete" in name] == []


def test_refuses_at_once_what_cannot_fit(hub, refusal):
    hub.listed[NAME] = {"size": 2**52}
    assert "free some space" in refusal()
    assert hub.downloads() == []


@pytest.mark.parametrize("source", ["variable", "file"])
def test_sends_the_token_to_the_hub_alone(hub, pull, tmp_path, source):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/token").write_bytes(b"file\r\n")
    pull(env={"HF_TOKEN": "variable"} if source == "variable" else {})
    sent = {(server, headers["Authorization"]) for server, _, _, headers in hub.requests}
    assert sent == {(hub.front, f"Bearer {source}"), (hub.storage, None)}


def test_refuses_a_token_that_would_add_a_header(hub, refusal):
    assert "control character" in refusal(env={"HF_TOKEN": "a\r\nX-Other: b"})
    assert hub.requests == []


@pytest.mark.parametrize(
    ("env", "root"),
    [
        ({"HF_HUB_CACHE": "~/a"}, "a"),
        ({"HF_HUB_CACHE": "~/a", "LLAMA_CACHE": "~/b"}, "b"),
        ({"HF_HOME": "", "XDG_CACHE_HOME": "~/c"}, "c/huggingface/hub"),
        ({"HF_HOME": ""}, ".cache/huggingface/hub"),
    ],
)
def test_finds_the_cache(pull, tmp_path, env, root):
    assert pull(env=env).parents[3] == tmp_path / root


def test_a_cached_model_needs_no_network(hub, pull, refusal):
    assert "is not in" in refusal(REPOSITORY, "--offline")
    path = pull()
    hub.requests.clear()
    assert pull(REPOSITORY, "--offline") == pull(env={"HF_HUB_OFFLINE": "TRUE"}) == path
    assert hub.requests == []
    hub.refusals = [(503,), (200, b"<html>Log in</html>")]
    assert pull() == pull() == path
    hub.stop()
    assert pull() == path
    assert "check the network" in refusal(REPOSITORY + ":Q6_K")


def test_an_earlier_commit_still_serves_offline(hub, pull):
    first = pull()
    hub.commit, hub.files = "b" * 40, {"tiny-F16.gguf": b"new"}
    assert pull().read_text() == "new"
    assert pull(REPOSITORY + ":Q8_0", "--offline") == first


def test_explains_a_refusal(hub, refusal):
    assert "404 (Repository not found); check the name" in refusal("owner/absent")
    hub.refusals = [(401,)]
    assert "HF_TOKEN" in refusal()


def test_waits_out_a_rate_limit(hub, start):
    hub.refusals = [(429, b"", {"RateLimit": '"api";r=0;t=1'})]
    process = start()
    assert "trying again in 1 s" in process.communicate()[1]
    assert process.returncode == 0


@pytest.mark.parametrize("name", ["hf://tiny", "../x", "a/..", "a/b/c", "a/b?c", "a--b/c", ""])
def test_refuses_a_bad_name(hub, refusal, name):
    assert "OWNER/NAME" in refusal(name)
    assert hub.requests == []


def test_names_from_the_server_stay_inside_the_cache(hub, refusal, tmp_path):
    hub.files = dict.fromkeys(["../../../../out.gguf", "a/../../out.gguf", f"{tmp_path}/out.gguf"], b"x")
    assert "has no model" in refusal()
    hub.commit = "../../../out"
    assert "should be a commit" in refusal()
    assert list(tmp_path.iterdir()) == []


def test_two_pulls_share_one_download(hub, start):
    sending, release = threading.Event(), threading.Event()
    hub.before_sending = lambda: (sending.set(), release.wait(60))
    first = start()
    assert sending.wait(60)
    second = start()
    assert "waiting for another process" in second.stderr.readline()
    release.set()
    for process in (first, second):
        assert Path(process.communicate()[0].strip()).read_bytes() == CONTENT
    assert hub.downloads() == [(NAME, None)]


def test_draws_a_bar_on_a_terminal_alone(start, store):
    reader, terminal = pty.openpty()
    start(stderr=terminal).communicate()
    shown = os.read(reader, 65536).decode()
    os.close(reader)
    os.close(terminal)
    assert "#] 100%" in shown
    shutil.rmtree(store)
    assert start().communicate()[1] == f"downloading {NAME} (292.97 KiB)\n"
    shutil.rmtree(store)
    assert start(env={"HF_HUB_DISABLE_PROGRESS_BARS": "1"}).communicate()[1] == ""


@pytest.mark.parametrize("shards", [1, 3])
def test_converts_safetensors_on_the_way(hub, pull, store, shards):
    hub.files = as_bytes(checkpoint(shards)) | {"consolidated.safetensors": b"unwanted"}
    path = pull()
    assert path == store / "ochre/v1" / hub.commit / "Tiny-Q8_0.gguf"
    metadata, kinds, _ = read_gguf(path)
    assert (metadata["general.name"], metadata["tokenizer.chat_template"], kinds["output.weight"]) == ("Tiny", "T", 8)
    assert read_gguf(pull(REPOSITORY + ":f16", "--offline"))[1]["output.weight"] == 1
    shutil.rmtree(store / "blobs")
    assert pull() == pull(REPOSITORY, "--offline") == path
    assert len(hub.downloads()) == shards


def test_refuses_an_unsupported_model_before_its_weights(hub, refusal):
    hub.files = as_bytes(checkpoint(model_type="gemma"))
    assert "architecture 'gemma'" in refusal()
    assert "adding :TYPE" in refusal(REPOSITORY + ":Q4_K_M")
    assert hub.downloads() == []


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "CURL_CA_BUNDLE"])
def test_trusts_the_named_certificates_alone(pull, refusal, tmp_path, variable):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on the path")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=mock -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    secure = MockHub(tls)
    secure.files = {"small.bin": b"small", NAME: CONTENT}
    trusting = {"HF_ENDPOINT": secure.url, variable: certificate}
    try:
        assert "SSL_CERT_FILE" in refusal(env={"HF_ENDPOINT": secure.url})
        assert pull(REPOSITORY, "-hff", "small.bin", env=trusting).read_text() == "small"
        assert "cannot download" in refusal(env=trusting)  # its storage has no TLS
        assert secure.downloads() == []
    finally:
        secure.stop()
