"""Token ids and end-of-generation tokens, compared with llama.cpp's. Needs LLAMA_CPP_SOURCE and LLAMA_CPP_BIN."""

import functools
import itertools
import json
import os
import random
import re
import subprocess
import unicodedata
from pathlib import Path

import pytest
import upstream_gaps
from raw_gguf import ARRAY, BOOL, I32, TEXT, U32, Model

pytestmark = pytest.mark.full

SOURCE = Path(os.environ["LLAMA_CPP_SOURCE"]) if "LLAMA_CPP_SOURCE" in os.environ else None
NO_SOURCE = [pytest.param(None, marks=pytest.mark.skip("LLAMA_CPP_SOURCE is not set"))]
PRETOKENIZERS = upstream_gaps.parse_pretokenizers(SOURCE) if SOURCE else NO_SOURCE
# The BERT vocabularies are WordPiece and Unigram, which ochre does not implement.
VOCABULARIES = (
    sorted(path.name for path in SOURCE.glob("models/ggml-vocab-*.gguf") if "bert" not in path.name)
    if SOURCE
    else NO_SOURCE
)
NORMAL, UNKNOWN, CONTROL, BYTE = 1, 2, 3, 6

FRAGMENTS = [
    *["the", " The", "HTTPServer", "naïve", "Ärger", "éÉ", "ǅ", "ʰ", "İ", "ẞ", "\u212a", "ΣΑΣ", "Ⓐ", "ПРИВЕТ", " мир"],
    *[
        "中文",
        "龦",
        "𠀀",
        "\uf900",
        "かな",
        "カナ",
        "ｶ",
        "한글",
        "\u1112\u1161\u11ab",
        "ㄅ",
        "ㄱ",
        "हिन्दी",
        "ไทย",
        "ال",
    ],
    *["'s", "'T", "'re", "'LL", "'ve", "'d", "'m", "'ſ", "'", "\u2019s", " two words here", "a\u0323\u0307", "\u3099"],
    *["0", "12", "345", "34567", "1234567890", "\u0663", "½", "Ⅷ", "\uff11", "3.14", "1,000"],
    *[" ", " ", "  ", "    ", " " * 23, "\t", "\n", "\n\n", "\r\n", "\r", "\v", "\f", "\x85", "\xa0", "\u2003"],
    *["\u2028", "\u3000", "\u180e", "\u200b", "\u200c", "\u200d", "\ufeff", "\u0301", "\x1c", "\x7f", "▁"],
    *["😀", "👩\u200d👩\u200d👧", "🇫🇷", "❤\ufe0f", "。", "、", "\uff01", "\uff0c", "…", "।", "،", "€", "©"],
    *["//", "if (x_1 != y) {\n", "};\r\n", "a/b", "[\u200c", "<\u200c", "<sentinel:42>", "IMGIMGABZ"],
    *'!"#$%&()*+,-./:;<=>?@[\\]^_`{|}~',
    *["<s>", "</s>", "<unk>", "<mask>", "<|endoftext|>", "<|end|>", "<|im_end|>", "<fim_prefix>", "<|user|>"],
    *["<|EOT|>", "<\uff5cend▁of▁sentence\uff5c>", "<\uff5cfim▁hole\uff5c>", ">>TITLE<<"],
]


def generate_text(seed, fragment_count=20000):
    generator = random.Random(seed)
    parts = []
    while len(parts) < fragment_count:
        if generator.random() < 0.85:
            parts.append(generator.choice(FRAGMENTS))
            continue
        character = chr(generator.randrange(1, generator.choice([0x250, 0x3100, 0x10000, 0x20000])))
        # The two programs' Unicode versions differ, so the newest characters are left out.
        if unicodedata.category(character) not in ("Cn", "Cs"):
            parts.append(character)
    return "".join(parts)


# Every ordered pair of fragments, random text, and runs that are longer than any bounded repetition.
BOUNDARY_TEXT = (
    "".join(first + second for first, second in itertools.product(FRAGMENTS, repeat=2))
    + generate_text(1)
    + "".join(f"a{unit * count}b" for unit in [" ", "\n", "7"] for count in [511, 512, 513, 1027])
)


@functools.cache
def create_boundary_vocabulary():
    """Returns metadata in which every adjacent pair of BOUNDARY_TEXT has a merge, so that word boundaries change ids.

    It has both byte-level and character-level tokens, and whole words without merges, which reveal ignore_merges.
    """
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    byte_spellings = {byte: chr(byte) for byte in visible}
    byte_spellings |= {byte: chr(256 + index) for index, byte in enumerate(sorted({*range(256)} - {*visible}))}
    text = BOUNDARY_TEXT + unicodedata.normalize("NFC", BOUNDARY_TEXT) + BOUNDARY_TEXT.lower()
    byte_pairs = sorted(set(itertools.pairwise(text.encode())))
    # The other characters exercise the fallback to bytes or to the unknown token.
    characters = {character for character in text + "▁" if ord(character) < 0x500 or ord(character) % 3 != 1} - {" "}
    characters |= {"▁"}
    character_pairs = sorted(pair for pair in set(itertools.pairwise(text.replace(" ", "▁"))) if {*pair} <= characters)
    generator = random.Random(2)
    generator.shuffle(byte_pairs)
    generator.shuffle(character_pairs)
    # Pairs that span two characters merge first.
    byte_pairs.sort(key=lambda pair: 0x80 <= pair[1] < 0xC0)
    pairs = [(byte_spellings[first], byte_spellings[second]) for first, second in byte_pairs] + character_pairs
    words = ["the", "ĠThe", "345", "\n\n\n"]

    token_types = {"<unk>": UNKNOWN, "<s>": CONTROL, "</s>": CONTROL, "<mask>": CONTROL}
    token_types |= {f"<0x{byte:02X}>": BYTE for byte in range(256)}
    token_types |= dict.fromkeys(
        [" ", *byte_spellings.values(), *sorted(characters), *map("".join, pairs), *words], NORMAL
    )
    token_types.pop("\0", None)  # llama.cpp reads tokens as C strings
    return create_metadata(token_types, list(dict.fromkeys(map(" ".join, pairs))))


def create_metadata(token_types, merges):
    return {
        "general.architecture": (TEXT, "llama"),
        "tokenizer.ggml.model": (TEXT, "gpt2"),
        "tokenizer.ggml.tokens": (ARRAY, (TEXT, list(token_types))),
        "tokenizer.ggml.token_type": (ARRAY, (I32, list(token_types.values()))),
        "tokenizer.ggml.merges": (ARRAY, (TEXT, merges)),
        "tokenizer.ggml.unknown_token_id": (U32, 0),
        "tokenizer.ggml.bos_token_id": (U32, 1),
        "tokenizer.ggml.eos_token_id": (U32, 2),
    }


@pytest.fixture
def assert_same_ids(output, llama_cpp, tmp_path):
    baseline = llama_cpp("llama-tokenize")

    def compare(model_path, text, *flags):
        (tmp_path / "text").write_bytes(text.encode())
        arguments = ["-m", model_path, "-f", tmp_path / "text", "--ids", "--no-escape", *flags]
        expected = json.loads(subprocess.run([baseline, *arguments], capture_output=True, check=True).stdout)
        actual = json.loads(output("tokenize", *arguments))
        # Only the first difference is compared, since pytest's diff of long lists takes minutes.
        index = len(os.path.commonprefix([actual, expected]))
        assert actual[index : index + 8] == expected[index : index + 8], f"at token {index}"

    return compare


@pytest.mark.parametrize("name", PRETOKENIZERS)
def test_pretokenizer(assert_same_ids, tmp_path, name):
    metadata = create_boundary_vocabulary() | {"tokenizer.ggml.pre": (TEXT, name)}
    if name == "whitespace":  # llama.cpp supports it only with the tokenizer model of the same name
        metadata["tokenizer.ggml.model"] = (TEXT, name)
    assert_same_ids(Model(metadata, {}).write(tmp_path / "vocabulary.gguf"), BOUNDARY_TEXT)


@pytest.mark.parametrize("name", VOCABULARIES)
def test_published_vocabulary(assert_same_ids, name):
    for flags in ([], ["--no-parse-special"]):
        assert_same_ids(SOURCE / "models" / name, generate_text(name), *flags)


@pytest.mark.parametrize(
    ("model", "name", "key", "value"),
    [
        *[
            (model, name, "metaspace.prepend_scheme", (TEXT, scheme))
            for model, name in [("llama", "default"), ("gpt2", "domyn-small"), ("gpt2", "mmbert")]
            for scheme in ["never", "first", "always"]
        ],
        ("whitespace", "whitespace", "normalizer.lowercase", (BOOL, True)),
        ("gpt2", "granite-embed-multi-311m", "add_bos_token", (BOOL, False)),
    ],
)
def test_metadata_option(assert_same_ids, tmp_path, model, name, key, value):
    changes = {"model": (TEXT, model), "pre": (TEXT, name), key: value}
    metadata = create_boundary_vocabulary() | {f"tokenizer.ggml.{key}": value for key, value in changes.items()}
    path = Model(metadata, {}).write(tmp_path / "vocabulary.gguf")
    for start in ["a", " a", "<s>a"]:
        assert_same_ids(path, start + BOUNDARY_TEXT[-20000:])


@pytest.fixture
def assert_same_end_tokens(binary, llama_cpp):
    baseline = llama_cpp("llama-tokenize")

    def compare(model_path):
        log = subprocess.run([baseline, "-m", model_path, "-p", "a", "-v"], capture_output=True, check=True).stderr
        expected = {int(token) for token in re.findall(rb"EOG token += (\d+)", log)}
        actual = subprocess.run([binary.parent / "list_end_tokens", model_path], capture_output=True, check=True).stdout
        assert expected and set(map(int, actual.split())) == expected

    return compare


@pytest.mark.parametrize("name", VOCABULARIES)
def test_end_tokens_of_published_vocabulary(assert_same_end_tokens, name):
    assert_same_end_tokens(SOURCE / "models" / name)


@pytest.mark.skipif(not SOURCE, reason="LLAMA_CPP_SOURCE is not set")
def test_end_tokens_of_every_spelling_in_the_source(assert_same_end_tokens, tmp_path):
    source = upstream_gaps.read_cpp(SOURCE / "src/llama-vocab.cpp")
    spellings = sorted(set(re.findall(r'(?:t\.first|text) == "([^"]+)"', source)))
    assert len(spellings) > 50
    cases = [("flint", [spelling]) for spelling in spellings] + [("qwen2", ["<|user|>", "<|observation|>"])]
    cases += [
        ("qwen2", ["<|end|>", *pair])
        for pair in itertools.combinations(["<|return|>", "<|call|>", "<|calls|>", "<|flush|>"], 2)
    ]
    cases += [("qwen2", ["</s>", marker]) for marker in ["<|tool_response>", '<rfl:parameter name="']]
    for name, tokens in cases:
        metadata = create_metadata(dict.fromkeys(["a", "b", "ab", *tokens], NORMAL), ["a b"])
        metadata["tokenizer.ggml.pre"] = (TEXT, name)
        assert_same_end_tokens(Model(metadata, {}).write(tmp_path / "vocabulary.gguf"))
