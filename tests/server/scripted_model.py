"""A model that gives one written reply to any prompt, so that a test chooses what the routes must take apart.

It has no attention: each token's embedding selects the next. The reply is cut every three bytes, through characters
and markers alike. Where a grammar forbids the next piece, the model ends if it may, and else writes the highest byte.
"""

import re
import struct

import numpy as np
import pytest

WIDTH = 256
END = "</s>"
TURNS = "{% for m in messages %}<{{ m.role }}>{{ m.content }}\n{% endfor %}{{ '<assistant>' if add_generation_prompt }}"
SPARE_LETTERS = iter(range(256, 324))
LETTERS = [chr(byte if 32 < byte < 127 or (byte > 160 and byte != 173) else next(SPARE_LETTERS)) for byte in range(256)]
NORMAL, CONTROL = 1, 3


def cut(reply, controls, piece_length=3):
    """Tokens and their kinds. A token has one successor, so a control token that recurs is then spelled out."""
    tokens = []
    for text in re.split("({})".format("|".join(map(re.escape, [END, *controls]))), reply):
        if text in controls and (text, CONTROL) not in tokens:
            tokens.append((text, CONTROL))
            continue
        letters = "".join(LETTERS[byte] for byte in text.encode(errors="surrogateescape"))
        tokens += [(letters[at : at + piece_length], NORMAL) for at in range(0, len(letters), piece_length)]
    return tokens


def pack(value):
    """A GGUF type and the value's bytes."""
    if isinstance(value, list):
        items = [pack(item) for item in value]
        return 9, struct.pack("<IQ", items[0][0], len(items)) + b"".join(data for _, data in items)
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    return (6, struct.pack("<f", value)) if isinstance(value, float) else (5, struct.pack("<i", value))


def write_gguf(path, metadata, tensors):
    header, data = struct.pack("<4sIQQ", b"GGUF", 3, len(tensors), len(metadata)), b""
    for key, value in metadata.items():
        kind, packed = pack(value)
        kind = 4 if kind == 5 else kind  # llama.cpp requires its counts and ids to be unsigned
        header += pack(key)[1] + struct.pack("<I", kind) + packed
    for name, array in tensors.items():
        header += pack(name)[1] + struct.pack(f"<I{array.ndim}QIQ", array.ndim, *array.shape[::-1], 0, len(data))
        data += array.astype("<f4").tobytes()
    path.write_bytes(header + bytes(-len(header) % 32) + data)


def write_script(path, reply, template, controls, piece_length=3):
    script = cut(reply, controls, piece_length)
    # Of two tokens with one spelling, a prompt gets the later.
    tokens = [*script, (END, CONTROL), ("th", NORMAL), *((letter, NORMAL) for letter in LETTERS)]
    tokens += [(text, CONTROL) for text in controls if (text, CONTROL) not in script]
    end = len(script)
    states = [token + 1 if token < end else 0 for token in range(len(tokens))]
    output = np.zeros((len(tokens), WIDTH))
    output[end] = 1
    output[end + 2 : end + 258] = np.linspace(0.1, 0.9, 256)[:, None]
    output[range(end + 1), range(end + 1)] = 2

    metadata = {
        "general.architecture": "llama",
        "llama.block_count": 1,
        "llama.context_length": 8192,
        "llama.embedding_length": WIDTH,
        "llama.feed_forward_length": 64,
        "llama.attention.head_count": 1,
        "llama.attention.key_length": 64,
        "llama.attention.value_length": 64,
        "llama.attention.layer_norm_rms_epsilon": 1e-6,
        "tokenizer.chat_template": template,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "qwen2",
        "tokenizer.ggml.tokens": [text for text, _ in tokens],
        "tokenizer.ggml.token_type": [kind for _, kind in tokens],
        "tokenizer.ggml.merges": ["t h"],
        "tokenizer.ggml.eos_token_id": end,
    }
    tensors = {"token_embd.weight": np.eye(WIDTH)[states], "output.weight": output}
    tensors |= {f"{name}_norm.weight": np.ones(WIDTH) for name in ["output", "blk.0.attn", "blk.0.ffn"]}
    for name in ["attn_q", "attn_k", "attn_v", "ffn_gate", "ffn_up"]:
        tensors[f"blk.0.{name}.weight"] = np.zeros((64, WIDTH))
    tensors |= {f"blk.0.{name}.weight": np.zeros((WIDTH, 64)) for name in ["attn_output", "ffn_down"]}
    write_gguf(path, metadata, tensors)


@pytest.fixture
def scripted(serve, tmp_path):
    """`scripted("Hello.")` starts a server of such a model, for this test."""
    servers = []

    def start(reply, template=TURNS, controls=(), flags=(), piece_length=3):
        path = tmp_path / f"script{len(servers)}.gguf"
        write_script(path, reply, template, controls, piece_length)
        servers.append(serve("-m", path, "-t", 1, "-np", 2, "--temp", 0, "-n", 400, *flags))
        return servers[-1]

    yield start
    assert [server.log() for server in servers if server.stop() != 0] == []
