"""Gemma's tokenizers through conversion, on a small vocabulary of their form."""

import json
import random
import subprocess

import pytest
from cases import CASES
from layouts import files_of, weights_of

LETTERS = [*"abcde<>/1é中", "▁", "\n", "\t"]
SPECIAL = ["<pad>", "<eos>", "<bos>", "<unk>"]
MARKS = {"gemma3-pattern": ["<start_of_turn>", "<end_of_turn>"], "gemma4": ["<|turn>", "<turn|>", "<|channel>"]}


def gemma_files(name):
    generator = random.Random(1)
    pieces, merges = list(LETTERS), []
    while len(merges) < 600:
        pair = [generator.choice(pieces[: generator.choice([14, 14, 60, 600])]) for _ in range(2)]
        if "".join(pair) not in pieces:
            pieces.append("".join(pair))
            merges.append(pair)
    special = SPECIAL + MARKS[name]
    tokens = [*special, "<unused0>", *(f"<0x{byte:02X}>" for byte in range(256)), *pieces]
    tokens += [] if "\n\n\n" in tokens else ["\n\n\n"]
    case = CASES[name] | {"vocab_size": len(tokens)}
    added = [{"id": i, "content": text, "special": text in special} for i, text in enumerate([*special, "<unused0>"])]
    model = {
        "type": "BPE",
        "byte_fallback": True,
        "vocab": {text: i for i, text in enumerate(tokens)},
        "merges": merges,
    }
    tokenizer = {
        "added_tokens": added,
        "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        "pre_tokenizer": {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious"},
        "model": model,
    }
    settings = {"bos_token": "<bos>", "eos_token": "<eos>", "add_bos_token": name != "gemma4"}
    return files_of(case, weights_of(case)) | {"tokenizer.json": tokenizer, "tokenizer_config.json": settings}


@pytest.mark.parametrize(
    ("name", "model", "kinds"), [("gemma3-pattern", "llama", [3, 3, 3, 6]), ("gemma4", "gemma4", [3, 3, 4, 4])]
)
def test_describes_the_tokenizer(convert, tokenize, name, model, kinds):
    metadata, _, _ = convert(gemma_files(name))
    assert metadata["tokenizer.ggml.model"] == model
    assert metadata["tokenizer.ggml.token_type"][4:8] == kinds
    assert metadata["tokenizer.ggml.add_bos_token"]
    tokens = [metadata["tokenizer.ggml.tokens"][token] for token in tokenize(f"a{MARKS[name][1]} z")]
    assert tokens == ["<bos>", "a", MARKS[name][1], "▁", "<0x7A>"]


@pytest.mark.full
@pytest.mark.parametrize("flags", [[], ["--no-parse-special"]])
@pytest.mark.parametrize("name", MARKS)
def test_ids_are_llama_cpps(output, llama_cpp, convert, tmp_path, name, flags):
    peer = llama_cpp("llama-tokenize")
    convert(gemma_files(name))
    fragments = [*LETTERS * 4, " ", " ", "   ", "\n\n", "\n\n\n", "\r\n", "z", "😀", "<unused0>", "<eos>", *MARKS[name]]
    (tmp_path / "text").write_bytes("".join(random.Random(2).choices(fragments, k=20000)).encode())
    arguments = ["-m", tmp_path / "out.gguf", "-f", tmp_path / "text", "--ids", "--no-escape", *flags]
    expected = json.loads(subprocess.run([peer, *arguments], capture_output=True, check=True).stdout)
    assert json.loads(output("tokenize", *arguments)) == expected
