"""Loading, crowds, disconnects, idleness, stopping, and models on demand."""

import http.client
import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import soak

# With ROOMY, each of these two would take many minutes.
ENDLESS = {"prompt": "a", "ignore_eos": True, "stream": True}
LONG_PROMPT = {"prompt": "a" * 250_000, "n_predict": 1, "stream": True}
ROOMY = ["-c", 1 << 18, "--rope-freq-base", 1e6, "-t", 1]
SHORT = {"prompt": "abc", "n_predict": 8, "temperature": 0, "ignore_eos": True, "return_tokens": True}


def load_of(server):
    """How many answers run, and how many wait."""
    return [int(count) for count in re.findall(r"^llamacpp:requests_\S+ (\d+)", server.get("/metrics").text, re.M)]


@pytest.fixture(scope="module")
def one_slot(serve, model):
    return serve("-m", model, *ROOMY, "-np", 1, "--queue", 1)


@pytest.fixture
def loading(serve, model, tmp_path):
    """A server that goes on loading until its template is written to the pipe."""
    os.mkfifo(tmp_path / "template")
    return serve("-m", model, "-t", 1, "--chat-template-file", tmp_path / "template", ready=False)


def test_it_answers_while_it_loads(loading, tmp_path):
    for response in [loading.get("/health"), loading.get("/v1/models"), loading.post("/completion", SHORT)]:
        assert (response.status_code, response.json()["error"]["message"]) == (503, "Loading model")
    assert loading.post("/v1/messages", {}).json()["error"]["type"] == "overloaded_error"
    assert loading.get("/").status_code == 200
    (tmp_path / "template").write_text("{{ messages[0].content }}!")
    loading.wait_for_model()
    assert loading.get("/props").json()["chat_template"].endswith("!")


def test_it_stops_while_it_loads(loading, eventually):
    eventually(lambda: "loading " in loading.log())
    assert loading.stop() == 0
    assert "is ready" not in loading.log()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_every_request_in_good_order(serve, model, eventually, stop):
    server = serve("-m", model, *ROOMY, "-np", 1)
    chat = {"messages": [{"role": "user", "content": "a"}], "max_tokens": 9, "stream": True}
    with server.stream("/v1/completions", ENDLESS) as running, server.stream("/v1/messages", chat) as waiting:
        with server.send(SHORT) as whole:
            eventually(lambda: load_of(server) == [1, 2])
            server.process.send_signal(stop)
            assert whole.recv(100).startswith(b"HTTP/1.1 503 ")
        # A stream that is cut off makes `read` raise.
        assert b'"unavailable_error"' in running.read()
        assert b"event: error" in waiting.read()
    assert server.process.wait(60) == 0


def test_hundreds_of_streams_wait_and_more_are_refused(serve, model, eventually):
    server = serve("-m", model, *ROOMY, "-np", 2, "--queue", 300)
    with ExitStack() as connections:
        for _ in range(302):
            connections.enter_context(server.send(ENDLESS))
        eventually(lambda: load_of(server) == [2, 300])
        assert server.get("/health").status_code == 200
        assert server.get("/slots?fail_on_no_slot=1").status_code == 503
        refused = server.post("/completion", ENDLESS)
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
        assert refused.json()["error"]["type"] == "rate_limit_error"
    eventually(lambda: load_of(server) == [0, 0])
    assert server.post("/completion", SHORT).status_code == 200


@pytest.mark.parametrize("streams", [True, False])
@pytest.mark.parametrize(
    ("body", "counter"), [(ENDLESS, "tokens_predicted_total"), (LONG_PROMPT, "prompt_tokens_total")]
)
def test_a_disconnect_frees_the_slot(one_slot, eventually, streams, body, counter):
    start, departures = one_slot.get_metric(counter), one_slot.log().count("the client left")
    with one_slot.send(body | {"stream": streams}):
        eventually(lambda: one_slot.get_metric(counter) > start)
        assert one_slot.get("/health").status_code == 200
        assert one_slot.post("/slots/0?action=erase").status_code == 429
    assert one_slot.post("/completion", SHORT).json()["tokens_predicted"] == 8
    assert one_slot.get_metric(counter) - start < 100_000
    eventually(lambda: one_slot.log().count("the client left") == departures + 1)


@pytest.mark.parametrize("streams", [True, False])
def test_a_disconnect_frees_the_place_in_the_queue(one_slot, eventually, streams):
    with one_slot.send(ENDLESS):
        eventually(lambda: load_of(one_slot) == [1, 0])
        with one_slot.send(ENDLESS | {"stream": streams}):
            eventually(lambda: load_of(one_slot) == [1, 1])
            assert one_slot.post("/completion", SHORT).status_code == 429
        eventually(lambda: load_of(one_slot) == [1, 0])
        successor = one_slot.send(SHORT)
        eventually(lambda: load_of(one_slot) == [1, 1])
    with successor:
        assert successor.recv(100).startswith(b"HTTP/1.1 200 ")


def test_a_long_prompt_stalls_no_other_request(serve, model, eventually):
    server = serve("-m", model, *ROOMY, "-np", 2)
    alone = server.post("/completion", SHORT).json()["tokens"]
    with server.send(LONG_PROMPT):
        eventually(lambda: load_of(server) == [1, 0])
        assert server.post("/completion", SHORT).json()["tokens"] == alone
        assert load_of(server) == [1, 0]


def test_a_request_waits_while_the_cache_is_full(serve, model, eventually):
    server = serve("-m", model, *ROOMY, "-np", 2)
    with server.send(LONG_PROMPT):
        eventually(lambda: load_of(server) == [1, 0])
        second = server.send(LONG_PROMPT | {"prompt": "b" * 20_000})
        eventually(lambda: load_of(server) == [1, 1])
        batches = server.get_metric("n_decode_total")
        eventually(lambda: server.get_metric("n_decode_total") > batches + 1)
        assert load_of(server) == [1, 1]
    with second:
        eventually(lambda: load_of(server) == [1, 0] and server.log().count("the client left") == 1)


def test_a_client_that_stalls_is_dropped(serve, model, eventually):
    server = serve("-m", model, *ROOMY, "--timeout", 1)
    with socket.create_connection(("127.0.0.1", server.port), timeout=300) as mute:
        mute.sendall(b"POST /tokenize HTTP/1.1\r\nContent-Length: 9\r\n\r\n{")
        with server.send(ENDLESS | {"n_probs": 100}):
            eventually(lambda: "the client left" in server.log() and load_of(server) == [0, 0])
        assert b"the body is incomplete" in mute.makefile("rb").read()


@pytest.mark.full
def test_a_client_that_stalls_cannot_keep_the_server_from_stopping(serve, model, eventually):
    server = serve("-m", model, *ROOMY)
    with server.send(ENDLESS | {"n_probs": 100}):
        eventually(lambda: server.get_metric("tokens_predicted_total") > 3000)  # more than the socket's buffers hold
        assert server.stop() == 0


def test_a_chunk_holds_whole_events_and_the_connection_serves_again(one_slot):
    with one_slot.send(SHORT | {"stream": True}) as connection, connection.makefile("rb") as replies:
        assert b"Transfer-Encoding: chunked\r\n" in list(iter(replies.readline, b"\r\n"))
        tokens = []
        while size := int(replies.readline(), 16):
            *events, rest = replies.read(size + 2).split(b"\n\n")
            assert rest == b"\r\n"
            tokens += [token for event in events for token in json.loads(event.removeprefix(b"data: "))["tokens"]]
        connection.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        assert replies.read().startswith(b"\r\nHTTP/1.1 200 ")
    assert tokens == one_slot.post("/completion", SHORT).json()["tokens"]


def test_no_thread_of_an_idle_server_wakes(serve, model):
    server = serve("-m", model, "-t", 2, "--sleep-idle-seconds", 3600)
    assert server.post("/completion", SHORT).status_code == 200  # the connection stays open

    def counters():
        tasks = sorted(Path(f"/proc/{server.process.pid}/task").iterdir())
        switches = [re.findall(r"ctxt_switches:\s*(\d+)", (task / "status").read_text()) for task in tasks]
        return switches, Path(f"/proc/{server.process.pid}/stat").read_text().rsplit(")")[-1].split()[11:13]

    def is_still():
        before = counters()
        time.sleep(1.2)
        return counters() == before

    time.sleep(0.1)
    assert any(is_still() for _ in range(10))


@pytest.mark.parametrize("architecture", ["qwen3", "qwen35", "gemma3"])
def test_a_crowd_gets_the_same_tokens_and_shares_prefixes(serve, write_model, architecture):
    server = serve("-m", write_model(architecture=architecture), "-t", 1, "-c", 1024)
    assert server.get("/props").json()["total_slots"] == (4 if architecture == "qwen35" else 16)
    rng = random.Random(1)
    prefix = rng.choices(range(256), k=150)
    prompts = [[*prefix, index, *rng.choices(range(256), k=rng.randrange(40))] for index in range(12)]

    def ask(prompt, **fields):
        return server.post("/completion", SHORT | {"prompt": prompt, "n_predict": 16} | fields).json()

    with ThreadPoolExecutor(len(prompts)) as pool:
        crowd = list(pool.map(ask, prompts))
    assert ask([*prefix, 200])["timings"]["cache_n"] == len(prefix)
    alone = [ask(prompt, cache_prompt=False) for prompt in prompts]
    assert [reply["timings"]["cache_n"] for reply in alone] == [0] * len(prompts)
    assert [reply["tokens"] for reply in crowd] == [reply["tokens"] for reply in alone]
    assert len({tuple(reply["tokens"]) for reply in alone}) > 1


@pytest.mark.parametrize("architecture", ["qwen3", "qwen35", "gemma3"])
def test_answers_that_together_outgrow_the_cache_are_whole_and_the_same(serve, write_model, architecture):
    server = serve("-m", write_model(architecture=architecture), "-t", 1, "-c", 512)
    request = {"prompt": ["abc", "def", "ghi"], "max_tokens": 400, "ignore_eos": True, "seed": 1}

    def texts(prompt):
        reply = server.post("/v1/completions", request | {"prompt": prompt}).json()
        assert reply["usage"]["completion_tokens"] == 400 * len(prompt)
        return [choice["text"] for choice in reply["choices"]]

    assert texts(request["prompt"]) == [texts([prompt])[0] for prompt in request["prompt"]]


def test_a_hybrid_model_reuses_a_chat_whose_last_answer_was_rewritten(serve, write_model):
    template = "{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}{{ 'a:' if add_generation_prompt }}"
    server = serve("-m", write_model({"tokenizer.chat_template": template}, architecture="qwen35"), "-t", 1)
    messages = [{"role": "system", "content": "s" * 100}, {"role": "user", "content": "u" * 100}]
    for content, least in [("first", 0), ("second", 200)]:
        usage = server.post("/v1/chat/completions", {"messages": messages, "max_tokens": 4}).json()["usage"]
        assert least <= usage["prompt_tokens_details"]["cached_tokens"] <= least * 1.2
        messages += [{"role": "assistant", "content": "other words"}, {"role": "user", "content": content}]


def test_an_idle_model_sleeps_and_wakes(serve, model, eventually):
    server = serve("-m", model, "-t", 1, "--sleep-idle-seconds", 0)
    answers = []
    for sleeps in [1, 2]:
        eventually(lambda count=sleeps: server.log().count("unloaded") == count)
        props = server.get("/props").json()
        assert (props["is_sleeping"], props["devices"], props["total_slots"]) == (True, [], 16)
        assert [server.get(path).status_code for path in ("/health", "/slots", "/metrics", "/models")] == [200] * 4
        assert server.log().count("is ready") == sleeps
        answers.append(server.post("/completion", SHORT).json()["tokens"])
    assert answers[0] == answers[1]


@pytest.fixture(scope="module")
def on_demand(serve, model, write_model, tmp_path_factory):
    """Starts a server with no model named, on a folder and a cache of downloads."""
    home = tmp_path_factory.mktemp("models")
    other = write_model({"general.sampling.top_k": 3}, seed=2)
    commit = "a" * 40
    files = {
        "folder/one.gguf": model,
        "folder/two/weights.gguf": other,
        "folder/two/mmproj-F16.gguf": write_model({"general.architecture": "clip"}),
        f"cache/models--Owner--Name/snapshots/{commit}/name-Q2_K.gguf": model,
        f"cache/models--Owner--Name/snapshots/{commit}/name-Q4_K_M.gguf": other,
        f"cache/models--Owner--Plain/ochre/v1/{commit}/Plain-Q8_0.gguf": model,
    }
    for name, source in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, home / name)
    (home / "folder/broken.gguf").write_text("not a model")
    return lambda *flags: serve("--models-dir", home / "folder", *ROOMY, *flags, env={"LLAMA_CACHE": home / "cache"})


def test_models_load_on_demand_one_at_a_time(on_demand, model):
    server = on_demand()
    names = ["broken", "one", "two", "Owner/Name:Q2_K", "Owner/Name:Q4_K_M", "Owner/Plain:Q8_0"]
    assert server.get("/props?model=one").json()["devices"] == []
    assert server.get_model_states() == dict.fromkeys(names, "unloaded")

    replies = [server.post("/completion", SHORT | {"model": name}).json() for name in ("two", "one", "owner/name")]
    assert [reply["model"] for reply in replies] == ["two", "one", "Owner/Name:Q4_K_M"]
    assert [reply["generation_settings"]["top_k"] for reply in replies] == [3, 40, 3]
    assert replies[0]["tokens"] == replies[2]["tokens"] != replies[1]["tokens"]
    assert [name for name, state in server.get_model_states().items() if state == "loaded"] == ["Owner/Name:Q4_K_M"]
    assert 'llamacpp:tokens_predicted_total{model="Owner/Name:Q4_K_M"} 8\n' in server.get("/metrics").text

    for name, status in [(None, 400), (3, 400), ("three", 404), (str(model), 404), ("broken", 500)]:
        response = server.post("/completion", SHORT | {"model": name})
        assert (response.status_code, response.json()["error"]["param"]) == (status, "model")
    assert server.post("/completion", SHORT | {"model": "one"}).json()["tokens"] == replies[1]["tokens"]


def test_a_model_stays_while_it_streams(on_demand, eventually):
    server = on_demand("--sleep-idle-seconds", 0)
    with ThreadPoolExecutor(1) as pool:
        with server.stream("/completion", ENDLESS | {"model": "one"}) as stream:
            waiting = pool.submit(server.post, "/completion", SHORT | {"model": "two"})
            assert server.post("/models/unload", {"model": "one"}).json() == {"success": True}
            lines = stream.iter_lines()
            assert all('"error"' not in next(lines) for _ in range(600))
            assert (server.get_model_states()["one"], waiting.done()) == ("loaded", False)
        assert waiting.result().json()["model"] == "two"
    eventually(lambda: set(server.get_model_states().values()) == {"unloaded"})


def test_the_model_used_longest_ago_makes_room(on_demand, eventually):
    server = on_demand("--models-max", 2)
    for name in ["one", "two", "one", "Owner/Plain"]:
        assert server.post("/models/load", {"model": name}).status_code == 200
    assert [name for name, state in server.get_model_states().items() if state == "loaded"] == [
        "one",
        "Owner/Plain:Q8_0",
    ]
    server.post("/models/unload", {"model": "one"})
    eventually(lambda: server.get_model_states()["one"] == "unloaded")


def test_a_crowd_that_wants_several_models_is_served(on_demand):
    server = on_demand()
    names = ["one", "two", "Owner/Plain:Q8_0"] * 8
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda name: server.post("/completion", SHORT | {"model": name}).json(), names))
    assert [reply["model"] for reply in replies] == names
    assert [reply["tokens"] for reply in replies] == [reply["tokens"] for reply in replies[:3]] * 8


def run_soak(root, binary, model, *flags):
    command = [sys.executable, root / "bench/soak.py", model, "--ochre", binary, "--device", "cpu", "-t", 1, *flags]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True)


def test_a_short_soak(root, binary, write_model):
    hybrid = write_model(architecture="qwen35")  # with no chat template
    result = run_soak(root, binary, hybrid, "--seconds", 1, "--clients", 24, "--cases", 12, "--growth", 64)
    assert result.returncode == 0, result.stderr
    assert re.search(r"\| disconnected \| [1-9]", result.stdout)


def test_the_soak_notices_a_wrong_answer(one_slot):
    case = soak.Case("/v1/completions", {"prompt": "a", "max_tokens": 20, "temperature": 0, "ignore_eos": True})
    with closing(http.client.HTTPConnection("127.0.0.1", one_slot.port)) as connection:
        case.alone = "".join(soak.ask(connection, case))
        rng = random.Random(1)
        assert {soak.one_request(connection, case, rng) for _ in range(12)} == {"whole", "streamed", "disconnected"}
        case.body["prompt"] = "b"
        with pytest.raises(ValueError, match="wrong answer"):
            for _ in range(12):
                soak.one_request(connection, case, rng)


def test_the_soak_fails_when_requests_do(root, binary, model):
    result = run_soak(root, binary, model, "--seconds", 0.2, "--clients", 16, "--cases", 2, "--flags=-np 1 --queue 0")
    assert result.returncode == 1
    assert "requests failed" in result.stderr


def test_a_lost_device_fails_the_request_and_the_health_check(serve, doubles, model, tmp_path):
    env = {"OCHRE_HIP_LIBRARY": doubles / "libhip_double.so", "HIP_DOUBLE_FAULT": "lost:40", "XDG_CACHE_HOME": tmp_path}
    program = (doubles / "ochre_sanitized", "serve", "--port", "0")
    server = serve("-m", model, "-dev", "ROCm0", "-c", 256, "-np", 1, env=env, program=program)
    request = {"prompt": "a", "n_predict": 100, "ignore_eos": True}
    with server.stream("/completion", request | {"stream": True}) as response:
        events = [line for line in response.iter_lines() if line]
    assert '"content"' in events[0] and '"error"' in events[-1] and "launch failure" in events[-1]
    health = server.get("/health")
    assert health.status_code == 503 and "the device has failed" in health.text
    assert server.post("/completion", request).status_code == 503
    assert server.stop() == 0


def test_a_lost_vulkan_device_fails_the_request_and_the_health_check(serve, vulkan_double, model, tmp_path):
    env = vulkan_double | {"VULKAN_DOUBLE_LOST_IF": tmp_path / "lost", "XDG_CACHE_HOME": tmp_path}
    server = serve("-m", model, "-dev", "Vulkan0", "-c", 256, "-np", 1, env=env)
    request = {"prompt": "a", "n_predict": 3}
    assert server.post("/completion", request).status_code == 200
    (tmp_path / "lost").touch()
    assert "the device was lost" in server.post("/completion", request).text
    health = server.get("/health")
    assert health.status_code == 503 and "the device has failed" in health.text
    assert server.stop() == 0
