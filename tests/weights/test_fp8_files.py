"""Files with upstream's F8_E4M3 matrices and their scale tensors, in `ochre inspect`, `run` and `quantize`."""

import re

import numpy as np
import pytest
from raw_gguf import TYPES, U32, Model

F32, F8_E4M3 = TYPES["F32"][0], TYPES["F8_E4M3"][0]
EXPERTS = "blk.0.ffn_up_exps"


def decode_e4m3(codes):
    exponent, mantissa = codes >> 3 & 15, codes & 7
    magnitude = np.ldexp(np.where(exponent > 0, 8 + mantissa, mantissa).astype("f4"), np.maximum(exponent, 1) - 10)
    return np.where(codes < 128, magnitude, -magnitude)


@pytest.fixture(scope="module", params=["tensor", "row"])
def models(request, output, tmp_path_factory):
    """Paths of an FP8 model with one scale per `request.param` of each matrix or expert, and of its F32 equivalent."""
    directory = tmp_path_factory.mktemp("fp8")
    output("synth", "qwen3-30b-a3b", "F32", directory / "f32.gguf", "--tiny", "--layers", 1)
    fp8, f32 = Model.read(directory / "f32.gguf"), Model.read(directory / "f32.gguf")
    fp8.keys["general.file_type"] = U32, 42
    random = np.random.default_rng(1)
    for name, (shape, _, _) in f32.tensors.items():
        if len(shape) == 1 or name == "token_embd.weight" or "ffn_gate_inp" in name:
            continue
        codes = random.integers(96, 127, shape[::-1]) + 128 * random.integers(0, 2, shape[::-1])
        scale_shape = shape[1:] if request.param == "row" else shape[2:] or [1]
        scales = random.uniform(1e-4, 6e-4, scale_shape[::-1]).astype("f4")
        weights = decode_e4m3(codes).reshape(scales.size, -1) * scales.reshape(-1, 1)
        f32.tensors[name] = shape, F32, weights.tobytes()
        fp8.tensors[name] = shape, F8_E4M3, codes.astype("u1").tobytes()
        fp8.tensors[name.replace(".weight", ".scale")] = scale_shape, F32, scales.tobytes()
        fp8.tensors[name.replace(".weight", ".input_scale")] = [1], F32, np.float32(0.3).tobytes()
    return fp8.write(directory / "fp8.gguf"), f32.write(directory / "f32.gguf")


@pytest.fixture
def quantize(output, tmp_path):
    def run(path, *arguments):
        output("quantize", path, tmp_path / "output.gguf", *arguments)
        return Model.read(tmp_path / "output.gguf")

    return run


def test_generates_the_text_of_the_f32_equivalent(output, models):
    fp8_text, f32_text = (output("run", "-m", path, "-p", "Hi", "-n", 12, "--temp", 0) for path in models)
    assert fp8_text == f32_text
    assert re.search(r"^model: .* F8_E4M3$", output("inspect", models[0]), re.M)


def test_copy_keeps_every_tensor_and_key(quantize, models):
    assert quantize(models[0], "COPY") == Model.read(models[0])


@pytest.mark.parametrize("target", ["F32", "Q8_0", "Q4_K_M", "F8E4M3"])
def test_requantizing_folds_the_scales_into_the_weights(quantize, models, target):
    assert quantize(models[0], target) == quantize(models[1], target)


def test_an_unchanged_matrix_keeps_its_scales(quantize, models):
    source, result = Model.read(models[0]), quantize(models[0], "Q8_0", "--leave-output-tensor")
    for name in ("output.weight", "output.scale", "output.input_scale"):
        assert result.tensors[name] == source.tensors[name]
    assert f"{EXPERTS}.scale" in source.tensors
    assert f"{EXPERTS}.scale" not in result.tensors


def test_rejects_outputs_that_could_not_be_read(error, models, tmp_path):
    arguments = "quantize", models[0], tmp_path / "output.gguf"
    assert "have one type id" in error(*arguments, "F8E4M3", "--leave-output-tensor")
    for target in ("F8_E4M3", 42):
        assert "cannot write" in error(*arguments, target)
    assert not (tmp_path / "output.gguf").exists()


def test_fused_projections_take_the_types_of_llama_quantize(quantize, tmp_path):
    """The last layer's values are Q6_K in Q4_K_M. KV cache scales are copied."""
    tensors = {f"blk.0.{name}.weight": ([256, 4], F32, bytes(4096)) for name in ("attn_qkv_gate", "ssm_beta_alpha")} | {
        "blk.0.attn_k.k_scale": ([1], F32, np.float32(0.5).tobytes())
    }
    result = quantize(Model({}, tensors).write(tmp_path / "input.gguf"), "Q4_K_M")
    assert result.tensors["blk.0.attn_qkv_gate.weight"][1] == TYPES["Q6_K"][0]
    assert result.tensors["blk.0.ssm_beta_alpha.weight"][1] == TYPES["Q4_K"][0]
    assert result.tensors["blk.0.attn_k.k_scale"] == tensors["blk.0.attn_k.k_scale"]
