"""Runs llama.cpp's server as an oracle."""

import contextlib
import socket
import subprocess
import types

import httpx


@contextlib.contextmanager
def run_llama_server(program, flags, wait_until):
    """Yields an object with the `post` method of a `Server`."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [program, *map(str, flags), "--offline", "--host", "127.0.0.1", "--port", str(port)]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False)

    def is_ready():
        assert process.poll() is None
        with contextlib.suppress(httpx.TransportError):
            return client.post("/tokenize", json={}).status_code == 200

    with client, subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(is_ready)
            yield types.SimpleNamespace(post=lambda path, body: client.post(path, json=body))
        finally:
            process.kill()
