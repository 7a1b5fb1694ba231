"""What an Ollama manifest says applies to `run` and `serve`."""

import re

import pytest
from mock_registry import HOST, install
from scripted_model import TURNS, write_script

GO_CHATML = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
PARAMETERS = {
    "temperature": 0.25,
    "top_k": 7,
    "top_p": 0.5,
    "min_p": 0.125,
    "repeat_penalty": 1.5,
    "repeat_last_n": 9,
    "presence_penalty": 0.75,
    "frequency_penalty": 0.375,
    "stop": ["zz", "<|im_start|>"],
}
HELLO = {"role": "user", "content": "hello"}


@pytest.fixture(scope="module")
def bare(write_model):
    """With no template, and with a sampler's default of its own."""
    return write_model({"general.sampling.temp": 2.0})


def prompt(server, *messages, **fields):
    return server.post("/apply-template", {"messages": list(messages), **fields}).json()["prompt"]


def turn(role, text):
    return f"<|im_start|>{role}\n{text}<|im_end|>\n"


def test_run_pulls_once_and_answers_as_the_manifest_says(ochre, output, registry, bare):
    parameters = {"temperature": 1.5, "seed": 4, "num_predict": 20, "num_ctx": 192, "num_gpu": 1, "use_mmap": True}
    registry.publish("library/qwen3:4b", bare.read_bytes(), template=GO_CHATML, system="Be brief.", params=parameters)
    result = ochre("run", "qwen3:4b", "hello")
    raw = turn("system", "Be brief.") + turn("user", "hello") + "<|im_start|>assistant\n"
    assert result.stdout == output("run", "-m", bare, "-no-cnv", "-p", raw, "--temp", 1.5, "-s", 4, "-n", 20)
    for line in ["built-in template chatml\n", "context 192\n", "have no effect: num_gpu, use_mmap\n"]:
        assert line in result.stderr

    registry.requests.clear()
    assert re.search(r" 2 generated", ochre("run", "qwen3:4b", "-p", "hello", "-n", 2, "--ignore-eos").stderr)
    assert registry.requests == []


def test_flags_outrank_the_manifest_which_outranks_the_file(serve, registry, bare):
    registry.publish(
        "library/tiny:latest", bare.read_bytes(), template=GO_CHATML, params=PARAMETERS | {"num_ctx": 2**23}
    )
    settings = serve("tiny", "--top-k", 3, "-t", 1).get("/props").json()["default_generation_settings"]
    assert {name: settings["params"][name] for name in PARAMETERS} == PARAMETERS | {"top_k": 3}
    assert settings["n_ctx"] == serve("-m", bare, "-t", 1).get("/props").json()["default_generation_settings"]["n_ctx"]


def test_tags_that_share_weights_keep_their_own_preambles(serve, ollama_store, bare, tmp_path):
    examples = [{"role": "user", "content": "1+1"}, {"role": "assistant", "content": "2"}]
    install(
        ollama_store, f"{HOST}/library/a/latest", bare.read_bytes(), template=GO_CHATML, system="A.", messages=examples
    )
    install(ollama_store, f"{HOST}/me/b/q4", bare.read_bytes(), template=GO_CHATML, system="\ufeffB.")
    server = serve("-t", 1, env={"LLAMA_CACHE": tmp_path})
    assert [model["id"] for model in server.get("/v1/models").json()["data"]] == ["a:latest", "ollama://me/b:q4"]

    end = turn("user", "hello") + "<|im_start|>assistant\n"
    shots = turn("user", "1+1") + turn("assistant", "2")
    assert prompt(server, HELLO, model="a") == turn("system", "A.") + shots + end
    assert prompt(server, HELLO, model="me/b:q4") == turn("system", "B.") + end
    own = {"role": "system", "content": "Mine."}
    assert prompt(server, own, HELLO, model="a") == turn("system", "Mine.") + shots + end  # loaded a second time


def test_a_files_jinja_template_outranks_the_go_one(serve, registry, model):
    registry.publish("library/tiny:latest", model.read_bytes(), template=GO_CHATML, system="S")
    assert prompt(serve("-m", "ollama://tiny", "-t", 1), HELLO) == "system:S;user:hello;assistant:"


@pytest.mark.parametrize(
    ("layers", "line"),
    [
        ({"template": "{{ .Prompt }}"}, "is completed as it is"),
        ({"template": "{{ .Prompt }}", "config": {"renderer": "qwen3.5"}}, "built-in template qwen3.5"),
        ({"prompt": "[INST] <<SYS>>{{ .System }}<</SYS>> {{ .Prompt }} [/INST]"}, "built-in template llama2"),
        ({"params": {"\x1b[2J\x9b": 1}}, "no effect: \\x1b[2J\\u009b\n"),
    ],
)
def test_the_log_says_what_was_made_of_the_manifest(ochre, registry, bare, layers, line):
    registry.publish("library/tiny:latest", bare.read_bytes(), **layers)
    assert line in ochre("run", "tiny", "hello", "-n", 1).stderr


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (
            {"params": {"top_p": 7}},
            "tiny:latest: its top_p is 7, which --top-p would replace: expected a number from 0",
        ),
        ({"params": {"top_k": "many"}}, "its params layer: 'top_k' should be a number"),
        ({"params": "{"}, "its params layer: is not valid JSON"),
        ({"messages": [{"role": "<|im_end|>"}]}, "'role' should be system, user or assistant"),
    ],
)
def test_a_bad_layer_is_named(error, registry, bare, layers, message):
    registry.publish("library/tiny:latest", bare.read_bytes(), **layers)
    assert message in error("run", "tiny", "hello")


def test_a_control_token_can_be_a_stop(output, registry, tmp_path):
    write_script(tmp_path / "script.gguf", "One.<|user|>Two.", TURNS, ["<|user|>"])
    registry.publish("library/tiny:latest", (tmp_path / "script.gguf").read_bytes(), params={"stop": ["<|user|>"]})
    assert output("run", tmp_path / "script.gguf", "hello", "--temp", 0) == "One.Two.\n"
    assert output("run", "tiny", "hello", "--temp", 0) == "One.\n"
    assert output("run", "tiny", "hello", "--temp", 0, "-r", "wo") == "One.T\n"


@pytest.mark.parametrize("word", ["absent.GGUF", "./absent", "/absent", "file://absent", "models\\absent"])
def test_a_path_is_never_looked_up(error, registry, word):
    assert ("cannot open" in error("run", word, "hello"), registry.requests) == (True, [])
