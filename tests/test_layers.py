"""Each folder of src/ includes only the folders above it."""

import re

import pytest

# Folders on one line stand side by side, and do not include one another.
LAYERS = [
    ["base"],
    ["gguf"],
    ["weights"],
    ["text"],
    ["plan"],
    ["models"],
    ["system"],
    ["backends/device"],
    ["backends/cpu", "backends/gpu", "backends/vulkan"],
    ["engine"],
    ["hub"],
    ["tools"],
    ["server"],
    ["cli"],
    ["capi"],
]
RANKS = {folder: rank for rank, folders in enumerate(LAYERS) for folder in folders}
HIDDEN_FROM_BACK_ENDS = {"models", "text"}


def layer_of(path):
    return next((folder for folder in RANKS if path.startswith(folder + "/")), None)


def may_include(layer, other):
    if layer.startswith("backends/") and other in HIDDEN_FROM_BACK_ENDS:
        return False
    return layer == other or RANKS[other] < RANKS[layer]


def faults(source):
    for path in sorted(source.rglob("*")):
        if path.suffix not in (".h", ".cpp", ".hip"):
            continue
        name = path.relative_to(source).as_posix()
        layer = layer_of(name)
        if layer is None:
            yield f"{name} is in no layer"
            continue
        for included in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.M):
            other = layer_of(included)
            if ".." in included or (other and not may_include(layer, other)):
                yield f"{name} includes {included}"


def test_folders_include_only_folders_above_them(root):
    assert (root / "src/base/error.h").exists()
    assert list(faults(root / "src")) == []


@pytest.mark.parametrize(
    ("name", "included"),
    [
        ("base/a.h", '"gguf/reader.h"'),
        ("base/a.h", "<gguf/reader.h>"),
        ("base/a.h", '"../gguf/reader.h"'),
        ("backends/cpu/a.cpp", '"backends/gpu/backend.h"'),
        ("backends/gpu/kernels/a.h", '"backends/cpu/backend.h"'),
        ("backends/gpu/a.cpp", '"models/model.h"'),
        ("backends/cpu/a.cpp", '"text/chat.h"'),
        ("misc/a.cpp", '"base/file.h"'),
    ],
)
def test_a_breach_is_found(tmp_path, name, included):
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text(f"#include {included}\n")
    assert len(list(faults(tmp_path))) == 1
