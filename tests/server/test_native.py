"""llama-server's own routes for text and tokens."""

import numpy as np
import pytest
import scripted_model
from callers import QUESTION, answer, events
from llama_server import run_llama_server

scripted = scripted_model.scripted


@pytest.fixture(scope="module")
def server(serve, model):
    return serve("-m", model, "-t", 1, "-c", 256, "-ub", 32, "-n", 8, "--temp", 0)


def test_a_completion_is_the_same_streamed_and_from_the_command_line(server, output, model):
    body = {"prompt": "Once", "return_tokens": True, "n_probs": 3, "cache_prompt": False}
    whole = answer(server, "/completion", body)
    *chunks, last = events(server, "/completion", body)
    assert "".join(chunk["content"] for chunk in chunks) == whole["content"]
    for key in ["tokens", "completion_probabilities"]:
        assert [entry for chunk in chunks for entry in chunk[key]] == whole[key]
    for result in [whole, last]:
        assert [result[key] for key in ["stop", "stop_type", "tokens_evaluated", "tokens_predicted"]] == [
            True,
            "limit",
            4,
            8,
        ]
        assert [result["timings"][key] for key in ["cache_n", "prompt_n", "predicted_n"]] == [0, 4, 8]
    printed = output("run", "-m", model, "-no-cnv", "-p", "Once", "-n", 8, "--temp", 0, "-t", 1)
    assert printed.strip() == whole["content"].strip()


def test_each_way_to_stop_has_its_type(scripted):
    server = scripted("One, two, three.", flags=["-c", 64])
    fields = ["content", "stop_type", "stopping_word", "truncated", "timings/predicted_n"]
    for body, expected in [
        ({}, ["One, two, three.", "eos", "", False, 7]),
        ({"stop": ["tw"]}, ["One, ", "word", "tw", False, 3]),
        ({"n_predict": 0}, ["", "limit", "", False, 0]),
        ({"prompt": "x" * 63}, ["One, t", "limit", "", True, 2]),
    ]:
        result = answer(server, "/completion", {"prompt": "a", "response_fields": fields, **body})
        assert result == dict(zip(fields, expected, strict=True))


def test_a_prompt_mixes_text_and_tokens_and_several_give_a_list(server):
    results = answer(server, "/completion", {"prompt": ["abc", [97, "bc"], {"prompt_string": "abc"}]})
    assert [(each["index"], each["prompt"]) for each in results] == [(0, "abc"), (1, "abc"), (2, "abc")]
    assert len({each["content"] for each in results}) == 1


def test_the_settings_of_an_answer_give_it_again(server):
    first = answer(server, "/completion", {"prompt": "a", "temperature": 1.5, "logit_bias": [[5, False], [6, 1.5]]})
    again = answer(server, "/completion", {"prompt": "a", **first["generation_settings"]})
    assert (again["content"], again["generation_settings"]) == (first["content"], first["generation_settings"])


def test_progress_runs_from_the_cached_tokens_to_the_whole_prompt(server):
    answer(server, "/completion", {"prompt": "p" * 20 + "q", "n_predict": 0})
    stream = events(server, "/completion", {"prompt": "p" * 200, "return_progress": True})
    reports = [chunk["prompt_progress"] for chunk in stream if "prompt_progress" in chunk]
    assert {(each["total"], each["cache"]) for each in reports} == {(200, 20)}
    processed = [each["processed"] for each in reports]
    assert (processed[0], processed[-1], processed) == (20, 200, sorted(set(processed)))


def test_tokens(server):
    def tokens(content, **fields):
        return answer(server, "/tokenize", {"content": content, **fields})["tokens"]

    assert tokens("the<|endoftext|>") == [256, 101, 300]
    assert len(tokens("<|endoftext|>", parse_special=False)) == 13
    assert tokens("") == []
    pieces = [{"id": 256, "piece": "th"}, {"id": 0xC3, "piece": [0xC3]}, {"id": 0xA9, "piece": [0xA9]}]
    assert tokens("thé", with_pieces=True) == pieces
    text = "the 🦊\r\n\0<|endoftext|>"
    assert answer(server, "/detokenize", {"tokens": tokens(text)}) == {"content": text}
    assert answer(server, "/detokenize", {"tokens": [0xC3]}) == {"content": "�"}


def test_the_template_is_applied_and_a_users_control_text_stays_text(server):
    def prompt(messages, **fields):
        return answer(server, "/apply-template", {"messages": messages, **fields})["prompt"]

    assert prompt(QUESTION) == "user:What is the weather?;assistant:"
    assert prompt(QUESTION, add_generation_prompt=False) == "user:What is the weather?;"
    begun = [*QUESTION, {"role": "assistant", "content": "Sun"}]
    assert prompt(begun).endswith("?;assistant:Sun")
    assert prompt(begun, continue_final_message=False).endswith("?;assistant:Sun;assistant:")
    count = answer(
        server, "/v1/chat/completions/input_tokens", {"messages": [{"role": "user", "content": "<|endoftext|>"}]}
    )
    assert count["input_tokens"] == len("user:<|endoftext|>;assistant:")


def test_embeddings_can_be_left_unscaled(server):
    [raw], [unit] = (
        answer(server, "/embedding", {"content": "a", "embd_normalize": n})[0]["embedding"] for n in [-1, 2]
    )
    assert np.linalg.norm(raw) > 2
    assert unit == pytest.approx(raw / np.linalg.norm(raw))


@pytest.mark.full
def test_llama_server_agrees(serve, write_model, llama_cpp, eventually):
    path = write_model(format="F32")
    flags = ["-m", path, "-t", "1", "-c", "256", "-np", "1", "--embeddings", "--pooling", "last"]
    ours = serve(*flags)
    with run_llama_server(llama_cpp("llama-server"), flags, eventually) as peer:
        mine, theirs = (answer(each, "/embedding", {"content": "a red ochre"})[0]["embedding"] for each in [ours, peer])
        assert mine[0] == pytest.approx(theirs[0], abs=2e-3)
        greedy = {"prompt": "abab abab", "n_predict": 24, "temperature": 0, "return_tokens": True, "n_probs": 1}
        greedy["logit_bias"] = [[97, 12], [98, 10], [99, 8]]
        for fields in [{}, {"dry_multiplier": 0.8}, {"repeat_penalty": 1.5, "frequency_penalty": 0.3}]:
            mine, theirs = (answer(each, "/completion", greedy | fields) for each in [ours, peer])
            assert mine["tokens"] == theirs["tokens"]
            assert set(mine) == set(theirs) and set(mine["timings"]) == set(theirs["timings"])
            mine, theirs = ([x["logprob"] for x in each["completion_probabilities"]] for each in [mine, theirs])
            assert mine == pytest.approx(theirs, abs=0.02)
