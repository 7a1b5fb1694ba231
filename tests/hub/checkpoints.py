"""Tiny safetensors checkpoints with random weights, and a reader for the GGUFs that they become."""

import json
import struct

import numpy as np

CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "vocab_size": 264,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
    "rope_theta": 50000.0,
    "tie_word_embeddings": False,
}
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}


def byte_tokenizer():
    """Ids 0 to 255 are the bytes; then come "ab", "abc", and three added tokens."""
    spare = iter(range(256, 324))
    letters = [chr(b if 32 < b < 127 or (b > 160 and b != 173) else next(spare)) for b in range(256)]
    added = [("<bos>", True), ("<|stop|>", False), ("<think>", False)]
    return {
        "added_tokens": [{"id": 258 + i, "content": text, "special": flag} for i, (text, flag) in enumerate(added)],
        "pre_tokenizer": BYTE_LEVEL,
        "model": {
            "type": "BPE",
            "vocab": {text: i for i, text in enumerate([*letters, "ab", "abc"])},
            "merges": [["a", "b"], ["ab", "c"]],
        },
    }


def random_weights(config):
    width, wide, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    layer = {"input_layernorm.weight": [width], "post_attention_layernorm.weight": [width]}
    for name, rows in [("q", queries), ("k", keys), ("v", keys)]:
        layer[f"self_attn.{name}_proj.weight"] = [rows, width]
        if config["model_type"] == "qwen2" or config.get("attention_bias"):
            layer[f"self_attn.{name}_proj.bias"] = [rows]
    if config["model_type"] == "qwen3":
        layer |= {"self_attn.q_norm.weight": [head], "self_attn.k_norm.weight": [head]}
    layer |= {"self_attn.o_proj.weight": [width, queries], "mlp.down_proj.weight": [width, wide]}
    layer |= {"mlp.gate_proj.weight": [wide, width], "mlp.up_proj.weight": [wide, width]}
    shapes = {f"model.layers.{n}.{name}": shape for n in range(2) for name, shape in layer.items()}
    shapes |= {name: [config["vocab_size"], width] for name in ["model.embed_tokens.weight", "lm_head.weight"]}
    shapes["model.norm.weight"] = [width]
    generator = np.random.default_rng(1)
    return {name: generator.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}


def safetensors(weights):
    """Arrays of uint16 are taken to hold BF16."""
    header, data = {"__metadata__": {"format": "pt"}}, bytearray()
    for name, array in weights.items():
        dtype = {"float32": "F32", "float16": "F16", "uint16": "BF16", "int8": "I8", "uint8": "U8"}[array.dtype.name]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [len(data), len(data) + array.nbytes]}
        data += array.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def checkpoint(shards=1, **changes):
    """A model's files, by name. JSON files are still objects, for a test to edit."""
    config = CONFIG | changes
    files = {
        "config.json": config,
        "tokenizer.json": byte_tokenizer(),
        "tokenizer_config.json": {"bos_token": {"content": "<bos>"}, "eos_token": "<|stop|>", "chat_template": "T"},
    }
    weights = random_weights(config)
    if shards == 1:
        return files | {"model.safetensors": safetensors(weights)}
    places = {name: f"model-{i % shards + 1:05}-of-{shards:05}.safetensors" for i, name in enumerate(weights)}
    for shard in set(places.values()):
        files[shard] = safetensors({name: array for name, array in weights.items() if places[name] == shard})
    return files | {"model.safetensors.index.json": {"weight_map": places}}


def as_bytes(files):
    return {name: value if isinstance(value, bytes) else json.dumps(value).encode() for name, value in files.items()}


def save(files, folder):
    folder.mkdir(exist_ok=True)
    for name, content in as_bytes(files).items():
        (folder / name).write_bytes(content)
    return folder


def read_gguf(path):
    """Returns the metadata, each tensor's type id, and its values (F32, F16, BF16, Q8_0) or blocks (MXFP4)."""
    data, at = path.read_bytes(), 8

    def take(code):
        nonlocal at
        (result,) = struct.unpack_from("<" + code, data, at)
        at += struct.calcsize("<" + code)
        return result

    def value(kind):
        if kind == 8:
            return take(f"{take('Q')}s").decode()
        if kind == 9:
            element = take("I")
            return [value(element) for _ in range(take("Q"))]
        return take("BbHhIif?..Qqd"[kind])

    count, keys = take("Q"), take("Q")
    metadata = {value(8): value(take("I")) for _ in range(keys)}
    entries = [(value(8), [take("Q") for _ in range(take("I"))][::-1], take("I"), take("Q")) for _ in range(count)]
    tensors = {}
    for name, shape, kind, offset in entries:
        start, size = -(-at // 32) * 32 + offset, int(np.prod(shape))
        if kind == 8:
            blocks = np.frombuffer(data, [("scale", "f2", (1,)), ("codes", "i1", (32,))], size // 32, start)
            tensors[name] = (blocks["scale"].astype("f4") * blocks["codes"]).reshape(shape)
        elif kind == 39:
            tensors[name] = np.frombuffer(data, "u1", size // 32 * 17, start).reshape(*shape[:-1], -1, 17)
        elif kind == 30:
            tensors[name] = (np.frombuffer(data, "u2", size, start).astype("u4") << 16).view("f4").reshape(shape)
        elif kind in (0, 1):
            tensors[name] = np.frombuffer(data, ["f4", "f2"][kind], size, start).astype("f4").reshape(shape)
    return metadata, {name: kind for name, _, kind, _ in entries}, tensors
