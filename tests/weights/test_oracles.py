"""Every decoder and encoder beside outside ones. `ochre quantize` to F32 is the way into the decoders."""

import ctypes
import os
import re
from pathlib import Path

import numpy as np
import pytest
from raw_gguf import TYPES, Model

pytestmark = pytest.mark.full

BLOCK_TYPES = [name for name, (_, count, _) in TYPES.items() if count > 1 or name == "F8_E4M3"]
WRITTEN = [name for name in BLOCK_TYPES if re.fullmatch(r"T?Q\d_[01K]|IQ4_..|MXFP4", name)]
SYMBOLS = {
    "Q2_0_g128": "dequantize_row_q2_0",
    "Q4_0_ROCMFP4": "rocmfp4_dequantize_row_q4_0",
    "Q4_0_ROCMFP4_FAST": "rocmfp4_dequantize_row_q4_0_fast",
    **{f"Q{bits}_0_ROCMFPX": f"rocmfpx_dequantize_row_fp{bits}" for bits in (2, 3, 5, 6, 7, 8)},
    "Q4_0_ROCMI4": "rocmfpx_dequantize_row_i4",
}


def address(array):
    return None if array is None else ctypes.c_void_p(array.ctypes.data)


@pytest.fixture(scope="module")
def libraries():
    """Builds of libggml-base, upstream's or a fork's."""
    paths = [Path(path) for path in os.environ.get("GGML_LIBRARIES", "").split(os.pathsep) if path]
    if folder := os.environ.get("LLAMA_CPP_BIN"):
        paths += [path for place in (".", "../lib") if (path := Path(folder, place, "libggml-base.so")).exists()]
    return [ctypes.CDLL(str(path)) for path in paths]


def library_of(name, libraries):
    number, _, size = TYPES[name]
    symbol = SYMBOLS.get(name, "dequantize_row_" + name.lower().replace("_k", "_K"))
    for library in libraries:
        if hasattr(library, symbol) and library.ggml_type_size(number) == size:
            return library, getattr(library, symbol)
    pytest.skip(f"no libggml-base in GGML_LIBRARIES or beside LLAMA_CPP_BIN has {name}")


def decode_with(function, name, blocks):
    weights = np.empty((len(blocks), TYPES[name][1]), "f4")
    function(address(blocks), address(weights), ctypes.c_int64(weights.size))
    return weights


@pytest.fixture
def recode(output, tmp_path):
    def run(source, shape, data, target, *flags):
        path = Model({}, {"m.weight": (shape, TYPES[source][0], data.tobytes())}).write(tmp_path / "in.gguf")
        output("quantize", "--allow-requantize", "--pure", *flags, path, tmp_path / "out.gguf", target)
        content = Model.read(tmp_path / "out.gguf").tensors["m.weight"][2]
        return np.frombuffer(content, "u1").reshape(-1, TYPES[target][2])

    return run


def check_decoder(name, decode, recode):
    _, count, size = TYPES[name]
    blocks = np.random.default_rng(1).integers(0, 256, (8192, size), "u1")
    # The differences that docs/formats.md states.
    if name.startswith("MX"):
        blocks = blocks[(blocks[:, 0] != 0) & (blocks[:, 0] != 255)]
    if name == "NVFP4":
        blocks = blocks[(blocks[:, :4] != 255).all(axis=1)]
    if name == "2OF4_FP8":  # a NaN that a later value overwrites
        blocks = blocks[(blocks[:, 2:18] & 127 != 127).all(axis=1)]
    if name == "F8_E4M3":  # a NaN invalidates its neighbours
        blocks = blocks[blocks[:, 0] & 127 != 127]
    with np.errstate(all="ignore"):
        expected = decode(blocks).reshape(-1, count)
        sound = (np.abs(expected) < 1e38).all(axis=1)
    assert sound.sum() > 2000
    found = recode(name, [count, sound.sum()], blocks[sound], "F32").view("f4").reshape(-1, count)
    np.testing.assert_array_equal(found, expected[sound])


@pytest.mark.parametrize("name", BLOCK_TYPES)
def test_decoders_equal_ggmls(name, libraries, recode):
    _, function = library_of(name, libraries)
    check_decoder(name, lambda blocks: decode_with(function, name, blocks), recode)


@pytest.mark.parametrize("name", [name for name in BLOCK_TYPES if TYPES[name][0] <= 40 and "OLLAMA" not in name])
def test_decoders_equal_the_gguf_packages(name, recode, monkeypatch):
    if source := os.environ.get("LLAMA_CPP_SOURCE"):
        monkeypatch.syspath_prepend(Path(source, "gguf-py"))
    gguf = pytest.importorskip("gguf", reason="needs the gguf package, or LLAMA_CPP_SOURCE and PyYAML")
    if not hasattr(gguf, "quants") or not hasattr(gguf.quants, name):
        pytest.skip(f"this gguf package has no {name}")
    check_decoder(name, lambda blocks: gguf.quants.dequantize(blocks, gguf.GGMLQuantizationType[name]), recode)


@pytest.mark.parametrize("guided", [False, True])
@pytest.mark.parametrize("name", WRITTEN)
def test_encoders_lose_no_more_than_ggmls(name, guided, libraries, recode, tmp_path):
    library, function = library_of(name, libraries)
    random = np.random.default_rng(2)
    weights = (random.standard_t(8, (128, 1024)) * 0.02).astype("f4")
    importance = random.lognormal(size=1024).astype("f4") if guided else None
    flags = []
    if guided:
        flags = ["--imatrix", Model({}, {"m.weight.in_sum2": ([1024], 0, importance.tobytes())}).write(tmp_path / "i")]
    ours = recode("F32", [1024, 128], weights, name, *flags)
    theirs = np.empty_like(ours)
    sizes = map(ctypes.c_int64, (0, 128, 1024))
    library.ggml_quantize_chunk(TYPES[name][0], address(weights), address(theirs), *sizes, address(importance))

    def error(blocks):
        misses = decode_with(function, name, blocks).reshape(weights.shape) - weights
        return np.average(np.square(misses).mean(axis=0), weights=importance)

    assert error(ours) <= 1.02 * error(theirs)
    if name in ("Q8_0", "Q4_0", "Q5_0", "Q4_1", "Q5_1") and not guided:
        assert ours.tobytes() == theirs.tobytes()
