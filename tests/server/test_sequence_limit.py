"""The cap on one sequence at the model's trained length."""

import pytest

TRAINED_LENGTH = 64
SUGGESTION = "a model with a longer trained context"
YARN = {"rope.scaling.type": "yarn", "rope.scaling.factor": 4.0}


@pytest.fixture(scope="module")
def short_model(write_model):
    return write_model({"qwen3.context_length": TRAINED_LENGTH})


@pytest.fixture(scope="module")
def server(serve, short_model):
    return serve("-m", short_model, "-t", 1, "-c", 1024, "-np", 4)


def test_the_status_routes_and_the_log_report_the_cap(server):
    assert server.get("/props").json()["default_generation_settings"]["n_ctx"] == TRAINED_LENGTH
    assert server.get("/v1/models").json()["data"][0]["meta"]["n_ctx"] == TRAINED_LENGTH
    assert [slot["n_ctx"] for slot in server.get("/slots").json()] == [TRAINED_LENGTH] * 4
    assert f"capped at {TRAINED_LENGTH} tokens" in server.log()


def test_each_sequence_stops_at_the_cap_and_the_pool_holds_them_all(server):
    prompts = [[token] * 10 for token in range(4)]
    body = server.post("/v1/completions", {"prompt": prompts, "max_tokens": 500, "ignore_eos": True}).json()
    assert [choice["finish_reason"] for choice in body["choices"]] == ["length"] * 4
    assert body["usage"]["completion_tokens"] == 4 * (TRAINED_LENGTH - 10 + 1)
    assert [slot["n_cached"] for slot in server.get("/slots").json()] == [TRAINED_LENGTH] * 4


@pytest.mark.parametrize(("route", "field"), [("/completion", "prompt"), ("/v1/embeddings", "input")])
def test_a_longer_prompt_is_refused(server, route, field):
    assert server.post(route, {field: [1] * TRAINED_LENGTH}).status_code == 200
    error = server.post(route, {field: [1] * (TRAINED_LENGTH + 1)}).json()["error"]
    assert (error["type"], error["n_ctx"]) == ("exceed_context_size_error", TRAINED_LENGTH)
    assert SUGGESTION in error["message"]


@pytest.mark.parametrize(
    ("architecture", "keys", "flags", "expected_length"),
    [
        ("qwen3", YARN | {"rope.scaling.original_context_length": 64}, [], 256),
        ("qwen3", YARN | {"rope.scaling.original_context_length": 16}, [], 64),
        ("llama", {"rope.scale_linear": 2.0}, [], 128),
        ("qwen3", YARN | {"rope.scaling.type": "none"}, [], 64),
        ("gemma3", {}, [], 64),
        ("qwen3", {}, ["--rope-freq-base", 10000], 64),
        ("qwen3", {}, ["--rope-freq-base", 40000], 1024),
    ],
)
def test_rope_scaling_extends_the_cap(serve, write_model, architecture, keys, flags, expected_length):
    metadata = {f"{architecture}.{key}": value for key, value in (keys | {"context_length": TRAINED_LENGTH}).items()}
    server = serve("-m", write_model(metadata, architecture=architecture), "-t", 1, "-c", 1024, *flags)
    assert server.get("/props").json()["default_generation_settings"]["n_ctx"] == expected_length


@pytest.mark.parametrize("flags", [[], ["--spec-type", "ngram-simple", "--no-spec-backoff"]])
def test_run_stops_at_the_cap(ochre, error, short_model, flags):
    command = ["run", "-m", short_model, "-t", 1, "-c", 1024, "--ignore-eos", "--temp", 0, *flags]
    log = ochre(*command, "-p", "a" * 10).stderr
    assert f"capped at {TRAINED_LENGTH} tokens" in log and f"{TRAINED_LENGTH - 10 + 1} generated" in log
    assert SUGGESTION in log and SUGGESTION in error(*command, "-p", "a" * (TRAINED_LENGTH + 1))


def test_measurements_go_past_the_trained_length(ochre, short_model, text_file):
    for command in (["bench", "-p", 128, "-n", 0, "-r", 1], ["perplexity", "-f", text_file, "-c", 128, "--chunks", 1]):
        result = ochre(*command, "-m", short_model, "-t", 1)
        assert result.returncode == 0 and "capped" not in result.stderr, result.stderr
