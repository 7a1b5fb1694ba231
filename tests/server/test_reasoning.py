"""`reasoning_format`, and the mapping of effort levels."""

import json
import os
from pathlib import Path

import pytest
import scripted_model
from callers import QUESTION, answer, chat, events, message, response
from families import FAMILIES, QWEN, THOUGHT
from llama_server import run_llama_server

scripted = scripted_model.scripted
CHAT = "/v1/chat/completions"
LEVELS = ["none", "minimal", "low", "medium", "high", "xhigh", "max"]
CONTENT_WITHOUT_EXTRACTION = {
    "qwen3": f"<think>\n{THOUGHT}\n</think>\n\nSunny.",
    "qwen3.5": f"<think>\n{THOUGHT}\n</think>\n\nSunny.",
    "deepseek-v3.2": f"<think>{THOUGHT}</think>Sunny.",
    "ministral": f"[THINK]{THOUGHT}[/THINK]Sunny.",
    "gemma-4": f"<|channel>thought\n{THOUGHT}\n<channel|>Sunny.",
    "gpt-oss": f"<|channel|>analysis<|message|>{THOUGHT}<|end|>Sunny.",
}


def read_published_template(name):
    if "LLAMA_CPP_SOURCE" not in os.environ:
        pytest.skip("LLAMA_CPP_SOURCE is not set")
    return Path(os.environ["LLAMA_CPP_SOURCE"], "models/templates", f"{name}.jinja").read_text()


def get_texts(server, **fields):
    """The reasoning and the content of a whole response, and of a stream."""
    body = {"messages": QUESTION, **fields}
    whole = [answer(server, CHAT, body)["choices"][0]["message"]]
    deltas = [chunk["choices"][0]["delta"] for chunk in events(server, CHAT, body)[:-1] if chunk["choices"]]
    keys = ["reasoning_content", "content"]
    return [tuple("".join(part.get(key) or "" for part in parts) for key in keys) for parts in [whole, deltas]]


def render_prompt(server, **fields):
    return answer(server, "/apply-template", {"messages": QUESTION, **fields})["prompt"]


@pytest.mark.parametrize("name", CONTENT_WITHOUT_EXTRACTION)
def test_each_reasoning_format(scripted, name):
    family = FAMILIES[name]
    reply = family.thought() + family.answer + "Sunny."
    server = scripted(reply, family.template(), family.controls, ["--reasoning-format", "deepseek-legacy"])
    for reasoning_format in [None, "auto", "deepseek", "deepseek-legacy"]:
        assert get_texts(server, reasoning_format=reasoning_format) == [(THOUGHT, "Sunny.")] * 2
    assert get_texts(server, reasoning_format="none") == [("", CONTENT_WITHOUT_EXTRACTION[name])] * 2
    assert get_texts(server, include_reasoning=False) == [("", "Sunny.")] * 2


def test_format_none_repeats_neither_a_prefill_nor_reasoning_before_json(scripted):
    family = FAMILIES["qwen3.5"]
    server = scripted(family.thought() + "{}", family.template(), flags=["--reasoning-format", "none"])
    assert json.loads(chat(server, response_format={"type": "json_object"}).choices[0].message.content) == {}
    prefilled = chat(server, [*QUESTION, {"role": "assistant", "content": "So"}])
    assert prefilled.choices[0].message.content.startswith(THOUGHT)
    expected = "<think>\n" + family.thought() + "{}"
    assert message(server).content[0].text == response(server).output_text == expected


# gpt-oss repeats its control tokens, which a scripted model that llama-server accepts cannot do.
@pytest.mark.full
@pytest.mark.parametrize("name", [name for name in CONTENT_WITHOUT_EXTRACTION if name != "gpt-oss"])
def test_reasoning_formats_agree_with_llama_server(scripted, llama_cpp, eventually, tmp_path, name):
    family = FAMILIES[name]
    controls = (*family.controls, "<think>", "</think>")
    reply = family.thought() + family.answer + "Sunny."
    # llama.cpp refuses a vocabulary with a repeated token, which short pieces would give.
    server = scripted(reply, read_published_template(family.published), controls, piece_length=100)
    flags = ["-m", tmp_path / "script0.gguf", "-t", 1, "-c", 1024, "-np", 1, "--temp", 0, "-n", 100]
    with run_llama_server(llama_cpp("llama-server"), flags, eventually) as baseline:
        for reasoning_format in ["none", "deepseek", "deepseek-legacy"]:
            actual, expected = (get_texts(each, reasoning_format=reasoning_format) for each in [server, baseline])
            # With some templates, llama-server keeps the newline before the end of the reasoning.
            assert actual == [(reasoning.removesuffix("\n"), content) for reasoning, content in expected]


STRICT = (
    "{% set level = reasoning_effort | default('high') %}"
    "{% if level not in LEVELS %}{{ raise_exception('unknown effort') }}{% endif %}{{ level }}"
)
EFFORT_TEMPLATES = {
    STRICT.replace("LEVELS", "['low', 'high', 'max']"): "low low low high high max max",
    STRICT.replace("LEVELS", "['none', 'high']"): "none none high high high high high",
    STRICT.replace("LEVELS", "['off', 'low', 'high', 'xhigh']"): "off low low high high xhigh xhigh",
    "{{ 'max' if reasoning_effort == 'max' else 'default' }}": "default default default default default max max",
    "{{ {'low': 1, 'medium': 2, 'high': 3}.get(reasoning_effort, 0) }}": "1 1 1 2 3 3 3",
    "{{ reasoning_effort }}": " ".join(LEVELS),
    "{# <|channel|> <|message|> #}{{ reasoning_effort }}": "low low low medium high high high",
    "{{ reasoning_strength | default('high') if enable_thinking else 'off' }}": "off minimal low medium high xhigh max",
}


@pytest.mark.parametrize(("template", "expected"), EFFORT_TEMPLATES.items(), ids=EFFORT_TEMPLATES.values())
def test_an_effort_maps_to_the_nearest_level_of_the_template(scripted, template, expected):
    server = scripted("", template)
    for make_fields in [
        lambda level: {"reasoning_effort": level},
        lambda level: {"reasoning": {"effort": level}},
        lambda level: {"output_config": {"effort": level}},
        lambda level: {"chat_template_kwargs": {"reasoning_effort": level}},
    ]:
        assert [render_prompt(server, **make_fields(level)) for level in LEVELS] == expected.split()


def test_the_servers_effort_is_mapped_and_a_request_overrides_it(scripted):
    template = STRICT.replace("LEVELS", "['low', 'high']") + " {{ enable_thinking }}"
    server = scripted("", template, flags=["--reasoning-effort", "none"])
    assert render_prompt(server) == "high False"
    assert render_prompt(server, reasoning_effort="minimal") == "low True"
    assert render_prompt(server, chat_template_kwargs={"enable_thinking": True}) == "low True"


@pytest.mark.parametrize(
    "name", ["Qwen4-35B-A3B", "IFM-K2-Horizon", "mistralai-NemoChonk", "tencent-Hy3", "thinkingmachines-Inkling"]
)
def test_published_templates_accept_every_standard_effort(scripted, name):
    server = scripted("", read_published_template(name))
    prompts = [render_prompt(server, reasoning_effort=level) for level in LEVELS]
    assert prompts[LEVELS.index("low")] != prompts[LEVELS.index("max")]
    assert render_prompt(server, reasoning_effort="medium", thinking={"type": "disabled"})


def test_omitted_thinking_returns_through_its_signature(scripted):
    server = scripted(QWEN.thought() + "Sunny.", QWEN.template())
    omitted, shown = message(server, thinking={"type": "adaptive", "display": "omitted"}), message(server)
    assert (omitted.content[0].thinking, shown.content[0].thinking) == ("", THOUGHT)

    def count_tokens(reply, **fields):
        turn = [{"role": "assistant", "content": reply.to_dict()["content"]}, *QUESTION]
        return answer(server, "/v1/messages/count_tokens", {"messages": QUESTION + turn * 2, **fields})["input_tokens"]

    assert count_tokens(omitted) == count_tokens(shown)
    edits = [{"type": "clear_thinking_20251015", "keep": {"type": "thinking_turns", "value": 1}}]
    assert count_tokens(shown) - count_tokens(shown, context_management={"edits": edits}) == len(QWEN.thought()) - 2
