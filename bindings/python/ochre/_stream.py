import ctypes
from dataclasses import dataclass

from . import _native
from ._handle import Handle

TEXT, REASONING, TOOL_CALL, END = 1, 2, 3, 4
WAIT_MS = 100  # Python sees Ctrl-C only between calls


@dataclass(frozen=True)
class Text:
    text: str
    choice: int = 0


@dataclass(frozen=True)
class Reasoning:
    text: str
    choice: int = 0


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str  # JSON, unless the answer was cut short within it
    id: str
    choice: int = 0


@dataclass(frozen=True)
class End:
    finish_reason: str  # "stop", "length" or "tool_calls"
    prompt_tokens: int
    cached_tokens: int
    generated_tokens: int
    prompt_seconds: float
    decode_seconds: float
    choice: int = 0


Event = Text | Reasoning | ToolCall | End


def convert(event: _native.Event) -> Event | None:
    text = _native.text(ctypes.string_at(event.text, event.text_bytes))
    if event.kind == TEXT:
        return Text(text, event.choice)
    if event.kind == REASONING:
        return Reasoning(text, event.choice)
    if event.kind == TOOL_CALL:
        return ToolCall(_native.text(event.tool_name), text, _native.text(event.call_id), event.choice)
    if event.kind == END:
        counts = event.prompt_tokens, event.cached_tokens, event.generated_tokens
        return End(_native.text(event.finish_reason), *counts, event.prompt_seconds, event.decode_seconds, event.choice)
    return None


class Stream(Handle):
    """An answer in progress, as an iterator of events. Closing or dropping it cancels it."""

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Event:
        while address := _native.call("next", self._address, WAIT_MS):
            with _native.reading(_native.Event, address) as native:
                if event := convert(native):
                    return event
        raise StopIteration

    def text(self) -> str:
        """Waits for the end, and returns the rest of the first choice's text."""
        return "".join(event.text for event in self if isinstance(event, Text) and event.choice == 0)

    def cancel(self) -> None:
        """From any thread. Whoever reads the stream gets an Error of the kind CANCELLED."""
        _native.library().ochre_cancel(self._address)
