"""What the server keeps between requests is partitioned by API key and by `cache_salt`."""

import re
import uuid

import pytest

# For each route: a body around a prompt, and the field of the response that counts cached tokens.
ROUTES = {
    "/v1/chat/completions": (lambda text: {"messages": [{"role": "user", "content": text}]}, "cached_tokens"),
    "/v1/messages": (lambda text: {"messages": [{"role": "user", "content": text}]}, "cache_read_input_tokens"),
    "/v1/responses": (lambda text: {"input": text}, "cached_tokens"),
    "/v1/completions": (lambda text: {"prompt": text}, "cached_tokens"),
    "/completion": (lambda text: {"prompt": text}, "cache_n"),
}
# Pairs that a plain concatenation of the key, or of its index, and the salt would confuse.
TENANTS = [("a", None), ("ab", None), ("a", "b"), ("a", ":b"), ("a:", "b"), ("ab", "b"), ("a", "1:"), ("a", "b\0")]


@pytest.fixture(scope="module")
def server(serve, model):
    return serve("-m", model, "-t", 1, "-c", 4096, "--api-key", "a,ab,a:")


def make_headers(key):
    return {"Authorization": f"Bearer {key}"}


def count_cached_tokens(server, path, text, headers, **fields):
    make_body, count_field = ROUTES[path]
    response = server.post(path, make_body(text) | {"max_tokens": 1} | fields, headers=headers)
    assert response.status_code == 200, response.text
    return int(re.search(rf'"{count_field}":(\d+)', response.text)[1])


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("path", ROUTES)
def test_a_prefix_is_reused_only_with_the_same_key_and_salt(server, path, is_streamed):
    text = uuid.uuid4().hex
    fields = {"stream": is_streamed, "stream_options": {"include_usage": True}}
    for slot_index in range(16):
        for key, salt in TENANTS:
            server.post(f"/slots/{slot_index}?action=erase", {"cache_salt": salt}, headers=make_headers(key))
    first_counts, second_counts = [
        [count_cached_tokens(server, path, text, make_headers(key), cache_salt=salt, **fields) for key, salt in TENANTS]
        for _ in range(2)
    ]
    assert first_counts == [0] * len(TENANTS)
    assert min(second_counts) >= len(text) - 1


@pytest.mark.parametrize("path", ["/v1/embeddings", "/embedding"])
def test_embeddings_are_partitioned(server, path):
    text = uuid.uuid4().hex

    def count_cache_hits():
        return int(
            re.search(r"^ochre:cached_tokens_total (\d+)", server.get("/metrics", headers=headers).text, re.M)[1]
        )

    hit_counts = []
    for key, salt in [("a", path), ("ab", path), ("a", path + "2"), ("a", path)]:
        headers = make_headers(key)
        initial_count = count_cache_hits()
        assert server.post(path, {"input": text, "cache_salt": salt}, headers=headers).status_code == 200
        hit_counts.append(count_cache_hits() - initial_count)
    assert hit_counts == [0, 0, 0, len(text) - 1]


def test_the_partition_follows_the_valid_key_in_either_header(server):
    text = uuid.uuid4().hex
    header_sets = [make_headers("a"), {"X-Api-Key": "a"}, {"X-Api-Key": "ab", "Authorization": "Bearer invalid"}]
    counts = [count_cached_tokens(server, "/completion", text, headers, cache_salt="h") for headers in header_sets]
    assert counts == [0, len(text) - 1, 0]


def test_a_salt_partitions_a_server_without_keys(serve, model):
    server = serve("-m", model, "-t", 1)
    salts = [None, "x", "x" * 100_000, "x", ""]
    assert [count_cached_tokens(server, "/completion", "abcd", {}, cache_salt=salt) for salt in salts] == [
        0,
        0,
        0,
        3,
        3,
    ]


@pytest.mark.parametrize("salt", [1, ["a"], {"a": 1}, True])
def test_a_salt_must_be_a_string(server, salt):
    response = server.post("/completion", {"prompt": "a", "cache_salt": salt}, headers=make_headers("a"))
    assert (response.status_code, response.json()["error"]["param"]) == (400, "cache_salt")


def test_a_slot_is_visible_and_erasable_only_in_its_partition(server):
    request = {"prompt": "0123456789", "n_predict": 1, "seed": 77, "cache_salt": "slots"}
    slot_index = server.post("/completion", request, headers=make_headers("a")).json()["id_slot"]

    def inspect_and_erase(key, salt):
        options = {"headers": make_headers(key), "params": {"cache_salt": salt, "action": "erase"}}
        slot = server.get("/slots", **options).json()[slot_index]
        return slot, server.post(f"/slots/{slot_index}", **options).json()["n_erased"]

    empty_slot = {"id": slot_index, "n_ctx": 4096, "speculative": False, "is_processing": False, "n_cached": 0}
    assert inspect_and_erase("ab", "slots") == inspect_and_erase("a", "") == (empty_slot, 0)
    slot, erased_count = inspect_and_erase("a", "slots")
    assert (slot["n_cached"], slot["params"]["seed"], erased_count) == (10, 77, 10)


def test_a_compiled_grammar_is_kept_for_each_partition(serve, model):
    server = serve("-m", model, "-t", 1, "--api-key", "a,b")
    request = {"prompt": "a", "n_predict": 1, "grammar": f'root ::= "{"a" * 500_000}"'}

    def measure_growth(tenants):
        initial_bytes = server.get_memory_bytes("VmRSS")
        for key, salt in tenants:
            assert server.post("/completion", request | {"cache_salt": salt}, headers=make_headers(key)).is_success
        return server.get_memory_bytes("VmRSS") - initial_bytes

    measure_growth([("a", "")])
    shared_growth = measure_growth([("a", "")] * 6)
    partitioned_growth = measure_growth([(key, salt) for key in "ab" for salt in "123"])
    # Each of the six copies has at least two bytes for each character of the literal.
    assert partitioned_growth > max(shared_growth, 0) + 6 * 1_000_000
