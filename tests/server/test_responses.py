"""/v1/responses."""

import json

import scripted_model
from callers import QUESTION, answer, events, openai_of, response
from families import CALLS, CLOCK, FORECAST, QWEN, THOUGHT, TOOLS

scripted = scripted_model.scripted
OWN_TOOLS = [{"type": "function", **tool} for tool in [FORECAST, CLOCK]]


def calls_in(result):
    return [(item.name, json.loads(item.arguments)) for item in result.output if item.type == "function_call"]


def test_reasoning_text_and_calls_are_items_and_go_back_in(scripted):
    server = scripted(QWEN.thought() + "Let me look.\n" + QWEN.calls(CALLS), QWEN.template())
    result = response(server, tools=OWN_TOOLS)
    assert [item.type for item in result.output] == ["reasoning", "message", "function_call", "function_call"]
    assert (result.output[0].content[0].text, result.output_text, calls_in(result)) == (THOUGHT, "Let me look.", CALLS)
    assert result.usage.output_tokens_details.reasoning_tokens == len(scripted_model.cut(f"<think>\n{THOUGHT}", []))

    ids = [item.call_id for item in result.output[2:]]
    outputs = [{"type": "function_call_output", "call_id": id, "output": f"Rain {i}"} for i, id in enumerate(ids)]
    response(server, [*QUESTION, *result.output, *outputs], instructions="Be brief.", tools=OWN_TOOLS)
    calls = [{"id": id, "function": {"name": n, "arguments": a}} for id, (n, a) in zip(ids, CALLS, strict=True)]
    same = [
        {"role": "system", "content": "Be brief."},
        *QUESTION,
        {"role": "assistant", "content": "Let me look.", "reasoning_content": THOUGHT, "tool_calls": calls},
        *({"role": "tool", "tool_call_id": each["call_id"], "content": each["output"]} for each in outputs),
    ]
    assert answer(server, "/v1/chat/completions", {"messages": same, "tools": TOOLS})["timings"]["prompt_n"] == 1


def test_the_clients_own_stream_helper_follows_the_events(scripted):
    server = scripted(QWEN.thought() + "Let me look.\n" + QWEN.calls(CALLS), QWEN.template())
    with openai_of(server).responses.stream(model="any", input="Weather?", tools=OWN_TOOLS) as stream:
        result = stream.get_final_response()
    assert (result.output_text, calls_in(result)) == ("Let me look.", CALLS)


def test_tool_choice(scripted):
    server = scripted("Sunny.", QWEN.template())
    assert [name for name, _ in calls_in(response(server, tools=OWN_TOOLS, tool_choice="required"))] == ["forecast"]
    named = {"type": "function", "name": "clock"}
    assert calls_in(response(server, tools=OWN_TOOLS, tool_choice=named)) == [("clock", {})]


def test_an_answer_that_is_cut_short_is_incomplete(scripted):
    result = response(scripted("One, two, three."), max_output_tokens=2)
    assert (result.status, result.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert (result.output_text, result.output[0].status) == ("One, t", "incomplete")


def test_log_probabilities_are_those_of_the_text(scripted):
    server = scripted("<think>Hm</think>\nSunny.", QWEN.template())
    result = response(server, include=["message.output_text.logprobs"], top_logprobs=2)
    entries = result.output[1].content[0].logprobs
    assert "".join(entry.token for entry in entries) == result.output_text == "Sunny."
    assert {len(entry.top_logprobs) for entry in entries} == {2}


def test_codexs_request_is_served(scripted):
    written = [("apply_patch", {"input": "*** Begin\n"}), ("mcp__sky__clock", {})]
    server = scripted(QWEN.calls(written), QWEN.template())
    grammar = {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"}
    body = {
        "model": "gpt-5-codex",
        "instructions": "You are an agent.",
        "input": [
            {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "The sandbox"}]},
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Mend it"}]},
            {"type": "reasoning", "summary": [], "content": None, "encrypted_content": ""},
            {
                "type": "message",
                "role": "assistant",
                "phase": "commentary",
                "content": [{"type": "output_text", "text": "Yes"}],
            },
            {"type": "custom_tool_call", "status": "completed", "call_id": "a", "name": "apply_patch", "input": "x"},
            {"type": "function_call", "call_id": "b", "namespace": "mcp__sky__", "name": "clock", "arguments": "{"},
            {"type": "custom_tool_call_output", "call_id": "a", "output": "Failed"},
            {"type": "function_call_output", "call_id": "b", "output": [{"type": "input_text", "text": "Noon"}]},
        ],
        "tools": [
            {**OWN_TOOLS[0], "strict": False},
            {"type": "custom", "name": "apply_patch", "description": "Edits", "format": grammar},
            {"type": "namespace", "name": "mcp__sky__", "description": "The sky", "tools": OWN_TOOLS[1:]},
            {"type": "web_search", "external_web_access": False},
        ],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "reasoning": {"effort": "medium", "summary": "auto"},
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": "conversation",
        "text": {"verbosity": "low"},
        "client_metadata": {"installation": "1"},
    }
    patch, clock = response(server, **body).output
    assert (patch.type, patch.name, patch.input) == ("custom_tool_call", "apply_patch", "*** Begin\n")
    assert (clock.type, clock.namespace, clock.name, clock.arguments) == ("function_call", "mcp__sky__", "clock", "{}")
    usage = events(server, "/v1/responses", body)[-1]["response"]["usage"]
    assert usage["input_tokens_details"]["cached_tokens"] == usage["input_tokens"] - 1
