from enum import IntEnum


class ErrorKind(IntEnum):
    INVALID = 1  # an argument, flag, file or request is refused, or the model does not fit
    TOO_LONG = 2  # the prompt exceeds the context
    BUSY = 3  # the slots and the queue are full
    CANCELLED = 4
    MEMORY = 5
    FAILED = 6  # the device or the engine is at fault


class Error(Exception):
    """The message names the cause and, if there is one, the cure."""

    def __init__(self, message: str, kind: ErrorKind = ErrorKind.INVALID) -> None:
        super().__init__(message)
        self.kind = kind
