"""The memory of bodies and responses is bounded across requests, and running out never ends the server."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

MEBIBYTE = 1 << 20
SHORT_REQUEST = {"prompt": "a", "n_predict": 1}
MESSAGES = [{"role": "user", "content": "a"}]
LOGPROB_REQUESTS = {
    "/v1/chat/completions": {"messages": MESSAGES, "logprobs": True, "top_logprobs": 100, "n": 16},
    "/v1/completions": {"prompt": "a", "logprobs": 100, "n": 16},
    "/completion": {"prompt": "a", "n_probs": 100, "n_cmpl": 16},
    "/v1/responses": {"input": "a", "include": ["message.output_text.logprobs"], "top_logprobs": 100},
}


@pytest.fixture
def serve_with_limit(serve, binary, model):
    """Starts a server whose address space can grow by only `free_bytes`."""

    def serve_with_limit(free_bytes):
        program = ("sh", "-c", 'ulimit -v 8000000 && exec "$@"', "sh", binary, "serve", "--port", "0")
        server = serve("-m", model, "-t", 1, "-c", 1 << 15, program=program)
        server.limit_address_space(free_bytes)
        return server

    return serve_with_limit


def test_a_response_past_the_limit_is_refused(serve, model):
    server = serve("-m", model, "-t", 1, "-c", 1 << 15)
    initial_bytes = server.get_memory_bytes("VmHWM")
    body = LOGPROB_REQUESTS["/v1/chat/completions"] | {"n": 128, "max_tokens": 200, "ignore_eos": True}
    response = server.post("/v1/chat/completions", body)
    assert response.status_code == 400 and "lower max_tokens, n or top_logprobs" in response.text
    assert server.get_memory_bytes("VmHWM") - initial_bytes < 100 * MEBIBYTE
    assert server.post("/completion", SHORT_REQUEST).status_code == 200


@pytest.mark.parametrize("path", LOGPROB_REQUESTS)
def test_logprobs_take_a_small_multiple_of_their_text(serve, model, path):
    server = serve("-m", model, "-t", 1, "-c", 2048)
    body = LOGPROB_REQUESTS[path] | {"n": 1, "n_cmpl": 1, "max_tokens": 1000, "ignore_eos": True}
    assert server.post("/completion", SHORT_REQUEST | {"prompt": "a" * 1100}).status_code == 200  # touches the cache
    initial_bytes = server.get_memory_bytes("VmHWM")
    response = server.post(path, body)
    assert response.text.count('"top_logprobs"') > 900
    assert server.get_memory_bytes("VmHWM") - initial_bytes < 6 * len(response.content)


def test_waiting_bodies_are_bounded_and_block_no_small_request(serve, model, eventually):
    server = serve("-m", model, "-t", 1, "-c", 1 << 18, "--rope-freq-base", 1e6)
    endless_request = {"prompt": "a", "ignore_eos": True, "stream": True, "padding": [0] * 2_000_000}
    with ExitStack() as stack:
        statuses = [stack.enter_context(server.send(endless_request)).recv(12)[-3:] for _ in range(6)]
        assert statuses == [b"200"] * 4 + [b"503"] * 2
        assert server.get_memory_bytes("VmHWM") < 512 * MEBIBYTE
        assert server.post("/completion", SHORT_REQUEST).status_code == 200
    eventually(lambda: server.log().count("the client left") == 4)
    assert server.post("/completion", endless_request | {"n_predict": 1}).status_code == 200


def test_incomplete_uploads_are_bounded(serve, model, eventually):
    server = serve("-m", model, "-t", 1)
    upload = b"POST /tokenize HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % (16 * MEBIBYTE) + b" " * (15 * MEBIBYTE)
    with ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(server.connect()).sendall(upload)
        eventually(lambda: server.log().count("memory for the bodies of all requests") >= 6)
        assert server.post("/completion", SHORT_REQUEST).status_code == 200


@pytest.mark.parametrize("path", LOGPROB_REQUESTS)
def test_logprobs_past_the_address_space_give_503(serve_with_limit, path):
    server = serve_with_limit(100 * MEBIBYTE)
    response = server.post(path, LOGPROB_REQUESTS[path] | {"ignore_eos": True})
    assert response.status_code == 503 and "out of memory" in response.text
    assert server.post("/completion", SHORT_REQUEST).status_code == 200


def test_a_stream_that_repeats_its_logprobs_ends_with_an_error_event(serve_with_limit):
    server = serve_with_limit(100 * MEBIBYTE)
    response = server.post("/v1/responses", LOGPROB_REQUESTS["/v1/responses"] | {"ignore_eos": True, "stream": True})
    last_event = json.loads(response.text.rsplit("data: ", 1)[1])
    assert last_event["type"] == "response.failed" and "out of memory" in last_event["response"]["error"]["message"]


def test_the_queued_output_of_a_stalled_stream_is_bounded(serve_with_limit, eventually):
    server = serve_with_limit(80 * MEBIBYTE)
    with server.send(LOGPROB_REQUESTS["/completion"] | {"ignore_eos": True, "stream": True}) as connection:
        eventually(lambda: server.get_metric("tokens_predicted_total") and not server.get_metric("requests_processing"))
        assert any(b"out of memory" in line for line in connection.makefile("rb"))


@pytest.mark.parametrize("free_mebibytes", [0, 20, 150])
def test_concurrent_requests_survive_a_full_address_space(serve_with_limit, eventually, free_mebibytes):
    server = serve_with_limit(free_mebibytes * MEBIBYTE)
    bodies = [
        SHORT_REQUEST,
        SHORT_REQUEST | {"padding": [{"a": 1}] * 100_000},
        SHORT_REQUEST | {"grammar": 'root ::= "a" ' + "." * 90_000},
        SHORT_REQUEST | {"prompt": "th" * 1_000_000},
    ] * 6
    with ThreadPoolExecutor(len(bodies)) as pool:
        statuses = set(pool.map(lambda body: server.post("/completion", body).status_code, bodies))
    assert statuses <= {200, 400, 503}
    assert server.get("/health").status_code == 200
    eventually(lambda: server.post("/completion", SHORT_REQUEST).status_code == 200)
