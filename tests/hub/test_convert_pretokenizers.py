"""`ochre convert` identifies tokenizer.ggml.pre from the patterns in tokenizer.json, in the publishers' spellings."""

import pytest
from checkpoints import BYTE_LEVEL, checkpoint

CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
PREFIX = r"[^\r\n\p{L}\p{N}]?"
WORD = PREFIX + r"\p{L}+"
DIGITS = r"\p{N}{1,3}"
RIGHT_ALIGNED_DIGITS = DIGITS + r"(?=(?:\p{N}{3})*(?!\p{N}))"
SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
WHITESPACE = r"\s*[\r\n]+|\s+(?!\S)|\s+"
TAIL = rf"{SYMBOLS}[\r\n]*|{WHITESPACE}"
SLASH_TAIL = rf"{SYMBOLS}[\r\n/]*|{WHITESPACE}"
UPPER, LOWER = PREFIX + r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
CASED_WORD = f"{UPPER}*{LOWER}+{CONTRACTION}?|{UPPER}+{LOWER}*{CONTRACTION}?"
CJK = "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+"
ESCAPED_CJK = r"[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]"
RAON_WORD = rf"(?:(?:(?!{ESCAPED_CJK})\p{{L}})\p{{M}}*)+"
DEEPSEEK_WORD = r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
DEEPSEEK_TAIL = " ?[\\p{P}\\p{S}]+[\r\n]*|" + WHITESPACE
QWEN35 = rf"{CONTRACTION}|{PREFIX}[\p{{L}}\p{{M}}]+|\p{{N}}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{WHITESPACE}"
BLOOM = " ?[^(\\s|[.,!?…。\uff0c、।\u06d4،])]+"


def create_checkpoint(patterns, ignore_merges=False, **options):
    steps = [{"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"} | options for pattern in patterns]
    files = checkpoint()
    steps.append(BYTE_LEVEL | {"use_regex": False})
    files["tokenizer.json"]["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
    files["tokenizer.json"]["model"]["ignore_merges"] = ignore_merges
    return files


CASES = [
    ("smaug-bpe", False, [f"{CONTRACTION}|{WORD}|{DIGITS}|{TAIL}"]),
    ("minicpm5", True, [DIGITS, rf"{CONTRACTION}|{WORD}|\p{{N}}+|{TAIL}"]),
    ("bilge", False, [f"{WORD}|{DIGITS}|{TAIL}"]),
    ("ufakzeka", False, [rf"{WORD}|\p{{N}}|{TAIL}"]),
    ("seed-coder", False, [rf"{CONTRACTION}|{WORD}|\p{{N}}{{1}}| ?[^\s\p{{L}}\p{{N}}\r\n]+|{WHITESPACE}"]),
    ("qwen2", False, [rf"'(?i:[sdmt]|ll|ve|re)|{PREFIX}+\p{{L}}+|\p{{N}}|{SYMBOLS}+[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"]),
    ("qwen35", False, [QWEN35]),
    ("qwen4", True, [QWEN35]),
    ("k2-horizon", False, [rf"{CONTRACTION}|{PREFIX}(?:\p{{L}}|\p{{M}}|\u200C|\u200D)+|{DIGITS}|{TAIL}"]),
    (
        "exaone-moe",
        False,
        [rf"{CONTRACTION}|{PREFIX}(?:\p{{L}}\p{{M}}*(?: \p{{L}}\p{{M}}*)*)+|\p{{N}}|{SYMBOLS}[\r\n/]?|{WHITESPACE}"],
    ),
    ("raon", False, [f" ?{ESCAPED_CJK}+| ?{RAON_WORD}(?: {RAON_WORD})*|{RIGHT_ALIGNED_DIGITS}|{SLASH_TAIL}"]),
    (
        "tekken-num3",
        True,
        [rf"{UPPER}*{LOWER}+|{UPPER}+{LOWER}*|{RIGHT_ALIGNED_DIGITS}|\p{{N}}{{1,2}}|{SLASH_TAIL}"],
    ),
    ("gpt-4o", True, [f"{CASED_WORD}|{DIGITS}|{SLASH_TAIL}"]),
    ("flint", False, [DIGITS, CJK, f"{CASED_WORD}|{DEEPSEEK_TAIL}"]),
    ("deepseek-v3", False, [DIGITS, CJK, f"{DEEPSEEK_WORD}|{DEEPSEEK_TAIL}"]),
    ("deepseek-coder", False, ["[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[\u4e00-\u9fa5\u0800-\u4e00]+", r"\p{N}"]),
    ("bloom", False, [BLOOM]),
    ("viking", False, [BLOOM, r"\p{N}"]),
]


@pytest.mark.parametrize(("name", "ignore_merges", "patterns"), CASES, ids=[case[0] for case in CASES])
def test_identifies_the_pretokenizer(convert, name, ignore_merges, patterns):
    assert convert(create_checkpoint(patterns, ignore_merges))[0]["tokenizer.ggml.pre"] == name


def test_accepts_an_inverted_split(convert):
    assert convert(create_checkpoint([QWEN35], behavior="Removed", invert=True))[0]["tokenizer.ggml.pre"] == "qwen35"


def test_rejects_other_patterns_and_split_behaviors(refusal):
    assert "pre-tokenizer" in refusal(create_checkpoint([QWEN35], behavior="MergedWithNext"))
    assert "pre-tokenizer" in refusal(create_checkpoint([rf"{CONTRACTION}|{WORD}|\p{{N}}{{1,4}}|{TAIL}"]))
