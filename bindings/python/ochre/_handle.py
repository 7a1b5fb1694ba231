import weakref
from typing import TypeVar

from . import _native

Self = TypeVar("Self", bound="Handle")


class Handle:
    """Owns an object of the library until it is closed or collected, or the interpreter exits."""

    def __init__(self, address: int) -> None:
        self._held = address
        self._free = weakref.finalize(self, _native.library().ochre_free, address)

    @property
    def _address(self) -> int | None:
        return self._held if self._free.alive else None

    def close(self) -> None:
        self._free()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()
