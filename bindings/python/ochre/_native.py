"""include/ochre.h, as ctypes sees it."""

import ctypes
import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, c_char, c_char_p, c_double, c_float, c_int, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import TypeVar

from ._errors import Error, ErrorKind

BUNDLE = Path(__file__).parent / "native"
PROGRAM = BUNDLE / "bin/ochre"


class Failure(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("kind", c_int32), ("message", c_char_p)]


class Device(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("next", c_void_p),
        ("name", c_char_p),
        ("description", c_char_p),
        ("target", c_char_p),
        ("problem", c_char_p),
        ("memory_bytes", c_uint64),
        ("free_bytes", c_uint64),
    ]


class Model(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("placement", c_char_p),
        ("parameters", c_uint64),
        ("context", c_int32),
        ("slots", c_int32),
        ("vocabulary", c_int32),
        ("embedding_width", c_int32),
        ("can_chat", c_int32),
        ("uses_gpu", c_int32),
        ("max_sequence_length", c_int32),
    ]


class Tokens(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("items", POINTER(c_int32)), ("count", c_size_t)]


class Bytes(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("items", POINTER(c_char)), ("count", c_size_t)]


class Embeddings(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("values", POINTER(c_float)), ("count", c_size_t), ("width", c_size_t)]


class Event(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("kind", c_int32),
        ("choice", c_int32),
        ("text", POINTER(c_char)),
        ("text_bytes", c_size_t),
        ("tool_name", c_char_p),
        ("call_id", c_char_p),
        ("finish_reason", c_char_p),
        ("prompt_tokens", c_int32),
        ("cached_tokens", c_int32),
        ("generated_tokens", c_int32),
        ("prompt_seconds", c_double),
        ("decode_seconds", c_double),
    ]


# The functions that can fail, with their arguments but the last.
FALLIBLE: dict[str, list[type]] = {
    "list_devices": [],
    "load": [c_char_p, POINTER(c_char_p), c_size_t],
    "tokenize": [c_void_p, c_char_p, c_size_t, c_uint32],
    "detokenize": [c_void_p, c_void_p, c_size_t],
    "embed": [c_void_p, c_char_p, c_char_p],
    "generate": [c_void_p, c_char_p, c_char_p],
    "chat": [c_void_p, c_char_p, c_char_p],
    "next": [c_void_p, c_int32],
}


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(os.environ.get("OCHRE_LIBRARY") or str(BUNDLE / "lib/libochre.so.1"))

    def declare(name: str, result: type | None, *arguments: type) -> None:
        function = getattr(loaded, f"ochre_{name}")
        function.restype, function.argtypes = result, arguments

    for name, arguments in FALLIBLE.items():
        declare(name, c_void_p, *arguments, POINTER(c_void_p))
    declare("version", c_char_p)
    declare("free", None, c_void_p)
    declare("cancel", None, c_void_p)
    declare("set_logging", None, c_int)
    return loaded


Struct = TypeVar("Struct", bound=ctypes.Structure)


@contextmanager
def reading(kind: type[Struct], address: int) -> Iterator[Struct]:
    """Frees the object afterwards."""
    try:
        yield kind.from_address(address)
    finally:
        library().ochre_free(address)


def call(name: str, *arguments: object) -> int:
    """Returns the result's address. The interpreter's lock is released meanwhile."""
    result = c_void_p()
    if address := getattr(library(), f"ochre_{name}")(*arguments, ctypes.byref(result)):
        with reading(Failure, address) as failure:
            raise Error(text(failure.message), ErrorKind(min(failure.kind, ErrorKind.FAILED)))
    return result.value or 0


def text(data: bytes) -> str:
    return data.decode(errors="replace")
