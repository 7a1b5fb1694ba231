"""Fixtures that start `ochre serve` on a free loopback port."""

import json
import os
import re
import resource
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import httpx
import pytest

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PATIENCE = 300  # seconds; only a broken server takes this long


def wait_until(condition):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


class Server:
    def __init__(self, command, env, log_path):
        self.log_path = log_path
        self.client = httpx.Client(timeout=PATIENCE, trust_env=False, verify=False)
        variables = {name: str(value) for name, value in {**os.environ, **env}.items() if value is not None}
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(command, env=variables, stdin=subprocess.DEVNULL, stderr=log)

    def wait_for_port(self):
        def announcement():
            assert self.process.poll() is None, self.log()
            return re.search(r"listening on http://\S+:(\d+)\s", self.log())

        self.port = int(wait_until(announcement)[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def wait_for_model(self):
        def healthy():
            try:
                return self.get("/health").status_code == 200
            except httpx.TransportError:
                pytest.fail(self.log())

        wait_until(healthy)

    def get(self, path, **options):
        return self.client.get(self.url + path, **options)

    def post(self, path, json=None, **options):
        return self.client.post(self.url + path, json=json, **options)

    def stream(self, path, json, **options):
        """A context manager that gives the response. Leaving it early disconnects."""
        return self.client.stream("POST", self.url + path, json=json, **options)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE)

    def send(self, body, path="/completion"):
        """Returns a connection on which the request has been sent, and nothing has been read."""
        connection = self.connect()
        text = json.dumps(body)
        connection.sendall(f"POST {path} HTTP/1.1\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode())
        return connection

    def get_metric(self, name):
        """Returns the first sample of the metric `llamacpp:NAME`, or 0 if no model is loaded."""
        match = re.search(rf"^llamacpp:{name}\S* (\S+)", self.get("/metrics").text, re.M)
        return float(match[1]) if match else 0

    def get_model_states(self):
        return {entry["id"]: entry["status"]["value"] for entry in self.get("/v1/models").json()["data"]}

    def get_memory_bytes(self, field):
        """`field` is a line of /proc/PID/status, such as VmHWM."""
        return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) << 10

    def limit_address_space(self, free_bytes):
        limit = self.get_memory_bytes("VmSize") + free_bytes
        resource.prlimit(self.process.pid, resource.RLIMIT_AS, (limit, limit))

    def log(self):
        return self.log_path.read_text(errors="replace")

    def stop(self):
        """Sends SIGTERM, and returns the exit status."""
        self.client.close()
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()


@pytest.fixture(scope="session")
def serve(binary, tmp_path_factory):
    """`serve("-m", model)` starts a server and waits for /health, or with `ready=False` only for its port.

    `env` is added to the environment, and `program` replaces `ochre serve --port 0`.
    A server that still runs at the end must then stop cleanly.
    """
    servers = []

    def start(*flags, env=None, ready=True, program=(binary, "serve", "--port", "0")):
        command = [*program, *map(str, flags)]
        log_path = tmp_path_factory.mktemp("server") / "stderr.txt"
        server = Server(command, {"LLAMA_API_KEY": None, **(env or {})}, log_path)
        servers.append(server)
        server.wait_for_port()
        if ready:
            server.wait_for_model()
        return server

    yield start
    assert [server.log() for server in servers if server.process.returncode is None and server.stop() != 0] == []


@pytest.fixture(scope="session")
def real_model(ochre):
    """The flags for a small real chat model, which is downloaded once."""
    if ochre("pull", REAL_MODEL, "--offline").returncode != 0:
        endpoint = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
        try:
            urllib.request.urlopen(f"{endpoint}/{REAL_MODEL}/resolve/main/config.json", timeout=30).close()
        except OSError as fault:
            pytest.skip(f"no network: {fault}")
        result = ochre("pull", REAL_MODEL)
        assert result.returncode == 0, result.stderr
    return ["-hf", REAL_MODEL, "--offline"]


@pytest.fixture(scope="session")
def eventually():
    """Waits for a condition, and returns its value."""
    return wait_until
