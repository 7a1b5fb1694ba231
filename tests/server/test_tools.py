"""Tool calls and reasoning through /v1/chat/completions, for each family of models."""

import itertools
import json
import os
from pathlib import Path

import jinja2
import jsonschema
import pytest
import scripted_model
from callers import QUESTION, answer, calls_of, chat, events, message, refusal
from families import CALLS, FAMILIES, FORECAST, QWEN, THOUGHT, TOOLS

scripted = scripted_model.scripted
CHAT = "/v1/chat/completions"


def read_published_template(family):
    if "LLAMA_CPP_SOURCE" not in os.environ:
        pytest.skip("LLAMA_CPP_SOURCE is not set")
    return Path(os.environ["LLAMA_CPP_SOURCE"], "models/templates", f"{family.published}.jinja").read_text()


@pytest.fixture(params=FAMILIES)
def family(request):
    return FAMILIES[request.param]


@pytest.fixture(params=["small", pytest.param("published", marks=pytest.mark.full)])
def says(request, scripted, family):
    """Starts a model of the family that reasons, if it can, and then writes the text."""
    template = read_published_template(family) if request.param == "published" else family.template()
    return lambda text: scripted(family.thought() + text, template, family.controls)


def prompt(server, messages, **fields):
    return answer(server, "/apply-template", {"messages": messages, **fields})["prompt"]


def test_calls_come_out_and_go_back_in(says, family):
    calls = CALLS if family.parallel else CALLS[:1]
    server = says(family.calls(calls))
    for tool_choice in ["auto", "required"]:
        choice = chat(server, tools=TOOLS, tool_choice=tool_choice).choices[0]
        assert (calls_of(choice.message), choice.message.content, choice.finish_reason) == (calls, "", "tool_calls")
        assert getattr(choice.message, "reasoning_content", None) == (THOUGHT if family.reasoning else None)
    ids = [call.id for call in choice.message.tool_calls]
    assert len(set(ids)) == len(calls)

    results = [{"role": "tool", "tool_call_id": id, "content": f"Rain {index}"} for index, id in enumerate(ids)]
    text = prompt(server, [*QUESTION, choice.message.model_dump(), *results[::-1]], tools=TOOLS)
    result_offsets = [text.rindex(result["content"]) for result in results]
    assert text.rindex("What is") < text.rindex("forecast", 0, result_offsets[0])
    assert result_offsets == sorted(result_offsets)

    assert calls_of(chat(server, tools=TOOLS, parallel_tool_calls=False).choices[0].message) == calls[:1]
    assert chat(server, tools=TOOLS, tool_choice="none", max_tokens=40).choices[0].message.tool_calls is None


def test_arguments_keep_their_order_and_their_big_integers(says, family):
    big_integer = 12345678901234567890123
    properties = {"first": {"type": "string"}, "second": {"type": "integer"}, "third": {"const": big_integer + 1}}
    schema = {"type": "object", "properties": properties, "required": ["first", "third"]}
    arguments = {"third": big_integer + 1, "second": big_integer, "first": "a"}
    server = says(family.calls([("f", arguments)]))
    tools = [{"type": "function", "function": {"name": "f", "parameters": schema, "strict": True}}]
    reply = chat(server, tools=tools).choices[0].message
    assert list(calls_of(reply)[0][1].items()) == list(arguments.items())
    assert message(server, tools=[{"name": "f", "input_schema": schema}]).content[-1].input == arguments
    result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "Done"}
    text = prompt(server, [*QUESTION, reply.model_dump(), result], tools=tools)
    assert str(big_integer) in text and "e+22" not in text and "bytes" not in text


def test_gemma_4_prompts_equal_those_of_jinja2(scripted):
    family = FAMILIES["gemma-4"]
    source = read_published_template(family)
    arguments = {"city": 'a "b"', "extra": {"list": [1.5, None, {"z": True}], "big": 2**70}}
    server = scripted(family.calls([("forecast", arguments)]), source, family.controls)
    open_tool = {"type": "function", "function": {"name": "forecast", "parameters": {"type": "object"}}}
    assert calls_of(chat(server, tools=[open_tool]).choices[0].message) == [("forecast", arguments)]

    call = {"id": "call_1", "type": "function", "function": {"name": "forecast", "arguments": arguments}}
    result = {"role": "tool", "tool_call_id": "call_1", "content": "Rain"}
    template = jinja2.Environment(trim_blocks=True, lstrip_blocks=True).from_string(source)
    for content, enable_thinking in itertools.product(["", "Looking."], [False, True]):
        caller = {"role": "assistant", "content": content, "reasoning_content": THOUGHT, "tool_calls": [call]}
        history = [{"role": "system", "content": "Be brief."}, *QUESTION, caller, result]
        variables = {"enable_thinking": enable_thinking}
        for messages in [QUESTION, history, [*history, {"role": "assistant", "content": "Wet."}, *QUESTION]]:
            expected = template.render(messages=messages, tools=TOOLS, add_generation_prompt=True, **variables)
            expected += "<|turn>model\n" if expected.endswith("<turn|>\n") else ""
            assert prompt(server, messages, tools=TOOLS, chat_template_kwargs=variables) == expected


def test_a_model_that_would_rather_talk_is_held_to_the_request(says, family):
    server = says(family.answer + "Sunny.")
    choice = chat(server, tools=TOOLS).choices[0]
    assert (choice.message.content, choice.message.tool_calls, choice.finish_reason) == ("Sunny.", None, "stop")

    forced = chat(server, tools=TOOLS[:1], tool_choice="required", parallel_tool_calls=False)
    [(name, arguments)] = calls_of(forced.choices[0].message)
    assert name == "forecast"
    jsonschema.validate(arguments, FORECAST["parameters"])
    named = {"type": "function", "function": {"name": "clock"}}
    assert calls_of(chat(server, tools=TOOLS, tool_choice=named).choices[0].message) == [("clock", {})]

    typed = {"type": "json_schema", "json_schema": {"name": "forecast", "schema": FORECAST["parameters"]}}
    reply = chat(server, response_format=typed).choices[0].message
    jsonschema.validate(json.loads(reply.content), FORECAST["parameters"])
    assert getattr(reply, "reasoning_content", None) == (THOUGHT if family.reasoning else None)


def test_an_untidy_history_does_not_break_the_conversation(says, family):
    server = says(family.answer + "Sunny.")
    messages = [{"role": "system", "content": "Rule 1"}, {"role": "developer", "content": "Rule 2"}, *QUESTION]
    for index, arguments in enumerate(['{"city": "Osl', "", "[1]", "null", None, {"city": "Oslo"}]):
        call = {"id": f"call_{index}", "type": "function", "function": {"name": "forecast", "arguments": arguments}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": f"Result {index}"})
    messages += [{"role": "system", "content": "Rule 3"}, {"role": "user", "content": "Well?"}]
    assert chat(server, messages, tools=TOOLS).choices[0].message.content == "Sunny."
    text = prompt(server, messages, tools=TOOLS)
    assert [word for word in ["Rule 1", "Rule 2", "Rule 3", "Result 0", "Result 5", "Well?"] if word not in text] == []


def test_arguments_stream_as_they_are_written(scripted):
    server = scripted("Let me look.\n" + QWEN.calls(CALLS), QWEN.template())
    deltas = [each["choices"][0]["delta"] for each in events(server, CHAT, {"messages": QUESTION, "tools": TOOLS})[:-1]]
    assert "".join(delta.get("content") or "" for delta in deltas) == "Let me look."
    for index in range(2):
        first, *rest = (call for delta in deltas for call in delta.get("tool_calls", []) if call["index"] == index)
        assert (first["type"], first["function"]) == ("function", {"name": "forecast", "arguments": ""})
        assert len(rest) > 5
        assert all(set(call) == {"index", "function"} and set(call["function"]) == {"arguments"} for call in rest)


def test_a_call_that_is_cut_short_says_so(scripted):
    choice = chat(scripted(QWEN.calls(CALLS), QWEN.template()), tools=TOOLS, max_tokens=18).choices[0]
    assert (choice.finish_reason, choice.message.tool_calls[0].function.arguments) == ("length", '{"city":')


def test_a_call_in_reasoning_that_never_closes_counts(scripted):
    reply = chat(scripted("<think>\nHm.\n" + QWEN.calls(CALLS), QWEN.template()), tools=TOOLS).choices[0].message
    assert (reply.reasoning_content, calls_of(reply)) == ("Hm.", CALLS)


def test_reasoning_can_stay_in_the_content(scripted):
    text = QWEN.thought() + "Sunny."
    assert chat(scripted(text, QWEN.template()), reasoning_format="none").choices[0].message.content == text
    server = scripted(text, QWEN.template(), flags=["--reasoning-format", "none"])
    assert chat(server).choices[0].message.content == text
    assert chat(server, reasoning_format="auto").choices[0].message.content == "Sunny."


def test_reasoning_is_switched_off_even_where_the_template_always_opens_it(scripted):
    server = scripted("Sunny.", FAMILIES["deepseek-r1"].template())
    assert chat(server).choices[0].message.reasoning_content == "Sunny."
    for off in [
        {"chat_template_kwargs": {"enable_thinking": False}},
        {"reasoning_effort": "none"},
        {"reasoning": {"effort": "none"}},
        {"reasoning_budget_tokens": 0},
        {"thinking": {"type": "disabled"}},
    ]:
        assert prompt(server, QUESTION, **off).endswith("<assistant><think></think>")
        assert chat(server, **off).choices[0].message.content == "Sunny."


def test_a_requests_variables_go_over_the_servers(scripted):
    template = "{{ tone }} {{ size }} {{ reasoning_effort }}"
    server = scripted("", template, flags=["--chat-template-kwargs", '{"tone": "dry", "size": 1}'])
    assert prompt(server, QUESTION, chat_template_kwargs={"size": 2}, reasoning_effort="low") == "dry 2 low"


def test_only_a_strict_tool_is_refused_for_what_cannot_be_enforced(scripted):
    server = scripted("Sunny.", QWEN.template())
    schema = {"type": "object", "properties": {"hours": {"type": "array", "uniqueItems": True}}}
    for strict in [False, True]:
        tool = {"name": "plan", "strict": strict}
        for path, body in {
            CHAT: {"messages": QUESTION, "tools": [{"type": "function", "function": {**tool, "parameters": schema}}]},
            "/v1/responses": {"input": QUESTION, "tools": [{"type": "function", **tool, "parameters": schema}]},
            "/v1/messages": {"messages": QUESTION, "tools": [{**tool, "input_schema": schema}]},
        }.items():
            if strict:
                text = refusal(server, path, body)["message"]
                assert text.startswith("tools: the parameters of 'plan'") and "uniqueItems" in text
            else:
                assert "Sunny." in str(answer(server, path, body))
