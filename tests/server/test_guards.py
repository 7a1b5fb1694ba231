"""Who may use the server, and what it refuses to read."""

import json
import re
import socket

import pytest

BODY_LIMIT = 16 << 20
HELLO = {"content": "a"}
KEY = {"Authorization": "Bearer one"}


@pytest.fixture(scope="module")
def server(serve, model):
    return serve("-m", model, "-t", 1)


@pytest.fixture(scope="module")
def locked(serve, model, tmp_path_factory):
    keys = tmp_path_factory.mktemp("keys") / "keys.txt"
    keys.write_bytes(b"\xef\xbb\xbfthree\r\n# four\r\n\r\n five \r\n")
    flags = ["--api-key", "one,two", "--api-key-file", keys, "--allowed-hosts", "Box.test"]
    return serve("-m", model, "-t", 1, *flags, "--cors-origins", "https://App.test/,localhost")


def exchange(server, *pieces):
    """Sends each piece after a reply to the one before, and returns all that comes until the server closes."""
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        replies = b""
        for piece in pieces:
            connection.sendall(piece)
            replies += connection.recv(1 << 16)
        return replies + connection.makefile("rb").read()


def test_it_listens_on_loopback_and_keeps_its_port_to_itself(server, error, model):
    assert f"listening on http://127.0.0.1:{server.port}\n" in server.log()
    assert "Address already in use; choose another --port" in error("serve", "-m", model, "--port", server.port)


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST:80", "app.localhost:1", "127.0.0.2:8080", "[::1]:8080", "[::1]"]
)
def test_names_of_this_machine_are_accepted(server, host):
    assert server.get("/props", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize("host", ["box.test", "localhost.box.test:80", "127.0.0.1.box.test", "notlocalhost", "0.0.0.0"])
@pytest.mark.parametrize("path", ["/props", "/health", "/"])
def test_foreign_hosts_are_refused(server, host, path):
    response = server.get(path, headers={"Host": host})
    assert (response.status_code, response.json()["error"]["param"]) == (403, "Host")
    assert "--allowed-hosts" in response.text


def test_the_name_that_it_listens_under_is_accepted(serve, model, server):
    named = serve("-m", model, "-t", 1, "--host", "127.1")
    assert [each.get("/props", headers={"Host": "127.1:80"}).status_code for each in (named, server)] == [200, 403]
    assert named.get("/props", headers={"Host": "box.test"}).status_code == 403


def test_a_flag_allows_a_host(locked):
    statuses = [locked.get("/health", headers={"Host": host}).status_code for host in ("box.test:1", "other.test")]
    assert statuses == [200, 403]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://app.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
    ],
)
def test_cross_site_requests_are_refused(server, headers):
    for method, path in [("POST", "/tokenize"), ("OPTIONS", "/tokenize"), ("GET", "/props")]:
        response = server.client.request(method, server.url + path, headers=headers)
        assert response.status_code == 403
        assert "--cors-origins" in response.text
        assert "Access-Control-Allow-Origin" not in response.headers


def test_the_page_may_call_its_server_and_be_linked_to_but_not_framed(server):
    for headers in [{"Origin": server.url}, {"Origin": "https://proxy.test", "Sec-Fetch-Site": "same-origin"}]:
        assert server.post("/tokenize", HELLO, headers=headers).status_code == 200
    page = server.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
    assert page.headers["Content-Type"].startswith("text/html")
    assert {"default-src 'none'", "frame-ancestors 'none'"} < set(page.headers["Content-Security-Policy"].split("; "))
    assert server.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}).status_code == 403


@pytest.mark.parametrize("origin", ["https://app.test", "http://localhost:5173"])
def test_a_flag_allows_an_origin(locked, origin):
    headers = {"Origin": origin, "Sec-Fetch-Site": "cross-site"}
    asked = locked.client.options(locked.url + "/tokenize", headers=headers | {"Access-Control-Request-Headers": "x-a"})
    assert (asked.status_code, asked.headers["Access-Control-Allow-Headers"]) == (204, "x-a")
    for key, status in [(KEY, 200), ({}, 401)]:
        response = locked.post("/tokenize", HELLO, headers=headers | key)
        assert (response.status_code, response.headers["Access-Control-Allow-Origin"]) == (status, origin)
    assert locked.post("/tokenize", HELLO, headers=KEY | {"Origin": origin + ".other.test"}).status_code == 403


def test_a_key_guards_all_but_the_health_and_the_page(locked):
    page_files = re.findall(r'"(page/[^"]+)"', locked.get("/").text)
    for path in ["/health", "/v1/health", "/", *(f"/{name}" for name in page_files)]:
        assert locked.get(path).status_code == 200
    for path in ["/props", "/v1/models", "/models/a", "/slots", "/metrics", "/nothing"]:
        assert locked.get(path).status_code == 401
    for path in ["/health/%2e%2e/props", "/page/%2e%2e/props"]:
        assert locked.get(path).status_code == 401
    for path in ["/v1/chat/completions", "/completion", "/slots/0?action=erase", "/models/unload", "/v1/responses"]:
        assert locked.post(path, {}).json()["error"]["type"] == "authentication_error"
    refusal = locked.post("/v1/messages", {}).json()
    assert (refusal["type"], refusal["error"]["type"]) == ("error", "authentication_error")


def test_only_whole_keys_open_it(locked):
    for key in ["one", "two", "three", "five", "on", "one1", "ONE", "one,two", "# four", "four"]:
        for headers in [{"Authorization": f"bearer {key}"}, {"x-api-key": key, "Authorization": "Bearer other"}]:
            expected = 200 if key in ("one", "two", "three", "five") else 401
            assert locked.get("/props", headers=headers).status_code == expected, key
    assert locked.get("/props", headers={"Authorization": "Bearer", "x-api-key": ""}).status_code == 401
    assert "three" not in locked.log()


def test_a_key_comes_from_the_environment_and_may_hold_any_sign(serve, model):
    key = "a%41+/=%:%2"
    server = serve("-m", model, "-t", 1, env={"LLAMA_API_KEY": key})
    offers = [{"Authorization": f"Bearer {key}"}, {"X-Api-Key": key}, KEY, {}]
    assert [server.get("/props", headers=headers).status_code for headers in offers] == [200, 200, 401, 401]


def test_a_flag_that_gives_no_key_does_not_leave_the_server_open(error, model, tmp_path):
    (tmp_path / "keys").write_text("# none\n")
    assert "--api-key: is empty" in error("serve", "-m", model, "--port", 0, "--api-key", "")
    assert "holds no key" in error("serve", "-m", model, "--port", 0, "--api-key-file", tmp_path / "keys")


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        *[(variable, value) for variable in ("LLAMA_API_KEY", "LLAMA_ARG_API_KEY") for value in ("", " \t\n", ", ,")],
        ("LLAMA_ARG_API_KEY_FILE", ""),
    ],
)
def test_a_variable_without_a_key_is_refused(error, model, variable, value):
    message = error("serve", "-m", model, "--port", 0, env={variable: value}, timeout=60)
    assert variable in message and "is empty" in message


@pytest.mark.parametrize("content", [b"", b" \r\n\n", b"\xef\xbb\xbf"])
def test_an_empty_key_file_is_refused(error, model, tmp_path, content):
    (tmp_path / "keys").write_bytes(content)
    env = {"LLAMA_ARG_API_KEY_FILE": tmp_path / "keys"}
    assert "holds no key" in error("serve", "-m", model, "--port", 0, env=env, timeout=60)


def test_keys_from_every_file_and_variable_are_required(serve, model, tmp_path):
    for name in ["first", "second"]:
        (tmp_path / name).write_text(name)
    flags = ["--api-key-file", tmp_path / "first", "--api-key-file", tmp_path / "second"]
    # The HTTP library decodes %uD800 to an empty string.
    server = serve("-m", model, "-t", 1, *flags, env={"LLAMA_ARG_API_KEY": "third,%uD800", "LLAMA_API_KEY": ""})
    statuses = [
        server.get("/props", headers={"X-Api-Key": key}).status_code for key in ("first", "second", "third", "")
    ]
    assert statuses == [200, 200, 200, 401]


def test_control_characters_stay_out_of_response_headers(locked):
    headers = {"Origin": "https://app.test", "Access-Control-Request-Headers": "a%0d%0aInjected: 1%1b"}
    response = locked.client.options(locked.url + "/tokenize", headers=headers)
    assert response.status_code == 204 and "Injected" not in response.headers
    assert all(value.isprintable() for value in response.headers.values())


@pytest.mark.parametrize("kind", ["text/plain", "application/x-www-form-urlencoded", "multipart/form-data; boundary=a"])
def test_json_is_read_under_any_content_type(server, kind):
    body = b"\xef\xbb\xbf" + json.dumps({"content": "a" * 10000}).encode() + b"\r\n"
    assert server.post("/tokenize", content=body, headers={"Content-Type": kind}).json() == {"tokens": [97] * 10000}


def test_the_last_of_two_equal_keys_wins(server):
    assert server.post("/tokenize", content=iter([b'{"content": "a", ', b'"content": "b"}'])).json() == {"tokens": [98]}


@pytest.mark.parametrize("body", [b"{", b"[]", b"1", b'{"a": "\xff"}', b'{"a": 1e999}', b"{} {}", b'{"' + b"a" * 9999])
def test_what_is_no_json_object_is_refused_in_the_callers_shape(server, body):
    for path, keys in [("/v1/completions", {"error"}), ("/v1/messages", {"type", "error"})]:
        response = server.post(path, content=body)
        assert (response.status_code, set(response.json())) == (400, keys)
        assert "JSON" in response.json()["error"]["message"]
        assert len(response.content) < 500


@pytest.mark.parametrize(
    ("value", "limit", "message"),
    [
        (lambda n: "[" * (n - 1) + "]" * (n - 1), 128, "nests deeper than 128"),
        (lambda n: "{" + ",".join(f'"{key}":0' for key in range(n)) + "}", 16384, "more than 16384 members"),
        (lambda n: "[" + "0," * (n - 3) + "0]", 2 << 20, "more than 2097152 values"),
        (lambda n: "[" + '{"a":0},' * 9 + "[]," * 9 + '"",' * (n - 30) + "0]", 1 << 19, "more than 524288 strings"),
    ],
)
def test_limits_on_json_are_exact(server, value, limit, message):
    assert server.post("/tokenize", content=f'{{"extra": {value(limit)}}}').status_code == 200
    response = server.post("/tokenize", content=f'{{"extra": {value(limit + 1)}}}')
    assert response.status_code == 400
    assert message in response.json()["error"]["message"]


def test_the_limit_on_a_body_is_exact_however_it_is_sent(server):
    body = b"{}".ljust(BODY_LIMIT)
    assert server.post("/tokenize", content=body).status_code == 200
    assert server.post("/tokenize", content=iter([body, b" "])).status_code == 413
    assert server.post("/v1/messages", content=body + b" ").json()["error"]["type"] == "invalid_request_error"


def test_a_body_is_asked_for_only_if_it_will_be_read(server):
    head = "POST /tokenize HTTP/1.1\r\nConnection: close\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n"
    assert exchange(server, head.format(1 << 40).encode()).startswith(b"HTTP/1.1 413 ")
    assert exchange(server, head.format(2).encode(), b"{}").startswith(b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 ")


def test_an_unread_body_is_not_taken_for_a_request(server):
    inner = b"GET /props HTTP/1.1\r\n\r\n"
    outer = b"GET /health HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(inner)
    assert exchange(server, outer + inner).count(b"HTTP/1.1 ") == 1
    assert exchange(server, inner + b"GET /health HTTP/1.0\r\n\r\n").count(b"HTTP/1.1 200") == 2


@pytest.mark.parametrize(
    "text",
    [
        b"nonsense\r\n\r\n",
        b"GET /" + b"a" * 9000 + b" HTTP/1.1\r\n\r\n",
        b"GET /health HTTP/1.1\r\nA: " + b"a" * 9000 + b"\r\n\r\n",
        b"GET /health HTTP/1.1\r\n" + b"A: a\r\n" * 101 + b"\r\n",
    ],
    ids=["line", "url", "header", "headers"],
)
def test_what_is_not_http_is_refused(server, text):
    head, body = exchange(server, text).split(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 4")
    assert "malformed" in json.loads(body)["error"]["message"]


def test_headers_that_do_not_matter_are_ignored(server):
    headers = {"Accept": "text/html, *; q=.2, */*; q=.2", "Accept-Encoding": "gzip, br", "Range": "bytes=0-1"}
    assert server.post("/tokenize", HELLO, headers=headers).json() == {"tokens": [97]}


def test_a_client_of_http_1_0_gets_a_stream_without_chunks(server):
    body = b'{"prompt": "a", "max_tokens": 2, "stream": true}'
    reply = exchange(server, b"POST /v1/completions HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
    assert b"\r\n\r\ndata: {" in reply
    assert reply.endswith(b"data: [DONE]\n\n")


def test_the_log_has_a_line_for_a_request_and_none_of_its_text(server, eventually):
    server.post("/v1/completion?a=private", {"prompt": "private", "n_predict": 2})
    server.get("/line%0Abreak%1B")
    eventually(lambda: "127.0.0.1 POST /v1/completion 200 in " in server.log() and " 404 in " in server.log())
    assert r"/line\nbreak\x1b 404" in server.log()
    assert "7 prompt tokens" in server.log()
    assert "private" not in server.log()
