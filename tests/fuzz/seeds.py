"""The inputs from which each fuzzer starts. subjects.h says what their two parts mean."""

import json
import math
import re
import struct
import subprocess
from pathlib import Path

from cases import CASES
from checkpoints import byte_tokenizer, checkpoint
from families import CALLS, FAMILIES, TOOLS
from layouts import files_of, weights_of
from raw_gguf import ARRAY, BOOL, I32, REAL, TEXT, U16, U32, Model

SHAPES = (
    "llama-2-7b qwen3-30b-a3b qwen3-next-80b-a3b deepseek-v2-lite gemma-3-4b gemma-4-e4b gpt-oss-20b ministral-3-3b"
)
CALL = {"id": "a", "type": "function", "function": {"name": "clock", "arguments": "{}"}}
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Time?</s>"}]},
    {"role": "assistant", "content": None, "reasoning_content": "Ask.", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "a", "content": "9"},
]
EXPRESSIONS = [
    "s[1:-1:2] ~ l[::-1] ~ s[-1] ~ d.a ~ d['b'] ~ (n ** 2 // 3 % 5 - x * -n / 2) ~ s * 2 ~ l + l",
    "s.split(' ', 1) ~ s.rsplit() ~ s.strip('a') ~ s.replace('a', 'bc', 1) ~ s.title() ~ s.find('b') ~ s.count('')",
    "l | map('string') | select('ne', 'a') | unique | sort(reverse=true) | join(', ') | indent(2, true) | upper",
    "d | tojson(indent=2) ~ d | dictsort ~ d.items() | list ~ d.get('c', 1) ~ l | first ~ l | length ~ l | last",
    "'%5s %d %.2f' % (s, n, x) ~ '{0} {a}'.format(1, a=2) ~ x | round(1) ~ s | int ~ n | float | abs ~ x | int",
    "range(1, n, 2) | list | reverse | list ~ [n, 2] | sum ~ [n, 2] | max ~ strftime_now('%d %b') ~ z | default(1)",
    "s is string and n is divisibleby 3 or 'a' not in s if x < n <= 9 else raise_exception(s)",
]
STATEMENTS = [
    "{% macro f(a, b=2) %}{{ f(a - 1) if a else b }}{% endmacro %}{{ f(3) }}{# note #}{% raw %}{{{% endraw %}",
    "{%- set v = namespace(t=[]) -%}{% for k, w in d.items() if k %}{% set v.t = v.t + [loop.index0, loop.last] %}"
    "{% if w %}{% continue %}{% elif k %}{% break %}{% endif %}{% else %}-{% endfor %}{{ v.t }}",
    "{% set t %}{{ s }}{% endset %}{% filter trim %} {{ t }} {% endfilter %}{% set a, b = 1, {'k': (2,)} %}{{ b }}",
]
SCHEMAS = [
    TOOLS[0]["function"]["parameters"],
    {"type": "array", "prefixItems": [{"const": 1}], "items": {"$ref": "#"}, "minItems": 1, "maxItems": 3},
    {"type": "array", "items": {"enum": [1, "a", None, [2.5]]}, "uniqueItems": True},
    {"type": "string", "pattern": r"^(?=a)(a|[^b-d\w]){1,3}\d+?(?!x).\u00e9$", "minLength": 2, "maxLength": 9},
    {"type": "number", "exclusiveMinimum": -1.5, "maximum": 2e3, "multipleOf": 0.25},
    {"anyOf": [{"format": name, "type": "string"} for name in ["date-time", "uuid", "email", "ipv4"]]},
    {"oneOf": [{"type": ["integer", "null"]}, {"$ref": "#/$defs/a"}], "$defs": {"a": {"type": "boolean"}}},
    {"allOf": [{"required": ["a"]}, {"patternProperties": {"^a": {"not": {"type": "null"}}}, "maxProperties": 2}]},
    {"propertyNames": {"maxLength": 2}, "additionalProperties": True, "dependentRequired": {"a": ["b"]}},
]
GBNF = 'root ::= ("a\\x41\\u00e9" | [^b-d\\n]+ item?){1,3} <[257]> # note\nitem ::= . item* | !<think> "" |\n'
SAMPLING = {
    "temperature": 0.5, "top_k": 5, "top_p": 0.9, "min_p": 0.1, "seed": 1, "stop": ["ab"], "stream": True, "n": 2,
    "logit_bias": {"5": 2}, "presence_penalty": 1, "repeat_last_n": 8, "dry_multiplier": 1, "dry_base": 2,
    "dry_sequence_breakers": ["a"], "dry_allowed_length": 1, "max_tokens": 3,
}  # fmt: skip
FORMAT = {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMAS[1]}}
FUNCTION = TOOLS[1]["function"]
REQUESTS = [
    ("/v1/chat/completions", {"messages": MESSAGES, "tools": TOOLS[1:], "tool_choice": "required", "stream": True}),
    ("/v1/chat/completions", {"messages": MESSAGES[:2], "logprobs": True, "top_logprobs": 2} | SAMPLING),
    ("/v1/chat/completions", {"messages": MESSAGES[:2], "response_format": FORMAT, "chat_template_kwargs": {"a": 1}}),
    ("/v1/completions", {"prompt": ["a", [1, 2]], "logprobs": 2} | SAMPLING),
    ("/completion", {"prompt": [1, "a"], "grammar": 'root ::= "a"+', "n_probs": 2, "logit_bias": [["a", False]]}),
    ("/completion", {"prompt": "a", "json_schema": SCHEMAS[4], "return_progress": True, "stream": True}),
    ("/v1/embeddings", {"input": ["a", [1]], "encoding_format": "base64"}),
    ("/embeddings", {"content": "a", "embd_normalize": 2}),
    ("/tokenize", {"content": "é</s>", "with_pieces": True, "add_special": True}),
    ("/detokenize", {"tokens": [1, 200, 300]}),
    ("/apply-template", {"messages": MESSAGES, "tools": TOOLS}),
    ("/slots/0", {"model": "m"}),
    ("/v1/responses", {
        "instructions": "a", "tools": [{"type": "function"} | FUNCTION], "max_output_tokens": 16, "stream": True,
        "reasoning": {"effort": "low"}, "text": {"format": {"type": "text"}},
        "input": [{"role": "user", "content": [{"type": "input_text", "text": "a"}]},
                  {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "b"}]},
                  {"type": "function_call", "call_id": "a", "name": "clock", "arguments": "{}"},
                  {"type": "function_call_output", "call_id": "a", "output": "9"}]}),
    ("/v1/messages", {
        "system": [{"type": "text", "text": "a"}], "max_tokens": 3, "stop_sequences": ["a"], "stream": False,
        "tools": [{"name": "clock", "input_schema": FUNCTION["parameters"]}], "thinking": {"type": "disabled"},
        "tool_choice": {"type": "tool", "name": "clock"},
        "messages": [{"role": "user", "content": "a"},
                     {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "clock", "input": {}}]},
                     {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "9"}]}]}),
]  # fmt: skip


def joined(tree, tail=""):
    return json.dumps(tree, ensure_ascii=False).encode() + b"\n" + (tail.encode() if isinstance(tail, str) else tail)


def rotation_keys(model):
    unrotated = re.compile("embd|alpha|beta|conv")
    rotated = {name: shape for name, (shape, *_) in model.tensors.items() if shape[1:] and not unrotated.search(name)}
    widths = sorted({shape[0] for shape in rotated.values()})
    keys = {
        "version": (U32, 1),
        "block_size": (U32, 32),
        "transform": (TEXT, "normalized-sylvester-walsh-hadamard"),
        "axis": (TEXT, "input-last-dimension"),
        "sign_mode": (TEXT, "explicit"),
        "sign_widths": (ARRAY, (I32, widths)),
        "sign_values": (ARRAY, (I32, [1, -1] * (sum(widths) // 2))),
        "weight_names": (ARRAY, (TEXT, list(rotated))),
        "inverse_weight_names": (ARRAY, (TEXT, ["token_embd.weight"])),
        "gdn_v_grouped": (BOOL, True),
    }
    return {f"prism.hadamard.{key}": value for key, value in keys.items()}


def gguf(ochre, folder):
    path = folder / "seed.gguf"

    def header(shape, kind="Q4_0", *flags, more_keys=lambda model: {}):
        path.unlink(missing_ok=True)
        subprocess.run([ochre, "synth", shape, kind, path, "--tiny", *flags], check=True, capture_output=True)
        model = Model.read(path)
        model.keys = {key: value for key, value in model.keys.items() if not key.startswith("tokenizer.")}
        model.keys |= more_keys(model)
        data_bytes = sum(math.ceil(len(content) / 32) * 32 for *_, content in model.tensors.values())
        return model.write(path).read_bytes()[:-data_bytes]

    yield from map(header, SHAPES.split())
    yield from (header("qwen3-0.6b", kind, "--layers", "1") for kind in ["NVFP4", "F8E4M3", "Q2_0_g128", "IQ2_XS"])
    yield header("bonsai-27b", "Q4_0", "--mtp")
    yield header("bonsai-27b", more_keys=rotation_keys)
    yield header("llama-2-7b", more_keys=lambda _: {"split.no": (U16, 0), "split.count": (U16, 2)})
    yield header("gemma-3-4b", more_keys=lambda _: {"gemma3.rope.local.freq_base": (REAL, 1e4)})


def safetensors(*_):
    def as_tree(files):
        def header(content):
            return json.loads(content[8 : 8 + struct.unpack_from("<Q", content)[0]])

        return {name: header(content) if isinstance(content, bytes) else content for name, content in files.items()}

    few_tokens = byte_tokenizer()
    few_tokens["model"]["vocab"] = {text: number for number, text in enumerate(["a", "b", "c", "ab", "abc"])}
    for case in CASES.values():
        yield joined(as_tree(files_of(case, weights_of(case))) | {"tokenizer.json": few_tokens})
    sharded = json.dumps(as_tree(checkpoint(shards=2)))
    yield joined(json.loads(sharded.replace("model-00001-of-00002", "a").replace("model-00002-of-00002", "b")))
    plain = as_tree(checkpoint())
    del plain["tokenizer.json"]
    pieces = b"".join(b"\x0a\x0a\x0a\x01" + text + b"\x15\x00\x00\x80\xbf\x18\x01" for text in [b"a", b"b"])
    yield joined(plain, b"\x12\x02\x18\x02" + pieces)
    layer = {"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:" + "a" * 64, "size": 1}
    yield joined({"schemaVersion": 2, "config": layer | {"mediaType": "config"}, "layers": [layer]})


def tokenizers(*_):
    text = "<s>It's  ab\tabc 1234\r\n\né色😀<x> "
    tokens = ["<unk>", "<s>", "</s>", "<x>", "<0x0A>", "a", "b", "c", "ab", "abc", "▁", "▁a", "Ġ", "Ġa", "<|end|>"]
    shared = {"tokens": tokens, "token_type": [2, 3, 3, 4, 6] + [1] * 10, "bos_token_id": 1, "eos_token_id": 2}
    merges = {"merges": ["a b", "ab c", "Ġ a", "▁ a"], "add_bos_token": True, "add_eos_token": True}
    scores = [-0.5 * number for number in range(len(tokens))]
    yield joined(shared | {"model": "llama", "scores": scores, "add_space_prefix": True, "unknown_token_id": 0}, text)
    yield joined(shared | merges | {"model": "gemma4"}, text)
    for name in ["gpt-2", "llama-bpe", "qwen2", "qwen35", "tekken", "gpt-4o", "deepseek-v3", "deepseek-llm", "smollm"]:
        yield joined(shared | merges | {"model": "gpt2", "pre": name}, text)


def templates(*_):
    values = {"s": "ab cé", "n": 7, "x": 2.5, "l": [1, "a", [None]], "d": {"a": 1, "b": {"c": True}}}
    yield from (joined(values, "{{ " + expression + " }}") for expression in EXPRESSIONS)
    yield from (joined(values, statement) for statement in STATEMENTS)
    yield from (joined({"messages": MESSAGES, "tools": TOOLS}, family.template()) for family in FAMILIES.values())


def replies(*_):
    for family in FAMILIES.values():
        for syntax in range(12):
            rules = {"syntax": syntax, "reasoning": 0, "choice": 0, "flags": 0, "opening": family.opening}
            yield joined(rules | {"tools": TOOLS}, family.thought() + "So. " + family.calls(CALLS))


def grammars(*_):
    yield from (joined(schema, start) for schema in SCHEMAS for start in ["", '{"a": "', "[1, "])
    yield joined(None, GBNF)


def requests(*_):
    yield from (joined(body, path) for path, body in REQUESTS)


# Each subject's seeds, and the folders of src/ whose words it knows.
SUBJECTS = {
    "gguf": (gguf, ["gguf"]),
    "safetensors": (safetensors, ["hub"]),
    "tokenizers": (tokenizers, ["text"]),
    "templates": (templates, ["text/jinja", "text/chats"]),
    "replies": (replies, ["text/replies"]),
    "grammars": (grammars, ["text/grammar"]),
    "requests": (requests, ["server/routes", "text/chats"]),
}


def write_seeds(subject, ochre, folder):
    """Writes them, and what earlier fuzzing found, to FOLDER/corpus. Returns that, and a dictionary."""
    make, sources = SUBJECTS[subject]
    here, corpus = Path(__file__).resolve().parent, folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    found = [path.read_bytes() for path in sorted((here / "found").glob(f"{subject}-*"))]
    for number, seed in enumerate([*make(ochre, folder), *found]):
        (corpus / f"seed-{number}").write_bytes(seed)
    paths = [path for name in sources for path in (here.parents[1] / "src" / name).glob("*.[ch]*")]
    words = {word for path in paths for word in re.findall(r'"([\w$<>|/=.\[\]-]{2,30})"', path.read_text(), re.A)}
    (folder / "words").write_text("".join(f'"{word}"\n' for word in sorted(words)))
    return corpus, folder / "words"
