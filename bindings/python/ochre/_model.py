import ctypes
import json
import os
from array import array
from collections.abc import Iterable, Mapping, Sequence

from . import _native
from ._errors import Error
from ._handle import Handle
from ._stream import Stream

Word = str | float | os.PathLike[str]


def c_string(word: Word) -> bytes:
    data = os.fsencode(word if isinstance(word, os.PathLike) else str(word))
    if b"\0" in data:
        raise Error(f"{word!r}: holds a zero byte")
    return data


def request(fields: Mapping[str, object]) -> bytes:
    return json.dumps(fields, allow_nan=False).encode()


class Model(Handle):
    """A GGUF file in memory. Threads may share it, and their answers are then decoded together.

    `flags` are those of `ochre serve` that concern a model: `Model(path, "-c", 4096, "--device", "ROCm0")`.
    The `fields` of a method are those of its HTTP route, such as `max_tokens`, `temperature` and `tools`.
    """

    def __init__(self, path: str | os.PathLike[str], *flags: Word) -> None:
        words = (ctypes.c_char_p * len(flags))(*map(c_string, flags))
        address = _native.call("load", c_string(path), words, len(flags))
        super().__init__(address)
        facts = _native.Model.from_address(address)
        self.placement: str = _native.text(facts.placement)
        self.parameters: int = facts.parameters
        self.context: int = facts.context
        self.max_sequence_length: int = facts.max_sequence_length
        self.slots: int = facts.slots
        self.vocabulary: int = facts.vocabulary
        self.embedding_width: int = facts.embedding_width
        self.can_chat = bool(facts.can_chat)
        self.uses_gpu = bool(facts.uses_gpu)

    def tokenize(self, text: str, *, add_special: bool = False, parse_special: bool = True) -> list[int]:
        data = text.encode()
        address = _native.call("tokenize", self._address, data, len(data), add_special + 2 * parse_special)
        with _native.reading(_native.Tokens, address) as tokens:
            return list(tokens.items[: tokens.count])

    def detokenize(self, tokens: Iterable[int]) -> str:
        """A part of a character becomes U+FFFD."""
        packed = array("i", tokens)
        address = _native.call("detokenize", self._address, *packed.buffer_info())
        with _native.reading(_native.Bytes, address) as spelled:
            return _native.text(ctypes.string_at(spelled.items, spelled.count))

    def embed(self, texts: str | Sequence[str], **fields: object) -> list[list[float]]:
        """One row for each text."""
        body = request({**fields, "input": texts})
        with _native.reading(_native.Embeddings, _native.call("embed", self._address, None, body)) as rows:
            return [rows.values[row * rows.width : (row + 1) * rows.width] for row in range(rows.count)]

    def generate(self, prompt: str | Sequence[int], **fields: object) -> Stream:
        """Continues a text or some tokens, with no template."""
        return Stream(_native.call("generate", self._address, None, request({**fields, "prompt": prompt})))

    def chat(self, messages: str | Sequence[Mapping[str, object]], **fields: object) -> Stream:
        """Answers one question, or a list of OpenAI's messages."""
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        return Stream(_native.call("chat", self._address, None, request({**fields, "messages": messages})))
