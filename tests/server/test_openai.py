"""OpenAI's chat completions, completions and embeddings, on small models."""

import json
import math
import re

import jsonschema
import numpy as np
import pytest
import scripted_model
from callers import QUESTION, answer, chat, events, lenient_openai_of, message, openai_of, response
from families import FORECAST, TOOLS

scripted = scripted_model.scripted
CHAT = "/v1/chat/completions"
END_TOKEN = 300
LETTERS = {"grammar": "root ::= [a-z]+", "ignore_eos": True}


@pytest.fixture(scope="module")
def server(serve, model):
    return serve("-m", model, "-t", 1, "-c", 1024, "-n", 16, "--seed", 1)


def text_of(server, **fields):
    return chat(server, **fields).choices[0].message.content


def test_a_stream_has_llama_servers_shape(server):
    body = {"messages": QUESTION, "max_tokens": 3, **LETTERS}
    first, *middle, last, done = events(server, CHAT, body)
    assert first["choices"][0]["delta"] == {"role": "assistant", "content": None}
    assert [chunk["choices"][0]["finish_reason"] for chunk in [*middle, last]] == [None, None, None, "length"]
    assert (last["timings"]["predicted_n"], done) == (3, "[DONE]")
    build = server.get("/props").json()["build_info"]
    assert {(each["id"], each["system_fingerprint"]) for each in [first, *middle, last]} == {(first["id"], build)}

    *_, usage, done = events(server, CHAT, {**body, "stream_options": {"include_usage": True}})
    assert (usage["choices"], usage["usage"]["completion_tokens"], usage["timings"]["predicted_n"]) == ([], 3, 3)


def test_usage_counts_the_prompt_and_what_was_cached(server):
    def counts(text, **fields):
        result = answer(server, CHAT, {"messages": [{"role": "user", "content": text}], "max_tokens": 1, **fields})
        usage, timings = result["usage"], result["timings"]
        assert usage["total_tokens"] == usage["prompt_tokens"] + 1 == timings["cache_n"] + timings["prompt_n"] + 1
        return usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]

    length = len("user:0123456789;assistant:")
    assert counts("0123456789", cache_prompt=False) == (length, 0)
    assert counts("0123456789") == (length, length - 1)
    assert counts("01234xxxxx") == (length, len("user:01234"))


def test_each_choice_has_a_seed_and_the_prompt_counts_once(server):
    one, three = (chat(server, n=n, seed=7, **LETTERS) for n in [1, 3])
    assert [choice.index for choice in three.choices] == [0, 1, 2]
    assert len({choice.message.content for choice in three.choices}) == 3
    assert three.choices[0].message.content == one.choices[0].message.content != text_of(server, seed=8, **LETTERS)
    assert (three.usage.prompt_tokens, three.usage.completion_tokens) == (one.usage.prompt_tokens, 3 * 16)


def test_filters_that_leave_one_token_are_greedy(server):
    greedy = text_of(server, temperature=0)
    assert [text_of(server, **each) for each in [{"top_k": 1}, {"top_p": 0}, {"min_p": 1}]] == [greedy] * 3
    assert text_of(server, top_k=1, samplers=["temperature"]) != greedy


def test_log_probabilities_are_the_models_own(server):
    choice = chat(server, temperature=0, logprobs=True, top_logprobs=100, ignore_eos=True).choices[0]
    entries = choice.logprobs.content
    spelled = bytes(byte for entry in entries for byte in entry.bytes).decode(errors="replace")
    assert (len(entries), choice.message.content.rstrip("�")) == (16, spelled.rstrip("�"))
    for entry in entries:
        values = [other.logprob for other in entry.top_logprobs]
        assert values == sorted(values, reverse=True) and entry.logprob == values[0]
        assert 100 / 301 < sum(map(math.exp, values)) <= 1

    rare = entries[0].top_logprobs[-1]
    biased = chat(server, logit_bias={rare.id: 100}, logprobs=True, max_tokens=1).choices[0].logprobs.content[0]
    assert (biased.id, biased.logprob, biased.top_logprobs) == (rare.id, rare.logprob, [])


@pytest.mark.parametrize("bias", [{"120": 100}, {"x": 100}, [[120, 100]], [["x", 100], [121, False]]])
def test_logit_bias(server, bias):
    assert text_of(server, logit_bias=bias, max_tokens=4) == "xxxx"


def test_a_bias_bans_a_token_or_ends_the_answer(server):
    assert text_of(server, grammar="root ::= [ab]{4}", logit_bias={"a": False}) == "bbbb"
    choice = chat(server, logit_bias={END_TOKEN: 100}).choices[0]
    assert (choice.message.content, choice.finish_reason) == ("", "stop")
    assert chat(server, logit_bias={END_TOKEN: 100}, ignore_eos=True).choices[0].finish_reason == "length"


def test_penalties_and_dry_break_a_repetition(server):
    stuck = {"logit_bias": {"x": 100, "y": 50}, "temperature": 0, "max_tokens": 5}
    assert text_of(server, **stuck, frequency_penalty=20) == "xxxyx"
    assert text_of(server, **stuck, presence_penalty=75)[:3] == "xyx"
    assert text_of(server, **stuck, dry_multiplier=200, dry_allowed_length=2)[:4] == "xxxy"
    assert text_of(server, **stuck, dry_multiplier=200, dry_allowed_length=3) == "xxxxy"
    assert text_of(server, **stuck, dry_multiplier=200, dry_sequence_breakers=["x"]) == "xxxxx"
    assert text_of(server, **stuck, dry_multiplier=200, dry_penalty_last_n=0) == "xxxxx"


def test_stop_strings_are_never_sent(scripted):
    server = scripted("One, two, three.")
    for stop, text in [
        ("two", "One, "),
        (["three", "e, t"], "On"),
        ("three!", "One, two, three."),
        (".!", "One, two, three."),
    ]:
        choice = chat(server, stop=stop).choices[0]
        assert (choice.message.content, choice.finish_reason) == (text, "stop")


def test_text_is_whole_utf8_on_every_route(scripted):
    server = scripted("é🦊東京 \udcff\udce6\udc9d!\u2028\r\n\n")
    text = "é🦊東京 ��!\u2028\r\n\n"
    assert [text_of(server), message(server).content[0].text, response(server).output_text] == [text] * 3
    assert "".join(each["content"] for each in events(server, "/completion", {"prompt": "a"})) == text
    assert (
        "".join(each["choices"][0]["text"] for each in events(server, "/v1/completions", {"prompt": "a"})[:-1]) == text
    )
    assert text_of(server, max_tokens=1) == "é"


@pytest.mark.parametrize("seed", range(3))
def test_a_random_model_is_held_to_json_a_schema_or_a_grammar(server, seed):
    closing = {"seed": seed, "max_tokens": 400, "logit_bias": {'"': 4, "}": 4, "]": 4}}
    assert isinstance(json.loads(text_of(server, response_format={"type": "json_object"}, **closing)), dict)
    schema = FORECAST["parameters"]
    for fields in [
        {"response_format": {"type": "json_schema", "json_schema": {"name": "x", "strict": True, "schema": schema}}},
        {"response_format": {"type": "json_object", "schema": schema}},
        {"json_schema": schema},
    ]:
        jsonschema.validate(json.loads(text_of(server, **fields, **closing)), schema)
    assert re.fullmatch(r"\d{3}-[α-ω]{2}", text_of(server, grammar='root ::= [0-9]{3} "-" [α-ω]{2}', seed=seed))


def test_completions_take_a_batch(server):
    request = {"model": "any", "temperature": 0, "max_tokens": 4, "extra_body": LETTERS}
    alone = [openai_of(server).completions.create(prompt=each, **request).choices[0].text for each in ["ab", "xyz"]]
    batch = openai_of(server).completions.create(prompt=["ab", [120, 121, 122]], n=2, **request)
    assert [(choice.index, choice.text) for choice in batch.choices] == list(enumerate(np.repeat(alone, 2)))
    assert (batch.usage.prompt_tokens, batch.usage.completion_tokens) == (5, 16)


def test_completions_give_log_probabilities_as_lists(scripted):
    server = scripted("One, two")
    lists = openai_of(server).completions.create(model="any", prompt="a", logprobs=2).choices[0].logprobs
    assert (lists.tokens, lists.text_offset) == (["One", ", t", "wo"], [0, 3, 6])
    assert [top[token] for top, token in zip(lists.top_logprobs, lists.tokens, strict=True)] == lists.token_logprobs
    chunks = events(server, "/v1/completions", {"prompt": "a", "logprobs": 2})[:3]
    assert [chunk["choices"][0]["logprobs"]["text_offset"] for chunk in chunks] == [[0], [3], [6]]


def test_embeddings(server):
    def embed(input, **fields):
        data = lenient_openai_of(server).embeddings.create(model="any", input=input, **fields).data
        return np.array([each.embedding for each in data])

    texts = ["one", "one more", "x" * 700]
    batch = embed(texts)  # the client asks for base64
    assert batch.shape == (3, 256)
    assert np.linalg.norm(batch, axis=1) == pytest.approx(1)
    assert np.array_equal(batch, np.concatenate([embed(text) for text in texts]))
    assert np.array_equal(batch[:1], embed(list(b"one")))
    assert np.array_equal(batch, embed(texts, encoding_format="float").astype(np.float32))
    assert embed("one", dimensions=7)[0] == pytest.approx(batch[0, :7] / np.linalg.norm(batch[0, :7]))
    assert answer(server, "/v1/embeddings", {"input": texts})["usage"] == {"prompt_tokens": 711, "total_tokens": 711}


def test_what_chat_programs_and_agents_send_is_accepted(scripted):
    cached = {"cache_control": {"type": "ephemeral"}}
    messages = [
        {"role": "developer", "content": [{"type": "text", "text": "Be brief.", **cached}]},
        {"role": "user", "name": "ann", "content": "Hi", **cached},
        {"role": "assistant", "content": "Hello", "refusal": None, "annotations": [], "tool_calls": [], "audio": None},
        *QUESTION,
    ]
    openais = {
        "user": "ann", "store": True, "metadata": {"chat": "1"}, "service_tier": "auto", "prompt_cache_key": "1",
        "modalities": ["text"], "prediction": {"type": "content", "content": "Sun"}, "reasoning_effort": "high",
        "max_completion_tokens": 32000, "stop": None, "seed": 2**63 - 1, "logit_bias": {}, "logprobs": False,
        "top_logprobs": 0, "response_format": {"type": "text"}, "tools": TOOLS, "tool_choice": "auto", "n": 1,
    }  # fmt: skip
    switched_off = {
        "mirostat": 0, "mirostat_tau": 5, "typical_p": 1, "tfs_z": 1, "xtc_probability": 0, "xtc_threshold": 0.1,
        "dynatemp_range": 0, "top_n_sigma": -1, "dry_multiplier": 0, "grammar": "", "lora": [], "id_slot": -1,
        "samplers": ["penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"],
    }  # fmt: skip
    assert text_of(scripted("Sunny."), messages=messages, **openais, **switched_off) == "Sunny."
