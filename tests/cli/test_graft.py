"""`ochre graft-mtp`, on tiny models that are read and altered without the program's help."""

import struct
import subprocess

import pytest
from raw_gguf import ARRAY, BOOL, REAL, TEXT, U32, Model

F32, Q8_0 = 0, 8
DENSE, EXPERTS, NEXT = "bonsai-27b", "qwen3.5-35b-a3b", "qwen3-next-80b-a3b"


@pytest.fixture
def synth(output, tmp_path):
    def write(name, *flags, shape=DENSE, kind="Q1_0"):
        output("synth", shape, kind, tmp_path / name, "--tiny", *flags)
        return tmp_path / name

    return write


@pytest.fixture
def target(synth):
    return synth("target.gguf")


@pytest.fixture
def donor(synth):
    return synth("donor.gguf", "--mtp", "-s", 2, kind="BF16")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.gguf"


def test_the_result_is_the_target_and_the_donors_last_layer(output, synth, target, out):
    donor = synth("deeper.gguf", "--mtp", "--layers", 4, kind="BF16")
    before = target.read_bytes(), donor.read_bytes()
    output("graft-mtp", target, donor, out)
    ours, head = Model.read(target), Model.read(donor).layer(4)
    assert len(head) == 15
    keys = {**ours.keys, "qwen35.block_count": (U32, 3), "qwen35.nextn_predict_layers": (U32, 1)}
    assert Model.read(out) == Model(keys, {**ours.tensors, **{f"blk.2.{name}": head[name] for name in head}})
    assert (target.read_bytes(), donor.read_bytes()) == before


def test_only_the_heads_matrices_are_quantised(output, synth, out):
    target, donor = synth("target.gguf", shape=EXPERTS), synth("donor.gguf", "--mtp", shape=EXPERTS, kind="F32")
    output("graft-mtp", target, donor, out, "--type", "q8_0")
    result, head = Model.read(out), Model.read(donor).layer(2)
    assert result.layer(1) == Model.read(target).layer(1)
    kept = {name for name, tensor in result.layer(2).items() if tensor == head[name]}
    assert kept == {name for name in head if "norm" in name or "ffn_gate_inp" in name}
    _, kind, blocks = result.layer(2)["ffn_down_exps.weight"]
    assert kind == Q8_0
    originals = struct.iter_unpack("<32f", head["ffn_down_exps.weight"][2])
    for (scale, *codes), weights in zip(struct.iter_unpack("<e32b", blocks), originals, strict=True):
        assert all(abs(scale * code - weight) < 0.6 * scale for code, weight in zip(codes, weights, strict=True))


@pytest.mark.parametrize("fused_side", ["target", "donor"])
def test_either_file_may_have_a_fused_qkv_matrix(output, target, donor, out, fused_side):
    def generate():
        output("graft-mtp", target, donor, out)
        return output("run", "-m", out, "-p", "one", "-no-cnv", "-n", 8, "--temp", 0, "--spec-type", "draft-mtp")

    expected = generate()
    path, prefix = (target, "blk.1.") if fused_side == "target" else (donor, "blk.2.")
    model = Model.read(path)
    shapes, types, contents = zip(*(model.tensors.pop(f"{prefix}attn_{name}.weight") for name in "qkv"), strict=True)
    shape = [shapes[0][0], sum(row_count for _, row_count in shapes)]
    model.tensors[f"{prefix}attn_qkv.weight"] = shape, types[0], b"".join(contents)
    model.write(path)
    out.unlink()
    assert generate() == expected


def test_per_layer_arrays_grow_and_others_do_not(output, synth, donor, out):
    target = synth("target.gguf", "--layers", 4)
    model = Model.read(target)
    model.keys["qwen35.attention.head_count_kv"] = ARRAY, (U32, [0, 2, 0, 2])
    model.keys["qwen35.attention.recurrent_layers"] = ARRAY, (BOOL, [True, False, True, False])
    output("graft-mtp", model.write(target), donor, out)
    keys = Model.read(out).keys
    assert keys["qwen35.attention.head_count_kv"] == (ARRAY, (U32, [0, 2, 0, 2, 2]))
    assert keys["qwen35.attention.recurrent_layers"] == (ARRAY, (BOOL, [True, False, True, False, False]))
    assert keys["qwen35.rope.dimension_sections"] == model.keys["qwen35.rope.dimension_sections"]


def test_split_inputs_give_the_same_file(output, target, donor, out, tmp_path):
    output("graft-mtp", target, donor, out)
    targets, donors = Model.read(target).split(tmp_path / "t"), Model.read(donor).split(tmp_path / "d")
    output("graft-mtp", targets[0], donors[2], tmp_path / "joined.gguf")
    assert (tmp_path / "joined.gguf").read_bytes() == out.read_bytes()


def test_an_input_is_never_the_output(error, target, donor, tmp_path):
    parts = Model.read(target).split(tmp_path / "t")
    (tmp_path / "soft").symlink_to(donor)
    (tmp_path / "hard").hardlink_to(donor)
    for path in [*parts, donor, tmp_path / "soft", tmp_path / "hard"]:
        before = path.read_bytes()
        assert "is the input" in error("graft-mtp", parts[1], donor, path)
        assert path.read_bytes() == before


def test_the_wrong_kinds_of_model_are_refused(error, synth, target, donor, out):
    assert "already has an MTP layer" in error("graft-mtp", donor, donor, out)
    assert "has no MTP layer" in error("graft-mtp", target, target, out)
    assert "takes no MTP layer" in error("graft-mtp", synth("plain.gguf", shape="bonsai-8b"), donor, out)
    assert "is qwen35moe, not qwen35" in error("graft-mtp", target, synth("moe.gguf", "--mtp", shape=EXPERTS), out)
    assert "Q8_0" in error("graft-mtp", target, donor, out, "--type", "IQ2_S")
    assert "a path is missing" in error("graft-mtp", target, donor)
    assert not out.exists()


def test_a_matrix_that_changes_type_takes_its_scale_along(output, synth, out):
    target, donor = synth("target.gguf"), synth("donor.gguf", "--mtp", kind="NVFP4")
    model = Model.read(donor)
    stem = next(name for name in model.tensors if "eh_proj" in name).removesuffix("weight")
    output("graft-mtp", target, donor, out, "--type", "f32")
    plain = Model.read(out).tensors[stem + "weight"][2]
    model.tensors[stem + "scale"] = [1], F32, struct.pack("<f", -0.5)
    output("graft-mtp", target, model.write(donor), out)
    assert Model.read(out).tensors[stem + "scale"] == model.tensors[stem + "scale"]
    output("graft-mtp", target, donor, out, "--type", "f32")
    found = Model.read(out).tensors
    assert stem + "scale" not in found
    assert list(memoryview(found[stem + "weight"][2]).cast("f")) == [-0.5 * x for x in memoryview(plain).cast("f")]


def test_one_type_number_cannot_have_two_meanings(error, output, synth, out):
    target, donor = synth("target.gguf", kind="Q2_0_g128"), synth("donor.gguf", "--mtp", kind="Q2_0")
    assert "add --type" in error("graft-mtp", target, donor, out)
    output("graft-mtp", target, donor, out, "--type", "q8_0")
    assert "Q2_0_g128" in output("inspect", out)


def tokens(model):
    return model.keys["tokenizer.ggml.tokens"][1][1]


VECTOR = [32], F32, bytes(128)
MISFITS = {
    "'rope.freq_base' is 500, not 10000": lambda model: model.keys.update({"qwen35.rope.freq_base": (REAL, 500)}),
    "has 2 MTP layers": lambda model: model.keys.update({"qwen35.nextn_predict_layers": (U32, 2)}),
    "302 tokens, not 301": lambda model: tokens(model).append("more"),
    "token 0 is": lambda model: tokens(model).reverse(),
    "lacks 'nextn.hnorm.weight'": lambda model: model.tensors.pop("blk.2.nextn.hnorm.weight"),
    "is [32], not [64]": lambda model: model.tensors.update({"blk.2.attn_q_norm.weight": VECTOR}),
    "have no 'attn_q.bias'": lambda model: model.tensors.update({"blk.2.attn_q.bias": VECTOR}),
    "key 'rotated'": lambda model: model.keys.update({"rotated": (ARRAY, (TEXT, ["blk.2.attn_q.weight"]))}),
}


@pytest.mark.parametrize("message", MISFITS)
def test_a_head_that_does_not_fit_is_refused(error, target, donor, out, tmp_path, message):
    model = Model.read(donor)
    MISFITS[message](model)
    assert message in error("graft-mtp", target, model.write(donor), out)
    assert set(tmp_path.iterdir()) == {target, donor}


def test_a_control_token_may_have_another_name(output, target, donor, out):
    model = Model.read(donor)
    tokens(model)[-1] = "<|end|>"
    output("graft-mtp", target, model.write(donor), out)
    assert tokens(Model.read(out)) == tokens(Model.read(target))


@pytest.mark.full
@pytest.mark.parametrize("shape", [DENSE, EXPERTS, NEXT])
def test_llama_cpp_reads_the_result_as_it_does_the_target(output, llama_perplexity, synth, text_file, out, shape):
    target, donor = synth("target.gguf", shape=shape), synth("donor.gguf", "--mtp", "-s", 2, shape=shape, kind="F16")
    output("graft-mtp", target, donor, out, "--type", "q4_0")

    def perplexity(path):
        log = llama_perplexity("-m", path, "-f", text_file, "-c", 64, "-b", 64, "--chunks", 1, "-t", 1)
        return float(log.split("PPL = ")[1].split()[0])

    try:
        assert perplexity(out) == perplexity(target)
    except subprocess.CalledProcessError as failure:
        if shape != NEXT or "missing tensor 'blk.2.ssm_conv1d.weight'" not in failure.stderr:
            raise
        pytest.skip("this llama.cpp is too old for Qwen3-Next's MTP layer, and takes it for a delta net")
