"""/v1/messages and its token count."""

import itertools

import scripted_model
from callers import QUESTION, answer, anthropic_of, events, message, without_ids
from families import CALLS, CLOCK, FORECAST, QWEN, THOUGHT, TOOLS

scripted = scripted_model.scripted
OWN_TOOLS = [
    {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
    for tool in [FORECAST, CLOCK]
]


def uses(reply):
    return [(block.name, block.input) for block in reply.content if block.type == "tool_use"]


def test_thinking_text_and_calls_are_blocks(scripted):
    server = scripted(QWEN.thought() + "Let me look.\n" + QWEN.calls(CALLS), QWEN.template())
    reply = message(server, tools=OWN_TOOLS)
    assert without_ids(reply.content) == [
        {"type": "thinking", "thinking": THOUGHT, "signature": ""},
        {"type": "text", "text": "Let me look."},
        *({"type": "tool_use", "name": name, "input": arguments} for name, arguments in CALLS),
    ]
    assert reply.stop_reason == "tool_use"

    stream = events(server, "/v1/messages", {"messages": QUESTION, "tools": OWN_TOOLS})
    assert [step for step, _ in itertools.groupby((event["type"], event.get("index")) for event in stream)] == [
        ("message_start", None),
        *((f"content_block_{step}", index) for index in range(4) for step in ["start", "delta", "stop"]),
        ("message_delta", None),
        ("message_stop", None),
    ]


def test_a_history_makes_the_same_prompt_as_a_chat_completions(scripted):
    server = scripted(QWEN.thought() + QWEN.calls(CALLS), QWEN.template())
    reply = message(server, tools=OWN_TOOLS)
    ids = [block.id for block in reply.content[1:]]
    results = [
        {"type": "text", "text": "Well?"},
        {"type": "tool_result", "tool_use_id": ids[1], "content": [{"type": "text", "text": "Snow"}]},
        {"type": "tool_result", "tool_use_id": ids[0], "content": "No such city", "is_error": True},
    ]
    messages = [*QUESTION, {"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    message(server, messages, max_tokens=1, system="Be brief.", tools=OWN_TOOLS)

    calls = [{"id": id, "function": {"name": n, "arguments": a}} for id, (n, a) in zip(ids, CALLS, strict=True)]
    same = [
        {"role": "system", "content": "Be brief."},
        *QUESTION,
        {"role": "assistant", "reasoning_content": THOUGHT, "tool_calls": calls},
        {"role": "tool", "tool_call_id": ids[0], "content": "Error: No such city"},
        {"role": "tool", "tool_call_id": ids[1], "content": "Snow"},
        {"role": "user", "content": "Well?"},
    ]
    timings = answer(server, "/v1/chat/completions", {"messages": same, "tools": TOOLS, "max_tokens": 1})["timings"]
    assert timings["prompt_n"] == 1
    count = anthropic_of(server).messages.count_tokens(
        model="any", messages=messages, system="Be brief.", tools=OWN_TOOLS
    )
    assert count.model_dump() == {"input_tokens": timings["cache_n"] + 1}


def test_tool_choice(scripted):
    talker = scripted("Sunny.", QWEN.template())
    assert uses(message(talker, tools=OWN_TOOLS, tool_choice={"type": "auto"})) == []
    assert [name for name, _ in uses(message(talker, tools=OWN_TOOLS, tool_choice={"type": "any"}))] == ["forecast"]
    assert uses(message(talker, tools=OWN_TOOLS, tool_choice={"type": "tool", "name": "clock"})) == [("clock", {})]
    caller = scripted(QWEN.calls(CALLS), QWEN.template())
    assert uses(message(caller, tools=OWN_TOOLS, tool_choice={"type": "none"})) == []
    single = {"type": "auto", "disable_parallel_tool_use": True}
    assert uses(message(caller, tools=OWN_TOOLS, tool_choice=single)) == CALLS[:1]


def test_each_way_to_stop_has_its_reason(scripted):
    server = scripted("One, two, three.", flags=["-c", 64])
    replies = [
        message(server),
        message(server, max_tokens=2),
        message(server, stop_sequences=["three", ", t"]),
        message(server, [{"role": "user", "content": "x" * 45}]),
    ]
    assert [(reply.content[0].text, reply.stop_reason, reply.stop_sequence) for reply in replies] == [
        ("One, two, three.", "end_turn", None),
        ("One, t", "max_tokens", None),
        ("One", "stop_sequence", ", t"),
        ("One, t", "model_context_window_exceeded", None),
    ]


def test_claude_codes_request_is_served_and_cached(scripted):
    server = scripted(QWEN.thought() + "Sunny.", QWEN.template())
    cached = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": {
            "url": {"type": "string", "format": "uri"},
            "timeout": {"type": "number", "exclusiveMinimum": 0, "maximum": 9007199254740991, "default": 30000},
            "answers": {"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": {}},
        },
        "required": ["url"],
        "additionalProperties": False,
    }

    def ask(serial):
        body = {
            "model": "claude-sonnet-4-5",
            "max_tokens": 32000,
            "system": [
                {"type": "text", "text": f"x-anthropic-billing-header: cc_version=2.1; cch={serial};"},
                {"type": "text", "text": "You are an agent.", **cached},
            ],
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": "A reminder"}, {"type": "text", "text": "Hi"}]},
                {"role": "assistant", "content": [{"type": "redacted_thinking", "data": "AAAA"}]},
                {"role": "system", "content": "Plan first."},
                {"role": "user", "content": [{"type": "text", "text": "Go on", **cached}]},
            ],
            "tools": [{"name": "mcp__web-tools__fetch", "description": "Reads", "input_schema": schema, **cached}],
            "metadata": {"user_id": "someone"},
            "thinking": {"type": "enabled", "budget_tokens": 31999},
            "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
            "output_config": {"effort": "high"},
        }
        return events(server, "/v1/messages?beta=true", body)

    first, second = ask("00001"), ask("fffff")
    assert "".join(event.get("delta", {}).get("text", "") for event in second) == "Sunny."
    length = first[0]["message"]["usage"]["input_tokens"]
    for usage in [second[0]["message"]["usage"], second[-2]["usage"]]:
        assert (usage["input_tokens"], usage["cache_read_input_tokens"]) == (1, length - 1)


def test_a_stream_that_waits_is_pinged(serve, model):
    server = serve("-m", model, "-t", 1, "-c", 1 << 18, "-np", 1)
    body = {"messages": QUESTION, "stream": True, "ignore_eos": True, "sse_ping_interval": 1}
    with server.stream("/v1/messages", body), server.stream("/v1/messages", body) as waiting:
        assert next(waiting.iter_lines()) == "event: ping"
