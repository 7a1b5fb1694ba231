"""Pooling types of embeddings, from the file and from --pooling."""

import numpy as np
import pytest
from raw_gguf import Model

POOLING_VALUES = {"none": 0, "mean": 1, "cls": 2, "last": 3, "rank": 4}
FLAGS = ["-t", 1, "-c", 512, "-ub", 16, "-np", 4]
TOKENS = list(range(40, 90))  # several micro-batches


def request_vectors(server, tokens=TOKENS, **fields):
    response = server.post("/embeddings", {"content": tokens, "embd_normalize": -1, **fields})
    assert response.status_code == 200, response.text
    return np.array(response.json()[0]["embedding"], dtype=np.float32)


@pytest.fixture(scope="module")
def serve_pooling(serve, write_model):
    def start_server(name, *flags, **options):
        path = write_model({"qwen3.pooling_type": POOLING_VALUES[name]}, format="F32")
        return serve("-m", path, *FLAGS, *flags, **options)

    return start_server


@pytest.fixture(scope="module")
def hidden_states(serve_pooling):
    """Each token's hidden state, as the last-token embedding of the prefix that ends with it."""
    server = serve_pooling("last")
    return np.concatenate([request_vectors(server, TOKENS[: index + 1]) for index in range(len(TOKENS))])


def pool_states(name, states):
    mean = states.astype(np.float64).mean(axis=0, keepdims=True)
    return {"none": states, "mean": mean, "cls": states[:1], "last": states[-1:]}[name]


@pytest.mark.parametrize("name", ["mean", "cls", "last"])
def test_every_route_pools_as_the_file_says(serve_pooling, hidden_states, name):
    server = serve_pooling(name)
    expected = pool_states(name, hidden_states)
    server.post("/completion", {"prompt": TOKENS, "n_predict": 1})  # caches the prompt
    assert request_vectors(server) == pytest.approx(expected, abs=1e-6)
    body = server.post("/v1/embeddings", {"input": [TOKENS, [1, 2], TOKENS]}).json()
    assert body["data"][0]["embedding"] == pytest.approx(expected[0] / np.linalg.norm(expected), abs=1e-6)
    assert body["data"][0]["embedding"] == body["data"][2]["embedding"]
    assert body["usage"]["prompt_tokens"] == 2 * len(TOKENS) + 2


def test_the_flag_overrides_the_file(serve_pooling, hidden_states):
    server = serve_pooling("rank", "--pooling", "mean")
    assert request_vectors(server) == pytest.approx(pool_states("mean", hidden_states), abs=1e-6)


def test_none_gives_unnormalized_vectors_on_the_native_route_only(serve_pooling, hidden_states):
    server = serve_pooling("none")
    assert np.array_equal(request_vectors(server, embd_normalize=2), hidden_states)
    assert np.array_equal(request_vectors(server, dimensions=8), hidden_states[:, :8])
    for route, inputs, cause in [("/v1/embeddings", "a", "'none'"), ("/embeddings", ["a" * 500] * 132, "allows 65536")]:
        response = server.post(route, {"input": inputs})
        assert response.status_code == 400 and cause in response.json()["error"]["message"]


def test_rank_is_refused(serve_pooling, error, model):
    server = serve_pooling("rank")
    for route in ("/v1/embeddings", "/embeddings"):
        response = server.post(route, {"input": "a"})
        assert response.status_code == 400 and "pooling type 'rank'" in response.json()["error"]["message"]
    assert "not supported" in error("serve", "-m", model, "--pooling", "rank")


def test_fields_that_would_change_the_result_are_refused(serve_pooling):
    server = serve_pooling("mean")
    defaults = {"truncate_prompt_tokens": None, "normalize": True, "add_special_tokens": True, "embed_dtype": "float32"}
    assert server.post("/v1/embeddings", {"input": "a", **defaults}).status_code == 200
    for key, value in [
        ("truncate_prompt_tokens", 1),
        ("messages", [{"role": "user", "content": "a"}]),
        ("normalize", False),
        ("use_activation", False),
        ("add_special_tokens", False),
        ("embed_dtype", "float16"),
        ("endianness", "big"),
    ]:
        response = server.post("/v1/embeddings", {"input": "a", key: value})
        assert response.status_code == 400 and key in response.json()["error"]["message"]


@pytest.mark.full
@pytest.mark.parametrize("gpu_layer_count", [1, 2, 3])
def test_mean_on_a_gpu_and_split_over_devices(serve_pooling, hidden_states, lavapipe, gpu_layer_count):
    server = serve_pooling("mean", "-dev", "Vulkan0", "-ngl", gpu_layer_count, env=lavapipe)
    vectors = request_vectors(server)
    assert vectors == pytest.approx(pool_states("mean", hidden_states), abs=1e-2)
    batch = server.post("/embeddings", {"content": [[1, 2, 3], TOKENS], "embd_normalize": -1}).json()
    assert np.array_equal(np.array(batch[1]["embedding"], dtype=np.float32), vectors)


@pytest.mark.full
@pytest.mark.parametrize("name", ["none", "mean", "cls", "last"])
def test_llama_server_agrees(serve_pooling, llama_cpp, name):
    program = (llama_cpp("llama-server"), "--offline", "--embeddings", "--port", "0")
    baseline = serve_pooling(name, "-ub", 512, program=program)
    assert request_vectors(serve_pooling(name)) == pytest.approx(request_vectors(baseline), abs=2e-2)


def test_a_model_with_a_classifier_head_generates_but_refuses_embeddings(serve, write_model):
    path = write_model()
    model = Model.read(path)
    width = model.tensors["token_embd.weight"][0][0]
    model.tensors["cls.output.weight"] = [width, 2], 0, bytes(8 * width)
    server = serve("-m", model.write(path), *FLAGS)
    assert server.post("/completion", {"prompt": "a", "n_predict": 1}).status_code == 200
    response = server.post("/embeddings", {"content": TOKENS})
    assert (response.status_code, "cls.output.weight" in response.text) == (400, True)
