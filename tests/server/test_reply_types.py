"""Replies against the types of the official clients, which `callers` validates strictly, and truncated tool calls."""

import anthropic
import openai
import pytest
import scripted_model
from callers import QUESTION, answer, anthropic_of, chat, events, message, openai_of, response
from families import CALLS, FAMILIES, FORECAST, QWEN, TOOLS

scripted = scripted_model.scripted
RESPONSE_TOOLS = [{"type": "function", **FORECAST}]
MESSAGE_TOOLS = [{"name": FORECAST["name"], "input_schema": FORECAST["parameters"]}]


def assert_call_is_incomplete(server, **fields):
    assert chat(server, tools=TOOLS, **fields).choices[0].finish_reason == "length"
    result = response(server, tools=RESPONSE_TOOLS, **fields)
    assert (result.status, result.output[-1].type, result.output[-1].status) == (
        "incomplete",
        "function_call",
        "incomplete",
    )
    stream = events(server, "/v1/responses", {"input": QUESTION, "tools": RESPONSE_TOOLS, **fields})
    assert "response.function_call_arguments.done" not in [event["type"] for event in stream]
    body = {"messages": QUESTION, "tools": MESSAGE_TOOLS, **fields}
    for stop in [answer(server, "/v1/messages", body), events(server, "/v1/messages", body)[-2]["delta"]]:
        assert (stop["stop_reason"], stop["stop_sequence"]) == ("max_tokens", None)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_stop_string_inside_a_call_leaves_it_incomplete(scripted, name):
    family = FAMILIES[name]
    server = scripted(family.thought() + family.calls(CALLS[1:]), family.template(), family.controls)
    assert_call_is_incomplete(server, stop=["slo"])


def test_a_token_limit_inside_a_call_leaves_it_incomplete(scripted):
    assert_call_is_incomplete(scripted(QWEN.calls(CALLS), QWEN.template()), max_tokens=18)


def test_a_full_context_inside_a_call_leaves_it_incomplete(scripted):
    server = scripted(QWEN.calls(CALLS), QWEN.template(), flags=["-c", 1024])
    body = {"messages": [{"role": "user", "content": ""}], "tools": TOOLS[:1]}
    padding = 1024 - 18 - answer(server, "/v1/chat/completions/input_tokens", body)["input_tokens"]
    messages = [{"role": "user", "content": "x" * padding}]
    choice = chat(server, messages, tools=TOOLS[:1]).choices[0]
    assert (choice.finish_reason, len(choice.message.tool_calls)) == ("length", 1)
    assert [item.status for item in response(server, messages, tools=RESPONSE_TOOLS).output] == ["incomplete"]
    tools = [{**MESSAGE_TOOLS[0], "description": FORECAST["description"]}]
    reply = answer(server, "/v1/messages", {"messages": messages, "tools": tools})
    assert (reply["stop_reason"], reply["content"][0]["type"]) == ("model_context_window_exceeded", "tool_use")


def test_a_call_that_ends_before_the_stop_string_is_complete(scripted):
    server = scripted(QWEN.calls(CALLS), QWEN.template())
    assert chat(server, tools=TOOLS, stop=["</tool_call>"]).choices[0].finish_reason == "tool_calls"
    assert [item.status for item in response(server, tools=RESPONSE_TOOLS, stop=["slo"]).output] == [
        "completed",
        "incomplete",
    ]


def test_settings_in_a_lenient_shape_are_repeated_in_the_official_one(scripted):
    server = scripted("{}", QWEN.template())
    result = response(server, text={"format": {"type": "json_schema", "schema": {}}}, reasoning={"effort": "off"})
    assert (result.text.format.name, result.reasoning.effort) == ("response", "none")
    assert result.usage.input_tokens_details.cache_write_tokens == 0
    tools = [*RESPONSE_TOOLS, {"type": "namespace", "name": "n", "tools": RESPONSE_TOOLS}, {"type": "web_search_next"}]
    result = response(server, tools=tools, tool_choice={"function": {"name": "forecast"}})
    assert (result.tool_choice.name, [tool.type for tool in result.tools]) == ("forecast", ["function", "namespace"])


def test_beta_messages_models_and_errors(scripted):
    server = scripted(QWEN.thought() + "Let me look.\n" + QWEN.calls(CALLS), QWEN.template(), flags=["-a", "script"])
    request = {"model": "script", "messages": QUESTION, "tools": MESSAGE_TOOLS}
    beta = anthropic_of(server).beta.messages
    assert beta.count_tokens(**request).input_tokens == message(server, tools=MESSAGE_TOOLS).usage.input_tokens
    assert beta.create(**request, max_tokens=400).stop_reason == "tool_use"
    assert list(beta.create(**request, max_tokens=400, stream=True))[-1].type == "message_stop"
    for client in [openai_of(server), anthropic_of(server)]:
        assert [model.id for model in client.models.list()] == [client.models.retrieve("script").id] == ["script"]
    for path in ["/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/embeddings"]:
        assert openai.types.ErrorObject.model_validate(server.post(path, {}).json()["error"]).code == "400"
    assert anthropic.types.ErrorResponse.model_validate(server.post("/v1/messages", {}).json()).type == "error"
