"""The chat templates that llama.cpp's source tree collects, against Jinja2."""

import itertools
import json
import os
from pathlib import Path

import pytest
from jinja_oracle import compare

SOURCE = os.environ.get("LLAMA_CPP_SOURCE")
TEMPLATES = sorted(Path(SOURCE, "models/templates").glob("*.jinja")) if SOURCE else []

PARAMETERS = {
    "city": {"type": "string", "description": "Its name, such as Zürich"},
    "days": {"type": "integer", "description": "How far ahead", "default": 1, "minimum": 0.5},
    "unit": {"type": "string", "description": "Scale", "enum": ["°C", "°F"]},
    "hours": {"type": "array", "description": "Which ones", "items": {"type": "number"}},
    "extra": {
        "type": "object",
        "description": "More",
        "properties": {"wind": {"type": "boolean"}},
        "additionalProperties": {"type": "number"},
    },
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": description,
            "parameters": {"type": "object", "properties": properties, "required": list(properties)[:1]},
        },
    }
    for name, description, properties in [("forecast", "Tomorrow's <b>weather</b>", PARAMETERS), ("now", "Time", {})]
]
ARGUMENTS = {"city": '東京 "east"', "days": 2, "hours": [1.5, 12], "extra": {"wind": True, "gusts": None}}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(identifier, name, arguments):
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": arguments}}


def with_tools(write):
    first, second = call("call00001", "forecast", write(ARGUMENTS)), call("call00002", "now", write({}))
    question = say("user", "Will it rain?")
    result = say("tool", '{"rain": "légère"}', tool_call_id="call00001", name="forecast")
    return [
        [question, say("assistant", "", tool_calls=[first]), result],
        [
            question,
            say("assistant", "Looking.", tool_calls=[first, second], reasoning_content="Two calls."),
            result,
            say("tool", "noon", tool_call_id="call00002", name="now"),
            say("assistant", "A little."),
            say("user", "Thanks"),
        ],
    ]


PLAIN = [
    [say("user", "Hello")],
    [say("user", " Grüße, 世界 🌍\n"), say("assistant", "\n Привет \u3000"), say("user", "a\tb\\ 'c' \"d\" {{ e }}")],
    [say("user", "Why?"), say("assistant", "<think>\nHm.\n</think>\n\nBecause."), say("user", "Sure? /no_think")],
    [say("user", "Why?"), say("assistant", "Because.", reasoning_content="Hm.")],
    [say("user", [{"type": "text", "text": "In "}, {"type": "text", "text": "parts"}])],
]


def conversations():
    bodies = [(turns, {}) for turns in PLAIN]
    bodies += [(turns, {"tools": TOOLS}) for turns in [PLAIN[0], *with_tools(dict), *with_tools(json.dumps)]]
    systems = [[], [say("system", "Be brief. Café.")]]
    prompt = {"add_generation_prompt": True}
    switches = [{}, *({**prompt, "enable_thinking": on, "thinking": on} for on in (True, False))]
    fixed = {"bos_token": "<s>", "eos_token": "</s>", "datetime": "Jan 02 2030", "functions": "[]"}
    for (turns, tools), system, switch in itertools.product(bodies, systems, switches):
        yield {"messages": system + turns, **fixed, **tools, **switch}


@pytest.mark.skipif(not SOURCE, reason="LLAMA_CPP_SOURCE is not set")
@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.stem)
def test_published_template(path):
    source = path.read_text(encoding="utf-8")
    outcomes = compare([(source, variables) for variables in conversations()])
    # Speech and translation templates reject these conversations, under Jinja2 too.
    if not path.stem.endswith("-tts") and "translategemma" not in path.stem:
        assert sum(outcome.kind == "text" for outcome in outcomes) >= 6
