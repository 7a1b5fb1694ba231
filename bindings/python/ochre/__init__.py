"""Runs GGUF language models in this process.

with ochre.Model(ochre.pull("HuggingFaceTB/SmolLM2-135M-Instruct")) as model:
    print(model.chat("Name a pigment.").text())
"""

from ._errors import Error, ErrorKind
from ._machine import Device, devices, pull, set_logging, version
from ._model import Model
from ._stream import End, Event, Reasoning, Stream, Text, ToolCall

__all__ = [
    "Device",
    "End",
    "Error",
    "ErrorKind",
    "Event",
    "Model",
    "Reasoning",
    "Stream",
    "Text",
    "ToolCall",
    "devices",
    "pull",
    "set_logging",
    "version",
]
