"""Idle connections and stalled clients block neither /health nor a model."""

import http.client
import json
import resource
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

SHORT_REQUEST = {"prompt": "a", "n_predict": 1}
# Each token takes about 7 kB of the response, so the socket's buffers fill within 2,000 tokens.
LARGE_REQUEST = {"model": "one", "prompt": "a", "ignore_eos": True, "n_probs": 100}
STALLED_UPLOAD = b"POST /tokenize HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"


@pytest.fixture
def open_connections():
    """`open_connections(server, count, data)` opens connections that send `data` and stay open until the test ends."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard_limit < 4096:
        pytest.skip("the limit on open files is too low")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    with ExitStack() as stack:

        def open_connections(server, count, data):
            connections = [stack.enter_context(server.connect()) for _ in range(count)]
            for connection in connections:
                connection.sendall(data)
            return connections

        yield open_connections


@pytest.fixture
def two_model_server(serve, model, tmp_path):
    for name in ["one", "two"]:
        shutil.copy(model, tmp_path / f"{name}.gguf")
    flags = ["-t", 1, "-c", 1 << 18, "--rope-freq-base", 1e6]
    return serve("--models-dir", tmp_path, *flags, env={"LLAMA_CACHE": tmp_path / "cache"})


def count_threads(server):
    return len(list(Path(f"/proc/{server.process.pid}/task").iterdir()))


def read_response(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


def get_status_on_new_connection(server, path):
    with server.connect() as connection:
        connection.sendall(f"GET {path} HTTP/1.1\r\n\r\n".encode())
        return read_response(connection)[0]


@pytest.mark.parametrize("data", [b"", b"GET /props HTTP/1.1\r\nA: b\r\n"], ids=["silent", "partial headers"])
def test_idle_connections_take_no_thread_and_block_no_request(serve, model, open_connections, data):
    server = serve("-m", model, "-t", 1)
    connections = open_connections(server, 3000, data)
    assert [get_status_on_new_connection(server, path) for path in ("/health", "/props")] == [200, 200]
    assert count_threads(server) < 10
    connections[0].sendall(b"\r\n" if data else b"GET /props HTTP/1.1\r\n\r\n")
    assert read_response(connections[0])[0] == 200


def test_the_oldest_idle_connection_is_closed_at_the_descriptor_limit(serve, binary, model, open_connections):
    program = ("sh", "-c", 'ulimit -n 200 && exec "$@"', "sh", binary, "serve", "--port", "0")
    server = serve("-m", model, "-t", 1, "--sleep-idle-seconds", 0, program=program)
    connections = open_connections(server, 500, b"")
    assert get_status_on_new_connection(server, "/health") == 200
    with server.send(SHORT_REQUEST) as connection:  # loading the model needs a descriptor too
        assert read_response(connection)[0] == 200
    assert connections[0].recv(1) == b""


def test_health_answers_at_the_limit_on_requests_in_progress(serve, model, open_connections, eventually):
    server = serve("-m", model, "-t", 1)
    connections = open_connections(server, 2048 + 500, STALLED_UPLOAD)
    eventually(lambda: get_status_on_new_connection(server, "/props") == 503)
    assert server.get("/health").json() == {"status": "ok"}
    response = server.post("/v1/messages", {"padding": " " * 1_000_000})
    assert (response.status_code, response.json()["error"]["type"]) == (503, "overloaded_error")
    assert "2048 requests in progress" in response.text
    for connection in connections:
        connection.close()
    eventually(lambda: server.get("/props").status_code == 200)


def test_incomplete_headers_time_out(serve, model):
    with serve("-m", model, "-t", 1, "--timeout", 1).connect() as connection:
        connection.sendall(b"GET /props HTTP/1.1\r\n")
        assert connection.recv(1) == b""


@pytest.mark.parametrize("is_streamed", [True, False])
def test_a_finished_response_holds_no_model_and_arrives_whole(two_model_server, eventually, is_streamed):
    server = two_model_server
    with server.send(LARGE_REQUEST | {"n_predict": 2000, "stream": is_streamed}) as connection:
        eventually(lambda: server.get_metric("tokens_predicted_total") == 2000)
        assert server.post("/completion", SHORT_REQUEST | {"model": "two"}).status_code == 200
        assert server.get_model_states() == {"one": "unloaded", "two": "loaded"}
        status, body = read_response(connection)
    assert (status, body.count(b'"top_logprobs"')) == (200, 2000)


def test_a_stalled_stream_is_cancelled_when_its_model_must_be_evicted(two_model_server, eventually):
    server = two_model_server
    with server.send(LARGE_REQUEST | {"stream": True}) as connection:
        eventually(lambda: server.get_metric("tokens_predicted_total") > 0)
        assert server.post("/completion", SHORT_REQUEST | {"model": "two"}).status_code == 200
        last_event = read_response(connection)[1].rsplit(b"data: ", 1)[1]
    error = json.loads(last_event)["error"]
    assert error["type"] == "unavailable_error" and "was not being read" in error["message"]
