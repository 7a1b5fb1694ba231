"""A bad request gets 400 in its caller's shape, and the message starts with the field."""

import anthropic
import openai
import pytest
from callers import QUESTION, answer, anthropic_of, openai_of, refusal
from families import TOOLS

CHAT, TEXT, NATIVE = "/v1/chat/completions", "/v1/completions", "/completion"
RESPONSES, MESSAGES, EMBEDDINGS = "/v1/responses", "/v1/messages", "/v1/embeddings"
CONTEXT = 128
GOOD = {
    CHAT: {"messages": QUESTION},
    TEXT: {"prompt": "a"},
    NATIVE: {"prompt": "a"},
    RESPONSES: {"input": "a"},
    MESSAGES: {"messages": QUESTION},
    EMBEDDINGS: {"input": "a"},
}
GENERATING = [CHAT, TEXT, NATIVE, RESPONSES, MESSAGES]


@pytest.fixture(scope="module")
def server(serve, model):
    return serve("-m", model, "-t", 1, "-c", CONTEXT, "-n", 2)


def assert_blames(server, path, fields, field, words=""):
    response = server.post(path, {**GOOD.get(path, {}), **fields})
    assert response.status_code == 400, (path, fields)
    body = response.json()
    text = body["error"]["message"]
    assert text.startswith(f"{field}: ") and words in text
    if path == MESSAGES:
        assert body == {"type": "error", "error": {"type": "invalid_request_error", "message": text}}
    else:
        code = 400 if path in [NATIVE, "/tokenize", "/detokenize"] else "400"
        assert body["error"] == {"code": code, "type": "invalid_request_error", "param": field, "message": text}


def said(*parts, role="user"):
    return [{"role": role, "content": list(parts)}]


@pytest.mark.parametrize("path", GENERATING)
def test_what_would_change_the_answer_and_is_not_supported(server, path):
    unsupported = {
        "mirostat": 2, "typical_p": 0.9, "tfs_z": 0.9, "top_a": 0.1, "top_n_sigma": 1, "xtc_probability": 0.5,
        "dynatemp_range": 0.5, "adaptive_target": 0.5, "min_keep": 2, "min_tokens": 5, "n_indent": 4, "echo": True,
        "t_max_predict_ms": 100, "suffix": "end", "audio": {"voice": "a"}, "functions": [{"name": "f"}],
        "grammar_lazy": True, "stop_token_ids": [1], "guided_regex": "a+", "bad_words": ["a"], "chat_template": "a",
        "prompt_logprobs": 0, "logprob_token_ids": [1], "return_token_ids": True, "skip_special_tokens": False,
        "documents": [{"text": "a"}], "logits_processors": ["a"], "preserved_tokens": ["a"], "regex": "a+",
        "moderation": {"model": "a"}, "input_extra": [{"text": "a"}], "reasoning_control": True, "prompt_embeds": "a",
    }  # fmt: skip
    for field, value in unsupported.items():
        assert_blames(server, path, {field: value}, field, "is not supported; ")
    assert_blames(server, path, {"lora": [{"id": 0, "scale": 1}]}, "lora[0]")
    assert_blames(server, path, {"samplers": ["temperature", "top_k"]}, "samplers")
    assert_blames(server, path, {"n_probs": 1, "post_sampling_probs": True}, "post_sampling_probs")


@pytest.mark.parametrize("path", GENERATING)
def test_bad_values_of_shared_fields(server, path):
    bad = {
        "temperature": "hot", "top_p": 1.5, "top_k": 0.5, "max_tokens": -5, "seed": "a", "stream": "yes", "stop": 1,
        "logit_bias": {"301": 1}, "dry_multiplier": -1, "n_probs": 101, "grammar": "root ::= (", "model": 1,
        "json_schema": {"type": "hiccup"},
    }  # fmt: skip
    for field, value in bad.items():
        assert_blames(server, path, {field: value}, field)
    assert_blames(server, path, {"logit_bias": {"b" * 1025: 1}}, "logit_bias", "1024")
    assert_blames(server, path, {"stop": ["a"] * 65}, "stop", "64")
    assert_blames(server, path, {"stop": ["a", "b" * 1025]}, "stop[1]", "1024")
    assert_blames(server, path, {"grammar": 'root ::= "a"', "json_schema": {}}, "json_schema", "grammar")


IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
UNENFORCEABLE = {"type": "json_schema", "schema": {"type": "array", "uniqueItems": True}}
FAULTS = [
    (CHAT, {"messages": None}, "messages"),
    (CHAT, {"messages": []}, "messages"),
    (CHAT, {"messages": QUESTION * 16385}, "messages"),
    (CHAT, {"messages": [*QUESTION, 1]}, "messages[1]"),
    (CHAT, {"messages": [{"role": "king", "content": "a"}]}, "messages[0].role"),
    (CHAT, {"messages": [{"role": "user", "content": 1}]}, "messages[0].content"),
    (CHAT, {"messages": said({"type": "image_url", "image_url": {"url": "data:,"}})}, "messages[0].content[0]"),
    (CHAT, {"messages": [{"role": "assistant", "tool_calls": [{}]}]}, "messages[0].tool_calls[0].function.name"),
    (CHAT, {"n": 129}, "n"),
    (CHAT, {"top_logprobs": 2}, "top_logprobs"),
    (CHAT, {"modalities": ["text", "audio"]}, "modalities[1]"),
    (CHAT, {"web_search_options": {}}, "web_search_options"),
    (CHAT, {"response_format": {"type": "sound"}}, "response_format.type"),
    (CHAT, {"response_format": {"type": "json_schema", "json_schema": {}}}, "response_format.json_schema.schema"),
    (CHAT, {"tools": [{"type": "retrieval"}]}, "tools[0].type"),
    (CHAT, {"tools": TOOLS * 2}, "tools[2].function.name"),
    (CHAT, {"tools": [{"function": {"name": "f", "parameters": []}}]}, "tools[0].function.parameters"),
    (CHAT, {"tool_choice": "required"}, "tool_choice"),
    (CHAT, {"tools": TOOLS, "tool_choice": {"function": {"name": "other"}}}, "tool_choice.function.name"),
    (CHAT, {"chat_template_kwargs": {"enable_thinking": "false"}}, "chat_template_kwargs.enable_thinking"),
    (CHAT, {"reasoning_budget_tokens": 100}, "reasoning_budget_tokens"),
    (CHAT, {"continue_final_message": True, "add_generation_prompt": True}, "add_generation_prompt"),
    (CHAT, {"function_call": {"name": "f"}}, "function_call"),
    (CHAT, {"tools": TOOLS, "function_call": "none"}, "function_call"),
    (CHAT, {"thinking_token_budget": 100}, "thinking_token_budget"),
    (CHAT, {"messages": [{"role": "user", "content": "a", "tool_calls": [{}]}]}, "messages[0].tool_calls"),
    (TEXT, {"add_special_tokens": False}, "add_special_tokens"),
    (TEXT, {"prompt": None}, "prompt"),
    (TEXT, {"prompt": ""}, "prompt"),
    (TEXT, {"prompt": [[1], [2, 301]]}, "prompt[1][1]"),
    (TEXT, {"prompt": ["a"] * 3, "n": 128}, "prompt"),
    (TEXT, {"best_of": 2}, "best_of"),
    (NATIVE, {"prompt": {"prompt_string": "a", "multimodal_data": ["AAAA"]}}, "prompt.multimodal_data"),
    (RESPONSES, {"input": []}, "input"),
    (RESPONSES, {"previous_response_id": "resp_1"}, "previous_response_id"),
    (RESPONSES, {"n": 2}, "n"),
    (RESPONSES, {"reasoning": {"mode": "pro"}}, "reasoning.mode"),
    (RESPONSES, {"metadata": {"a": 1}}, "metadata.a"),
    (RESPONSES, {"context_management": [{"type": "compaction"}]}, "context_management"),
    (RESPONSES, {"prompt_cache_options": {"prewarm": True}}, "prompt_cache_options.prewarm"),
    (RESPONSES, {"input": [*QUESTION, {"type": "compaction_trigger"}]}, "input[1].type"),
    (RESPONSES, {"background": True}, "background"),
    (RESPONSES, {"input": [{"type": "item_reference", "id": "a"}]}, "input[0].type"),
    (RESPONSES, {"input": said({"type": "input_file", "file_id": "a"})}, "input[0].content[0]"),
    (RESPONSES, {"tools": [{"type": "function", "name": "two words"}]}, "tools[0].name"),
    (RESPONSES, {"tools": [{"type": "code_interpreter"}]}, "tools[0].type"),
    (RESPONSES, {"tool_choice": {"type": "web_search"}}, "tool_choice.type"),
    (RESPONSES, {"text": {"format": UNENFORCEABLE}}, "text.format.schema"),
    (MESSAGES, {"messages": [{"role": "user"}]}, "messages[0].content"),
    (MESSAGES, {"messages": said(IMAGE)}, "messages[0].content[0]"),
    (MESSAGES, {"n": 2}, "n"),
    (MESSAGES, {"logprobs": True}, "logprobs"),
    (MESSAGES, {"container": "a"}, "container"),
    (MESSAGES, {"thread": {"type": "create"}}, "thread"),
    (MESSAGES, {"compaction": {"type": "summarize"}}, "compaction"),
    (MESSAGES, {"resumption": {"type": "enabled"}}, "resumption.type"),
    (MESSAGES, {"context_management": {"edits": [{"type": "compact_20260112"}]}}, "context_management.edits[0].type"),
    (MESSAGES, {"tools": [{"name": "f", "allowed_callers": ["code_execution_20260521"]}]}, "tools[0].allowed_callers"),
    (MESSAGES, {"system": 1}, "system"),
    (MESSAGES, {"tools": [{"name": "two words", "input_schema": {}}]}, "tools[0].name"),
    (MESSAGES, {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "tools[0].type"),
    (MESSAGES, {"tool_choice": {"type": "tool"}}, "tool_choice.name"),
    (MESSAGES, {"thinking": {"type": "deep"}}, "thinking.type"),
    (MESSAGES, {"mcp_servers": [{"name": "a"}]}, "mcp_servers"),
    (MESSAGES, {"output_config": {"format": UNENFORCEABLE}}, "output_config.format.schema"),
    (EMBEDDINGS, {"input": ["a", ""]}, "input[1]"),
    (EMBEDDINGS, {"input": ["a"] * 2049}, "input"),
    (EMBEDDINGS, {"dimensions": 257}, "dimensions"),
    (EMBEDDINGS, {"encoding_format": "hex"}, "encoding_format"),
    ("/tokenize", {"content": 1}, "content"),
    ("/detokenize", {"tokens": [1, -1]}, "tokens[1]"),
]


@pytest.mark.parametrize(("path", "fields", "field"), FAULTS, ids=[f"{path} {field}" for path, _, field in FAULTS])
def test_a_fault_is_laid_at_its_field(server, path, fields, field):
    assert_blames(server, path, fields, field)


@pytest.mark.parametrize("path", GOOD)
@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_may_fill_the_context_and_no_more(server, path, stream):
    [field] = GOOD[path]

    def body(length):
        turn = [{"role": "user", "content": "x" * (length - len("user:;assistant:"))}]
        return {field: turn if path in [CHAT, RESPONSES, MESSAGES] else "x" * length, "stream": stream}

    assert server.post(path, body(CONTEXT)).status_code == 200
    error = refusal(server, path, body(CONTEXT + 1))
    assert error["message"].startswith(f"{field}: prompt is too long: 129 tokens > 128 maximum")
    assert (error["n_prompt_tokens"], error["n_ctx"]) == (CONTEXT + 1, CONTEXT)


@pytest.mark.parametrize("path", GOOD)
def test_a_huge_prompt_is_refused_without_counting_its_tokens(server, path):
    [field] = GOOD[path]
    text = "x" * ((2 << 20) + 1)
    turn = [{"role": "user", "content": text}]
    error = refusal(server, path, {field: turn if path in [CHAT, RESPONSES, MESSAGES] else text})
    assert error["message"].startswith(f"{field}: prompt is too long: ")
    assert "bytes > 2097152 maximum" in error["message"]


@pytest.mark.parametrize("path", [CHAT, NATIVE])
def test_a_grammar_that_no_token_can_continue_is_the_callers_fault(server, path):
    assert_blames(server, path, {"grammar": 'root ::= "a" <[97]>'}, "grammar", "no token of this model")


def test_a_model_without_a_template_only_completes(serve, write_model):
    server = serve("-m", write_model(), "-t", 1, "-c", CONTEXT, "-n", 2)
    for path in [CHAT, RESPONSES, MESSAGES]:
        assert "--chat-template-file" in refusal(server, path, GOOD[path])["message"]
    assert answer(server, TEXT, GOOD[TEXT])["usage"]["prompt_tokens"] == 1


def test_an_error_within_a_stream_is_raised_by_each_client(serve, model):
    server = serve("-m", model, "-t", 1, "-c", 1 << 18, "-np", 1)
    endless = {"model": "any", "stream": True, "extra_body": {"ignore_eos": True}}
    streams = [
        openai_of(server).chat.completions.create(messages=QUESTION, **endless),
        openai_of(server).responses.create(input=QUESTION, **endless),
        anthropic_of(server).messages.create(messages=QUESTION, max_tokens=1 << 18, **endless),
    ]
    server.process.terminate()
    for stream in streams:
        with pytest.raises((openai.APIError, anthropic.APIStatusError), match="stopped before the answer was complete"):
            list(stream)
    assert server.process.wait(60) == 0


def test_no_value_in_any_field_gets_a_5xx(server):
    """Each value of a full request is replaced, in turn, by one of every other kind."""
    function = {"name": "f", "description": "a", "strict": False, "parameters": {"type": "object", "required": []}}
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    text = {"type": "text", "text": "a"}
    result = {"type": "tool_result", "tool_use_id": "a", "content": [text]}
    requests = {
        CHAT: {
            "messages": [*said(text), {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "a"}],
            "tools": [{"type": "function", "function": function}],
            "tool_choice": {"type": "function", "function": {"name": "f"}},
            "stream_options": {"include_usage": True},
            "chat_template_kwargs": {"messages": 1},
        },
        RESPONSES: {
            "input": [
                *said(text),
                {"type": "reasoning", "summary": [text]},
                {"type": "function_call", "call_id": "a", **call["function"]},
            ],
            "tools": [{"type": "namespace", "name": "n", "tools": [{"type": "function", **function}]}],
            "include": ["a"],
        },
        MESSAGES: {
            "system": [text],
            "messages": [
                *said({"type": "tool_use", "id": "a", "name": "f", "input": {}}, role="assistant"),
                *said(result),
            ],
            "tools": [{"name": "f", "input_schema": function["parameters"]}],
        },
        NATIVE: {
            "prompt": [[1, "a"]],
            "logit_bias": [[1, 1]],
            "samplers": ["dry"],
            "response_fields": ["a/b"],
            "seed": 1,
        },
    }

    def variants(value):
        yield from [None, True, -1, 1e300, "", [], [None], {}]
        keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
        for key in keys:
            for variant in variants(value[key]):
                changed = value.copy()
                changed[key] = variant
                yield changed

    for path, request in requests.items():
        for body in variants(request):
            assert server.post(path, body).status_code in (200, 400), (path, body)
