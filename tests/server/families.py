"""For each family of models: a small template with its syntax, and the words in which it reasons and calls."""

import json
from dataclasses import dataclass

FORECAST = {
    "name": "forecast",
    "description": "The weather",
    "parameters": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "Its name", "enum": ["東京", "Oslo"]},
            "days": {"type": "integer", "description": "How far ahead", "minimum": 1, "maximum": 7},
        },
        "required": ["city", "days"],
        "additionalProperties": False,
    },
}
CLOCK = {
    "name": "clock",
    "description": "The time",
    "parameters": {"type": "object", "properties": {}, "additionalProperties": False},
}
TOOLS = [{"type": "function", "function": function} for function in [FORECAST, CLOCK]]
CALLS = [("forecast", {"city": "東京", "days": 2}), ("forecast", {"city": "Oslo", "days": 7})]
THOUGHT = "Two cities."


@dataclass
class Family:
    published: str  # the name of its template in llama.cpp's models/templates
    call: str  # with NAME, SERIAL and ARGUMENTS
    before: str = ""
    between: str = ""
    after: str = ""
    parameter: str = ""  # with KEY, VALUE and IS_TEXT, if the arguments are not JSON
    opening: str = ""  # of the reasoning, in the prompt
    reasoning: str = ""  # with THOUGHT
    answer: str = ""  # comes before any content
    controls: tuple = ()
    parallel: bool = True
    delimiter: str = ""  # of strings, if keys have no quotes

    def thought(self):
        return self.reasoning.replace("THOUGHT", THOUGHT)

    def calls(self, calls):
        texts = []
        for name, arguments in calls:
            tagged = "".join(
                fill(self.parameter, KEY=key, VALUE=str(value), IS_TEXT=json.dumps(isinstance(value, str)))
                for key, value in arguments.items()
            )
            written = tagged if self.parameter else json.dumps(arguments, ensure_ascii=False)
            if self.delimiter:
                written = write_delimited(arguments, self.delimiter)
            texts.append(fill(self.call, NAME=name, SERIAL="same12345", ARGUMENTS=written))
        return self.before + self.between.join(texts) + self.after

    def template(self):
        parameter = fill(self.parameter, KEY="{{ k }}", VALUE="{{ v }}", IS_TEXT="{{ (v is string) | tojson }}")
        tagged = "{% for k, v in c.function.arguments.items() %}" + parameter + "{% endfor %}"
        arguments = tagged if self.parameter else "{{ c.function.arguments | tojson }}"
        if self.delimiter:
            value = f"{{{{ '{self.delimiter}' ~ v ~ '{self.delimiter}' if v is string else v | tojson }}}}"
            members = (
                "{% for k, v in c.function.arguments.items() %}{{ k }}:VALUE{{ ',' if not loop.last }}{% endfor %}"
            )
            arguments = "{{ '{' }}" + fill(members, VALUE=value) + "}"
        call = fill(self.call, NAME="{{ c.function.name }}", SERIAL="{{ c.id }}", ARGUMENTS=arguments)
        thought = self.opening + fill(self.reasoning, THOUGHT="{{ m.reasoning_content }}")
        return fill(
            "{% if tools %}<tools>{{ tools | tojson }}</s>{% endif %}{% for m in messages %}<{{ m.role }}>"
            "{% if m.reasoning_content %}THOUGHT{% endif %}{{ m.content }}{% if m.tool_calls %}BEFORE"
            "{% for c in m.tool_calls %}{{ '' if loop.first else BETWEEN }}ONE{% endfor %}AFTER{% endif %}</s>"
            "{% endfor %}{% if add_generation_prompt %}<assistant>OPENING{% endif %}",
            THOUGHT=thought,
            BEFORE=self.before,
            BETWEEN=repr(self.between),
            ONE=call,
            AFTER="{{ " + repr(self.after) + " }}",
            OPENING=self.opening,
        )


def write_delimited(value, delimiter):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{write_delimited(item, delimiter)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(write_delimited(item, delimiter) for item in value) + "]"
    return delimiter + value + delimiter if isinstance(value, str) else json.dumps(value)


def fill(text, **values):
    for name, value in values.items():
        text = text.replace(name, value)
    return text


DEEPSEEK = {
    "before": "<｜tool▁calls▁begin｜>",
    "after": "<｜tool▁calls▁end｜>",
    "opening": "<think>",
    "reasoning": "THOUGHT</think>",
    "controls": (
        "</think>",
        *(f"<｜tool▁{x}｜>" for x in ["calls▁begin", "call▁begin", "sep", "call▁end", "calls▁end"]),
    ),
}
FAMILIES = {
    "qwen3": Family(
        "Qwen-Qwen3-0.6B",
        '<tool_call>\n{"name": "NAME", "arguments": ARGUMENTS}\n</tool_call>',
        between="\n",
        reasoning="<think>\nTHOUGHT\n</think>\n\n",
    ),
    "qwen3.5": Family(
        "Qwen3.5-4B",
        "<tool_call>\n<function=NAME>\nARGUMENTS</function>\n</tool_call>",
        between="\n",
        parameter="<parameter=KEY>\nVALUE\n</parameter>\n",
        opening="<think>\n",
        reasoning="THOUGHT\n</think>\n\n",
    ),
    "llama-3": Family("meta-llama-Llama-3.1-8B-Instruct", '{"name": "NAME", "parameters": ARGUMENTS}', parallel=False),
    "mistral-nemo": Family(
        "mistralai-Mistral-Nemo-Instruct-2407",
        '{"name": "NAME", "arguments": ARGUMENTS, "id": "SERIAL"}',
        before="[TOOL_CALLS][",
        between=", ",
        after="]",
        controls=("[TOOL_CALLS]",),
    ),
    "mistral-small": Family(
        "Mistral-Small-3.2-24B-Instruct-2506",
        "[TOOL_CALLS]NAME[CALL_ID]SERIAL[ARGS]ARGUMENTS",
        controls=("[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"),
    ),
    "ministral": Family(
        "mistralai-Ministral-3-14B-Reasoning-2512",
        "[TOOL_CALLS]NAME[ARGS]ARGUMENTS",
        reasoning="[THINK]THOUGHT[/THINK]",
        controls=("[TOOL_CALLS]", "[ARGS]", "[THINK]", "[/THINK]"),
    ),
    "deepseek-r1": Family(
        "deepseek-ai-DeepSeek-R1-Distill-Llama-8B",
        "<｜tool▁call▁begin｜>function<｜tool▁sep｜>NAME\n```json\nARGUMENTS\n```<｜tool▁call▁end｜>",
        between="\n",
        **DEEPSEEK,
    ),
    "deepseek-v3.1": Family(
        "deepseek-ai-DeepSeek-V3.1", "<｜tool▁call▁begin｜>NAME<｜tool▁sep｜>ARGUMENTS<｜tool▁call▁end｜>", **DEEPSEEK
    ),
    "deepseek-v3.2": Family(
        "deepseek-ai-DeepSeek-V3.2",
        '<｜DSML｜invoke name="NAME">\nARGUMENTS</｜DSML｜invoke>',
        before="<｜DSML｜function_calls>\n",
        between="\n",
        after="\n</｜DSML｜function_calls>",
        parameter='<｜DSML｜parameter name="KEY" string="IS_TEXT">VALUE</｜DSML｜parameter>\n',
        opening="<think>",
        reasoning="THOUGHT</think>",
        controls=("</think>", "｜DSML｜"),
    ),
    "gemma-4": Family(
        "google-gemma-4-31B-it",
        "<|tool_call>call:NAMEARGUMENTS<tool_call|>",
        reasoning="<|channel>thought\nTHOUGHT\n<channel|>",
        controls=("<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", '<|"|>'),
        delimiter='<|"|>',
    ),
    "gpt-oss": Family(
        "openai-gpt-oss-120b",
        "<|channel|>commentary to=functions.NAME <|constrain|>json<|message|>ARGUMENTS",
        reasoning="<|channel|>analysis<|message|>THOUGHT<|end|><|start|>assistant",
        answer="<|channel|>final<|message|>",
        controls=tuple(f"<|{x}|>" for x in ["start", "end", "channel", "constrain", "message", "call", "return"]),
        parallel=False,
    ),
}
QWEN = FAMILIES["qwen3"]
