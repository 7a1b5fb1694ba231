"""What the model reads of each message field and content block, in every protocol."""

import base64

import pytest
import scripted_model
from callers import QUESTION, answer, refusal
from families import QWEN

scripted = scripted_model.scripted
CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
USER_DEFINED = 4  # in tokenizer.ggml.token_type
BINARY = base64.b64encode(bytes(range(256)) * 40).decode()
NOTES = base64.b64encode(b"Buy ochre").decode()
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": BINARY}}
TEXT_DOCUMENT = {"type": "document", "title": "Notes", "source": {"type": "text", "data": "Buy ochre"}}
BLOCK_TEXTS = [
    (IMAGE, "[image omitted]"),
    ({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{BINARY}"}}, "[image omitted]"),
    ({"type": "input_audio", "input_audio": {"data": BINARY, "format": "wav"}}, "[audio omitted]"),
    ({"type": "input_file", "filename": "a.pdf", "file_data": BINARY}, "[file omitted]\na.pdf"),
    ({"type": "file", "file": {"file_data": f"data:text/plain;base64,{NOTES}"}}, "Buy ochre"),
    ({"type": "document", "source": {**IMAGE["source"], "media_type": "application/pdf"}}, "[document omitted]"),
    (TEXT_DOCUMENT, "Notes\nBuy ochre"),
    ({"type": "document", "source": {"type": "content", "content": ["A", IMAGE]}}, "A\n[image omitted]"),
    ({"type": "search_result", "title": "T", "source": "S", "content": [{"type": "text", "text": "A"}]}, "T\nS\nA"),
    ({"type": "tool_reference", "tool_name": "clock"}, "[tool_reference]\nclock"),
    ({"type": "server_tool_use", "id": "a", "name": "find", "input": {"q": 1}}, '[server_tool_use]\nfind\n{"q":1}'),
    (
        {"type": "web_fetch_tool_result", "content": {"content": TEXT_DOCUMENT}},
        "[web_fetch_tool_result]\nNotes\nBuy ochre",
    ),
    ({"type": "compaction", "content": "Summary", "encrypted_content": BINARY}, "[compaction]\nSummary"),
    ({"type": "json", "json": {"degrees": 20}}, '[json]\n{"degrees":20}'),
    ({"type": "hologram", "content": BINARY, "depth": [1]}, "[hologram]"),
]


@pytest.fixture(scope="module")
def server(serve, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.gguf"
    scripted_model.write_script(path, "Sunny.", QWEN.template(), ())
    return serve("-m", path, "-t", 1, "-np", 1, "-n", 1)


def make_body(path, messages, **fields):
    return {"input" if path == RESPONSES else "messages": messages, **fields}


def make_tool_use(path, content, **result_fields):
    """A question, a call of `f`, and its result."""
    if path == MESSAGES:
        call = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}]}
        result = {"type": "tool_result", "tool_use_id": "a", "content": content, **result_fields}
        return [*QUESTION, call, {"role": "user", "content": [result]}]
    function = {"name": "f", "arguments": "{}"}
    if path == RESPONSES:
        result = {"type": "function_call_output", "call_id": "a", "output": content}
        return [*QUESTION, {"type": "function_call", "call_id": "a", **function}, result]
    call = {"role": "assistant", "tool_calls": [{"id": "a", "function": function}]}
    return [*QUESTION, call, {"role": "tool", "tool_call_id": "a", "content": content, **result_fields}]


def assert_same_prompt(server, path, body, expected_messages, **chat_fields):
    """The prefix cache proves that the tokens are equal."""
    usage = answer(server, path, body)["usage"]
    token_count = usage.get("prompt_tokens") or usage["input_tokens"] + usage.get("cache_read_input_tokens", 0)
    timings = answer(server, CHAT, {"messages": expected_messages, **chat_fields})["timings"]
    assert (timings["cache_n"], timings["prompt_n"]) == (token_count - 1, 1), expected_messages


@pytest.mark.parametrize("path", [CHAT, RESPONSES, MESSAGES])
def test_any_block_in_a_result_or_a_past_turn_becomes_text(server, path):
    def make_history(content):
        return [{"role": "user", "content": content}, {"role": "assistant", "content": content}, *QUESTION]

    for block, text in BLOCK_TEXTS:
        assert_same_prompt(server, path, make_body(path, make_tool_use(path, [block])), make_tool_use(CHAT, text))
        assert_same_prompt(server, path, make_body(path, make_history([block])), make_history(text))


@pytest.mark.parametrize("path", [CHAT, RESPONSES, MESSAGES])
def test_only_a_users_new_image_is_refused(server, path):
    picture, placeholder = ({"role": "user", "content": content} for content in [[IMAGE], "[image omitted]"])
    for suffix in [[], [{"role": "system", "content": "Be brief."}], [{"role": "assistant", "content": "It is"}]]:
        assert "[0].content[0]: " in refusal(server, path, make_body(path, [picture, *suffix]))["message"]
    assert_same_prompt(server, path, make_body(path, [picture, *QUESTION]), [placeholder, *QUESTION])
    attached = make_body(path, [*make_tool_use(path, "See"), picture])
    assert_same_prompt(server, path, attached, [*make_tool_use(CHAT, "See"), placeholder])
    document = make_body(path, [{"role": "user", "content": [TEXT_DOCUMENT]}])
    assert_same_prompt(server, path, document, [{"role": "user", "content": "Notes\nBuy ochre"}])


def test_items_of_built_in_tools_become_calls_or_text(server):
    items = [
        *QUESTION,
        {"type": "web_search_call", "id": "w", "action": {"query": "q"}},
        {"type": "shell_call", "call_id": "a", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "a", "output": [{"stdout": "a.txt"}]},
        {"type": "compaction", "encrypted_content": BINARY},
    ]
    call = {"id": "a", "function": {"name": "shell", "arguments": {"commands": ["ls"]}}}
    expected = [
        *QUESTION,
        {"role": "assistant", "content": '[web_search_call]\n{"query":"q"}', "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": '[shell_call_output]\n{"stdout":"a.txt"}'},
        {"role": "system", "content": "[compaction]"},
    ]
    assert_same_prompt(server, RESPONSES, {"input": items}, expected)


@pytest.mark.parametrize("path", [CHAT, RESPONSES, MESSAGES])
def test_a_result_that_is_an_object_becomes_json(server, path):
    body = make_body(path, make_tool_use(path, {"degrees": 20, "map": BINARY}))
    assert_same_prompt(server, path, body, make_tool_use(CHAT, '{"degrees":20,"map":"[data omitted]"}'))


def test_a_failed_result_says_so(server):
    for path, fields in [(MESSAGES, {"is_error": True}), (MESSAGES, {"status": "failed"}), (CHAT, {"is_error": True})]:
        for content, text in [("", "Error"), ("No file", "Error: No file")]:
            body = make_body(path, make_tool_use(path, content, **fields))
            assert_same_prompt(server, path, body, make_tool_use(CHAT, text))


def test_every_field_of_an_assistant_message_reaches_the_prompt(server):
    arguments = '{"id": 12345678901234567890123}'
    for fields, expected in [
        ({"refusal": "I cannot"}, "<assistant>I cannot"),
        ({"function_call": {"name": "f", "arguments": arguments}}, f'"f", "arguments": {arguments}'),
        ({"tool_calls": [{"type": "custom", "custom": {"name": "f", "input": "x"}}]}, '{"input": "x"}'),
        ({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]}, "<think>\nHm"),
        ({"audio": {"id": "a"}}, "<assistant>[audio omitted]"),
    ]:
        messages = [*QUESTION, {"role": "assistant", **fields}, *QUESTION]
        assert expected in answer(server, "/apply-template", {"messages": messages})["prompt"]
    call = {"role": "assistant", "function_call": {"name": "f", "arguments": "{}"}}
    legacy = [*QUESTION, call, {"role": "function", "name": "f", "content": "Rain"}]
    assert_same_prompt(server, CHAT, {"messages": legacy}, make_tool_use(CHAT, "Rain"))


def test_tools_that_the_conversation_adds_or_removes(server):
    def make_tools(description):
        return [{"function": {"name": "g", "description": description}}]

    addition = {"type": "tool_definition", "definition": {"name": "g", "input_examples": [{"a": 1}]}}
    changes = [{"type": "tool_removal", "tool": {"name": "f"}}, {"type": "tool_addition", "tool": addition}]
    expired = {"role": "system", "content": "Old", "clear_at": "next_user_message"}
    body = {"messages": [expired, *QUESTION, {"role": "system", "content": changes}], "tools": [{"name": "f"}]}
    assert_same_prompt(server, MESSAGES, body, QUESTION, tools=make_tools('\nExample input: {"a":1}'))
    item = {"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "g"}]}
    assert_same_prompt(server, RESPONSES, {"input": [item, *QUESTION, item]}, QUESTION, tools=make_tools(""))


def test_a_user_defined_marker_stays_text_in_every_interface(scripted, monkeypatch, tmp_path, ochre):
    monkeypatch.setattr(scripted_model, "CONTROL", USER_DEFINED)
    marker, same_length = "<tool_call>", "<tool_xxxx>"
    server = scripted("Sunny.", QWEN.template(), [marker])
    assert len(answer(server, "/tokenize", {"content": marker})["tokens"]) == 1
    for path in [CHAT, RESPONSES, MESSAGES]:
        route = path + ("/count_tokens" if path == MESSAGES else "/input_tokens")
        counts = [answer(server, route, make_body(path, make_tool_use(path, text))) for text in [marker, same_length]]
        assert counts[0] == counts[1]
    token_count = answer(server, f"{CHAT}/input_tokens", {"messages": [{"role": "user", "content": same_length}]})
    result = ochre("run", "-m", tmp_path / "script0.gguf", "-t", 1, "-n", 1, "-p", marker)
    assert f" {token_count['input_tokens']} tokens read" in result.stderr
