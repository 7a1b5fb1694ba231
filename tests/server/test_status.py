"""The routes that describe the server, and the command lines of launchers."""

import json
import re
import socket
import subprocess

import pytest

CHAT = {"messages": [{"role": "user", "content": "hello"}], "max_tokens": 4, "ignore_eos": True}
DRY = ["--dry-multiplier", 0.5, "--dry-sequence-breaker", r"\n", "--dry-sequence-breaker", "ab"]


@pytest.fixture(scope="module")
def server(serve, model):
    return serve("-m", model, "-t", 1, "-a", "tiny,small", "-c", 512, "--top-k", 7, *DRY)


@pytest.fixture
def llama_server(binary, tmp_path):
    (tmp_path / "llama-server").symlink_to(binary)
    return [tmp_path / "llama-server"]


def metrics(server):
    text = server.get("/metrics").text
    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    types = re.findall(r"^# TYPE (\S+) (?:counter|gauge)$", text, re.M)
    assert sorted(types) == sorted({name.split("{")[0] for name in samples})
    return {name: float(value) for name, value in samples.items()}


def test_props_describe_the_model_and_its_device(server, model):
    props = server.get("/props").json()
    settings = props["default_generation_settings"]
    assert (props["model_alias"], props["model_path"], props["total_slots"]) == ("tiny", str(model), 16)
    assert (settings["n_ctx"], settings["params"]["top_k"], settings["params"]["dry_multiplier"]) == (512, 7, 0.5)
    assert settings["params"]["dry_sequence_breakers"] == ["\n", "ab"]
    assert "message.role" in props["chat_template"]
    assert {"modalities", "chat_template_caps", "bos_token", "eos_token", "build_info"} < set(props)
    assert props["placement"] + "\n" in server.log()

    (device,) = props["devices"]
    assert f"target {device['target']}:" in props["placement"]
    assert 0.8 < device["weights_bytes"] / model.stat().st_size < 1.3
    assert device["cache_bytes"] >= 512 * 1024  # two layers, with 128 halves of keys and of values
    found = metrics(server)
    for use in ["weights", "cache", "scratch"]:
        assert found[f'ochre:device_bytes{{name="{device["name"]}",use="{use}"}}'] == device[f"{use}_bytes"]


def test_models_lists_the_one_which_answers_to_any_name(server):
    listing = server.get("/v1/models").json()
    (entry,) = listing["data"]
    assert (entry["id"], entry["aliases"], listing["models"][0]["name"]) == ("tiny", ["tiny", "small"], "tiny")
    assert {"n_vocab": 301, "n_ctx": 512, "n_ctx_train": 8192, "n_embd": 256}.items() < entry["meta"].items()
    assert server.get("/models").json() == listing
    assert server.get("/v1/models/tiny").json() == entry
    assert server.post("/chat/completions", CHAT | {"model": "gpt-4"}).json()["model"] == "tiny"


def test_metrics_and_slots_follow_a_request_and_a_slot_can_be_erased(server):
    before = metrics(server)
    request = {"prompt": "0123456789" * 4, "n_predict": 5, "ignore_eos": True, "top_k": 3}
    number = server.post("/completion", request).json()["id_slot"]
    grown = {name: value - before[name] for name, value in metrics(server).items()}
    assert (grown["llamacpp:prompt_tokens_total"], grown["llamacpp:tokens_predicted_total"]) == (40, 5)

    slot = server.get("/slots").json()[number]
    assert (slot["id"], slot["is_processing"], slot["n_cached"], slot["params"]["top_k"]) == (number, False, 44, 3)
    assert slot["next_token"] == [{"has_next_token": False, "n_remain": 0, "n_decoded": 5}]
    assert server.post(f"/slots/{number}?action=erase").json() == {"id_slot": number, "n_erased": 44}
    assert server.post("/completion", request).json()["timings"]["cache_n"] == 0


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("HEAD", "/health", 200),
        ("GET", "/nothing", 404),
        ("GET", "/v1/chat/completions", 405),
        ("DELETE", "/props", 405),
        ("POST", "/v1/rerank", 501),
        ("POST", "/infill", 501),
        ("POST", "/props", 501),
        ("GET", "/v1/responses/resp_1", 501),
        ("POST", "/slots/0?action=save", 501),
        ("POST", "/slots/0", 400),
        ("POST", "/slots/16?action=erase", 400),
        ("POST", "/slots/-1?action=erase", 400),
        ("POST", "/slots/99999999999?action=erase", 400),
    ],
)
def test_other_requests_get_a_fitting_status(server, method, path, status):
    response = server.client.request(method, server.url + path)
    assert response.status_code == status
    assert method == "HEAD" or response.json()["error"]["message"]


def test_two_paths_mean_another_route_under_v1(server):
    request = {"prompt": "a", "input": "a", "n_predict": 1}
    assert "choices" in server.post("/v1/completions", request).json()
    assert "stop_type" in server.post("/completions", request).json()
    assert server.post("/v1/embeddings", {"input": "a"}).json()["object"] == "list"
    assert server.post("/embeddings", {"input": "a"}).json()[0]["index"] == 0


def test_flags_turn_routes_off_and_fix_the_seed(serve, model, server):
    bare = serve("-m", model, "-t", 1, "--no-webui", "--no-slots", "--no-metrics", "-s", 5)
    assert [bare.get(path).status_code for path in ("/", "/slots", "/metrics")] == [404, 501, 501]
    request = {"prompt": "a", "n_predict": 1}
    for each, count in [(bare, 1), (server, 3)]:
        seeds = {each.post("/completion", request).json()["generation_settings"]["seed"] for _ in range(3)}
        assert len(seeds) == count


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-m missing.gguf", "missing.gguf: cannot open"),
        ("--models-dir missing", "--models-dir missing: is not a folder"),
        ("-a name", "-a: belongs to one model"),
        ("--port 65536", "from 0 to 65535"),
        ("--chat-template-file missing", "missing: cannot open"),
        ("--cors-origins app.test", "expected whole origins"),
        ("--cors-origins https://*.app.test", "expected whole origins"),
        ("--cors-origins https://app.test/chat", "expected whole origins"),
        ("--allowed-hosts http://box.test", "expected whole names"),
        ("--reranking", "not supported"),
        ("--pooling rank", "not supported"),
        ("--ssl-key-file a", "reverse proxy"),
    ],
)
def test_mistakes_end_the_program(error, words, message):
    assert message in error("serve", "--port", 0, *words.split())


@pytest.mark.parametrize("extras", ["", "--device none --mmproj a.gguf --no-mmproj-offload --embeddings --temp 0.5"])
def test_lemonade(serve, model, llama_server, extras):
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    flags = ["-m", model, "--ctx-size", 4096, "--port", port, "--jinja", "--metrics", *extras.split()]
    server = serve(*flags, program=llama_server, env={"LLAMA_ARG_THREADS": 1})
    assert (server.port, server.get("/health").json()) == (port, {"status": "ok"})
    for path, body in [
        ("/v1/completions", {"prompt": "a", "max_tokens": 1}),
        ("/v1/responses", {"input": "a", "max_output_tokens": 1}),
        ("/v1/embeddings", {"input": "a"}),
        ("/tokenize", {"content": "a"}),
    ]:
        reply = server.post(path, body)
        assert (reply.status_code, "error" in reply.json()) == (200, False)  # to lemonade, even a null one is a failure
    with server.stream("/v1/chat/completions", CHAT | {"stream": True}) as stream:
        *_, last, end = filter(None, stream.iter_lines())
    assert (json.loads(last.removeprefix("data: "))["timings"]["predicted_n"], end) == (4, "data: [DONE]")
    reply = server.post("/v1/chat/completions", CHAT).json()
    assert reply["usage"]["completion_tokens"] == reply["timings"]["predicted_n"] == 4
    assert {"prompt_n", "prompt_ms", "predicted_per_second", "cache_n"} < set(reply["timings"])
    assert len(server.get("/slots").json()) == 16
    assert metrics(server)["llamacpp:tokens_predicted_total"] == 1 + 1 + 4 + 4
    added_by_lemonade = {"checkpoint", "device", "model_name", "recipe", "type"}
    assert not added_by_lemonade & set(re.findall(r'(\w+)="', server.get("/metrics").text))


def test_lemonade_reads_the_version(ochre, llama_server):
    assert subprocess.check_output([*llama_server, "--version"], text=True) == ochre("--version").stdout


@pytest.mark.parametrize("is_large", [False, True])
def test_the_bonsai_demo(serve, model, llama_server, tmp_path, is_large):
    always = "-ngl 99 -fa on -c 8192 --temp 0.5 --top-p 0.85 --top-k 20 --min-p 0 --host 127.0.0.1 --port 0"
    small = ["--reasoning-budget", 0, "--reasoning-format", "none"]
    small += ["--chat-template-kwargs", '{"enable_thinking": false}']
    large = ["--jinja", "--webui-config-file", tmp_path / "ui.json", "--mmproj", tmp_path / "mmproj.gguf"]
    large += ["--image-max-tokens", 1024, "-np", 1, "--cache-type-k", "q4_0", "--cache-type-v", "q4_0"]
    large += ["-md", tmp_path / "dspark.gguf", "--spec-type", "draft-dspark", "--spec-draft-n-max", 4, "-ngld", 999]
    large += ["--kv-mean-center", tmp_path / "kv-bias.gguf", "--no-mmproj-offload"]
    server = serve("-m", model, *always.split(), *(large if is_large else small), program=llama_server)
    assert server.get("/props").json()["default_generation_settings"]["params"]["temperature"] == 0.5
    assert server.post("/apply-template", CHAT).json()["prompt"].endswith("assistant:" if is_large else "quick:")
    assert server.post("/v1/chat/completions", CHAT).json()["usage"]["completion_tokens"] == 4
    assert server.log().count("has no effect: ochre reads text alone") == 2 * is_large  # each flag once
    image = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}]}
    assert server.post("/v1/chat/completions", {"messages": [image]}).status_code == 400


def test_experts_on_the_host_are_listed_with_their_instruction_set(serve, doubles, write_model, tmp_path):
    env = {"OCHRE_HIP_LIBRARY": doubles / "libhip_double.so", "XDG_CACHE_HOME": tmp_path}
    flags = ("-m", write_model(architecture="qwen3moe"), "-dev", "ROCm0", "-c", 64, "-np", 1, "-cmoe")
    server = serve(
        *flags, "--cpu-target", "baseline", env=env, program=(doubles / "ochre_sanitized", "serve", "--port", "0")
    )
    host, card = server.get("/props").json()["devices"]
    assert (host["name"], host["target"], host["layers"], card["name"]) == ("CPU", "baseline", 0, "ROCm0")
    assert host["weights_bytes"] > 0
