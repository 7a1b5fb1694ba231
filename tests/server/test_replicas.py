"""deploy/haproxy.cfg in front of three servers, and the gauges that a gateway reads."""

import csv
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

NAMES = ["one", "two", "three"]
CHAT = "/v1/chat/completions"
SHORT = {"max_tokens": 20, "ignore_eos": True, "temperature": 0}
ENDLESS = {"ignore_eos": True, "stream": True}


def user(text):
    return {"role": "user", "content": text}


def blocks(role, text):
    return {"role": role, "content": [{"type": "text", "text": text}]}


class Balancer:
    def __init__(self, replicas, port, control):
        self.replicas, self.control = replicas, control
        self.client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False)

    def command(self, line):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.control))
            connection.sendall(f"{line}\n".encode())
            return connection.makefile().read()

    def state(self, name):
        return next(row for row in csv.DictReader(self.command("show stat").splitlines()) if row["svname"] == name)

    def replica_for(self, body, path=CHAT, **options):
        response = self.client.post(path, content=json.dumps({"max_tokens": 1, **body}), **options)
        assert response.status_code == 200, response.text
        return response.headers["X-Replica"]

    def opening_for(self, name):
        openings = ([user(f"held {number}")] for number in range(1000))
        return next(messages for messages in openings if self.replica_for({"messages": messages}) == name)


@pytest.fixture
def balancer(root, serve, model, eventually):
    program = shutil.which("haproxy", path=os.environ["PATH"] + ":/usr/sbin")
    if program is None:
        pytest.skip("haproxy is not installed")
    replicas = {name: serve("-m", model, "-t", 1, "-c", 1 << 16) for name in NAMES}
    # The path of a socket must be short.
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        control, settings = Path(folder, "control"), Path(folder, "haproxy.cfg")
        text = (root / "deploy/haproxy.cfg").read_text()
        text = text.replace("/run/haproxy/ochre.sock", str(control)).replace(
            "127.0.0.1:8080", f"fd@{listener.fileno()}"
        )
        for number, replica in enumerate(replicas.values(), 1):
            text = text.replace(f"127.0.0.1:808{number}\n", f"127.0.0.1:{replica.port}\n")
        settings.write_text(text)
        with subprocess.Popen([program, "-db", "-f", settings], pass_fds=[listener.fileno()]) as process:
            try:
                eventually(lambda: control.exists() or process.poll() is not None)
                balancer = Balancer(replicas, listener.getsockname()[1], control)
                eventually(lambda: all(balancer.state(name)["check_status"] == "L7OK" for name in NAMES))
                yield balancer
            finally:
                process.kill()
                for replica in replicas.values():
                    replica.stop()


@dataclass
class Outcome:
    conversation: int
    streams: bool
    replica: str
    text: str | None  # None if the response was an error, or was cut short


def ask(balancer, conversation, streams):
    body = {"messages": [user(f"topic {conversation}")], "stream": streams, "cache_prompt": False, **SHORT}
    with balancer.client.stream("POST", CHAT, content=json.dumps(body)) as response:
        outcome = Outcome(conversation, streams, response.headers.get("X-Replica", ""), None)
        try:
            response.read()
        except httpx.TransportError:
            return outcome
    if response.status_code == 200 and not streams:
        outcome.text = response.json()["choices"][0]["message"]["content"]
    elif response.text.endswith("data: [DONE]\n\n"):
        chunks = [json.loads(line[6:]) for line in response.text.split("\n") if line.startswith("data: {")]
        outcome.text = "".join(chunk["choices"][0]["delta"].get("content") or "" for chunk in chunks)
    return outcome


@contextmanager
def crowd(balancer, clients=12):
    """Clients that ask without a pause, streamed and whole in turn. Gives the growing list of outcomes."""
    outcomes, is_over = [], threading.Event()

    def keep_asking(client):
        turn = 0
        while not is_over.is_set():
            outcomes.append(ask(balancer, (client + 5 * turn) % 36, streams=(client + turn // 3) % 2 == 0))
            turn += 1

    with ThreadPoolExecutor(clients) as pool:
        futures = [pool.submit(keep_asking, client) for client in range(clients)]
        try:
            yield outcomes
        finally:
            is_over.set()
        for future in futures:
            future.result()


def check_that_only_the_lost_replica_matters(outcomes, lost):
    texts, homes = defaultdict(set), defaultdict(set)
    for outcome in outcomes:
        if outcome.text is not None:
            texts[outcome.conversation].add(outcome.text)
            homes[outcome.conversation].add(outcome.replica)
    assert all(len(seen) == 1 for seen in texts.values())
    assert all(len(seen) == 1 for seen in homes.values() if lost not in seen)
    assert any(lost in seen and len(seen) > 1 for seen in homes.values())


@pytest.mark.full
def test_a_conversation_stays_on_one_replica_and_conversations_spread(balancer):
    system, later = {"role": "system", "content": "Be brief."}, [{"role": "assistant", "content": "x"}, user("More")]
    forms = [
        (CHAT, "messages", lambda text: [user(text)]),
        (CHAT, "messages", lambda text: [{"content": text, "role": "user"}]),
        (CHAT, "messages", lambda text: [system, user(text)]),
        (CHAT, "messages", lambda text: [system, blocks("user", text)]),
        ("/v1/messages", "messages", lambda text: [blocks("user", text)]),
        ("/v1/responses", "input", lambda text: [user(text)]),
        ("/v1/responses", "input", lambda text: [{"role": "user", "content": [{"type": "input_text", "text": text}]}]),
    ]
    for path, field, opening in forms:
        homes = Counter()
        for number in range(30):
            first = opening(f'Étude }} "色"\n{number}')
            (home,) = {balancer.replica_for({field: first + later * turns}, path) for turns in range(3)}
            homes[home] += 1
        assert sorted(homes) == sorted(NAMES), (path, opening(""))

    questions = [{"messages": [user(f"question {number}")]} for number in range(12)]
    assert len({balancer.replica_for(body, headers={"X-Session-Id": "a"}) for body in questions}) == 1
    assert len({balancer.replica_for(body | {"prompt_cache_key": "a"}) for body in questions}) == 1
    assert len({balancer.replica_for({"prompt": str(number)}, "/v1/completions") for number in range(12)}) > 1
    for number, body in enumerate(questions):
        assert balancer.replica_for(body | {"padding": "x" * 3_000_000}) == balancer.replica_for(body)
        plain, marked = blocks("user", str(number)), blocks("user", str(number))
        marked["content"][0]["cache_control"] = {"type": "ephemeral"}
        assert len({balancer.replica_for({"messages": [each]}, "/v1/messages") for each in (plain, marked)}) == 1


@pytest.mark.full
def test_a_killed_replica_fails_its_open_streams_and_nothing_else(balancer, eventually):
    body = {"messages": balancer.opening_for("two"), **ENDLESS}
    with balancer.client.stream("POST", CHAT, content=json.dumps(body)) as held, crowd(balancer) as outcomes:
        eventually(lambda: len(outcomes) > 200)
        assert held.headers["X-Replica"] == "two"
        balancer.replicas["two"].process.kill()
        with pytest.raises(httpx.TransportError):
            held.read()
        eventually(lambda: balancer.state("two")["status"] == "DOWN")
        count = len(outcomes)
        eventually(lambda: len(outcomes) > count + 200)
    failures = [outcome for outcome in outcomes if outcome.text is None]
    print(f"{len(outcomes)} requests, of which {len(failures)} failed")
    assert len(failures) <= 12 and all(failure.streams and failure.replica == "two" for failure in failures)
    check_that_only_the_lost_replica_matters(outcomes, "two")


@pytest.mark.full
def test_draining_a_replica_loses_nothing(balancer, eventually):
    body = {"messages": balancer.opening_for("two"), "max_tokens": 1500, **ENDLESS}
    with crowd(balancer) as outcomes:
        eventually(lambda: len(outcomes) > 200)
        with balancer.client.stream("POST", CHAT, content=json.dumps(body)) as held:
            assert balancer.command("set server replicas/two state drain").strip() == ""
            assert held.headers["X-Replica"] == "two" and held.read().endswith(b"data: [DONE]\n\n")
        eventually(lambda: balancer.state("two")["scur"] == "0")
        assert balancer.replicas["two"].stop() == 0
        count = len(outcomes)
        eventually(lambda: len(outcomes) > count + 200)
    print(f"{len(outcomes)} requests")
    assert [outcome for outcome in outcomes if outcome.text is None] == []
    check_that_only_the_lost_replica_matters(outcomes, "two")


@pytest.mark.full
def test_a_client_that_leaves_the_proxy_gives_up_its_slot(balancer, eventually):
    body = {"messages": balancer.opening_for("two"), "ignore_eos": True}
    with pytest.raises(httpx.ReadTimeout):
        balancer.client.post(CHAT, content=json.dumps(body), timeout=1)
    eventually(lambda: "the client left" in balancer.replicas["two"].log())


def test_the_gauges_of_a_gateway_follow_the_load(serve, model, eventually):
    server = serve("-m", model, "-t", 1, "-np", 1, "-c", 1 << 18)

    def gauges():
        lines = server.get("/metrics").text.splitlines()
        samples = dict(line.rsplit(" ", 1) for line in lines if line.startswith("vllm:"))
        assert samples['vllm:cache_config_info{block_size="64",num_gpu_blocks="4096"}'] == "1"
        names = ["num_requests_running", "num_requests_waiting", "kv_cache_usage_perc"]
        return [float(samples[f"vllm:{name}"]) for name in names]

    assert gauges() == [0, 0, 0]
    with ExitStack() as streams:
        for _ in range(3):
            streams.enter_context(server.stream("/completion", {"prompt": "a" * 1024, **ENDLESS}))
        eventually(lambda: gauges()[:2] == [1, 2] and 1 / 256 <= gauges()[2] < 0.5)
    eventually(lambda: gauges() == [0, 0, 0])
    assert server.stop() == 0
