"""`ochre quantize`, on tiny models with random weights."""

import re
import resource
import signal
import struct
import subprocess
import time

import numpy as np
import pytest
from raw_gguf import BOOL, REAL, TEXT, TYPES, U32, Model

UPSTREAM = "Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q2_K_S Q3_K_S Q3_K_M Q3_K_L Q4_K_S Q4_K_M Q5_K_S Q5_K_M Q6_K IQ4_NL IQ4_XS"
UPSTREAM = [*UPSTREAM.split(), "MXFP4_MOE", "Q1_0", "Q2_0", "TQ1_0", "TQ2_0", "F16", "BF16"]
NAMES = {number: name for name, (number, *_) in reversed(TYPES.items())}
DOWN = "blk.1.ffn_down.weight"


@pytest.fixture(scope="module")
def synth(output, tmp_path_factory):
    def write(kind="F16", shape="qwen3-4b", layers=2):
        path = tmp_path_factory.mktemp("source") / "source.gguf"
        output("synth", shape, kind, path, "--tiny", "--layers", layers)
        return path

    return write


@pytest.fixture(scope="module")
def source(synth):
    return synth()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.gguf"


@pytest.fixture
def quantize(output, out):
    def run(path, *words):
        output("quantize", path, out, *words)
        return Model.read(out)

    return run


@pytest.fixture
def weights(output, tmp_path):
    def decode(path):
        output("quantize", "--allow-requantize", path, tmp_path / "floats.gguf", "F32")
        tensors = Model.read(tmp_path / "floats.gguf").tensors
        return {name: np.frombuffer(data, "f4").reshape(shape[::-1]) for name, (shape, _, data) in tensors.items()}

    return decode


def types(model):
    return {name.removesuffix(".weight"): NAMES[kind] for name, (_, kind, _) in model.tensors.items()}


def types_of_peer(program):
    return subprocess.run([program, "--help"], capture_output=True, text=True).stdout.split()


def importance_of(path):
    """Every sixteenth column matters most, and each expert has other columns."""
    entries = {}
    for name, (shape, _, _) in Model.read(path).tensors.items():
        if name.startswith("blk.") and len(shape) > 1:
            experts = np.arange(shape[2] if len(shape) > 2 else 1)[:, None]
            entries[name] = np.where((np.arange(shape[0]) + experts) % 16 == 0, 100, 1).astype("f4")
    return entries


def write_importance(entries, path):
    keys = {"imatrix.datasets": (9, (TEXT, ["sample"])), "imatrix.chunk_count": (U32, 3)}
    tensors = {}
    for name, sums in entries.items():
        tensors[name + ".in_sum2"] = sums.shape[::-1], 0, sums.tobytes()
        tensors[name + ".counts"] = [1, len(sums)], 0, np.ones(len(sums), "f4").tobytes()
    return Model(keys | {"imatrix.chunk_size": (U32, 1)}, tensors).write(path)


def test_a_mix_keeps_the_metadata_and_runs(output, quantize, source, out):
    before, after = Model.read(source), quantize(source, "q4_k_m")
    assert after.keys == before.keys | {"general.file_type": (U32, 15), "general.quantization_version": (U32, 2)}
    assert {name for name, kind in types(after).items() if kind == "Q6_K"} == {
        "output",
        "blk.1.attn_v",
        "blk.1.ffn_down",
    }
    for name, tensor in before.tensors.items():
        assert after.tensors[name] == tensor if len(tensor[0]) == 1 else after.tensors[name][1] in (12, 14)
    assert re.search(r"^model: .* Q4_K_M$", output("inspect", out), re.M)
    assert output("run", "-m", out, "-p", "Hi", "-n", 4)


def test_the_arguments_are_llama_quantizes(output, quantize, source, tmp_path):
    expected = quantize(source, "Q4_K_M", "-t", 1)
    assert quantize(source, "q4_k", 3) == quantize(source, 15) == expected
    copy = Model.read(source).write(tmp_path / "copy.gguf")
    output("quantize", copy, "q4_k", 2)
    assert Model.read(tmp_path / "ggml-model-Q4_K_M.gguf") == expected
    assert quantize(source, "COPY") == Model.read(source)


def test_single_matrices_take_the_types_asked_for(quantize, source, tmp_path):
    assert set(types(quantize(source, "Q4_K_M", "--pure")).values()) == {"F32", "Q4_K"}
    assert types(quantize(source, "Q4_0", "--leave-output-tensor"))["output"] == "F16"
    (tmp_path / "rules").write_bytes(b"\xef\xbb\xbfattn_k=Q5_1\r\nATTN_(k|v)=iq4_nl ffn_up=f16\r\n")
    flags = ["--tensor-type", r"blk\.0\.attn_k=q3_k", "--tensor-type-file", tmp_path / "rules"]
    found = types(quantize(source, "Q4_0", "--output-tensor-type", "q8_0", "--token-embedding-type", "q2_k", *flags))
    names = ["output", "token_embd", "blk.0.attn_k", "blk.1.attn_k", "blk.1.attn_v", "blk.0.ffn_up", "blk.0.attn_q"]
    assert [found[name] for name in names] == ["Q8_0", "Q2_K", "Q3_K", "Q5_1", "IQ4_NL", "F16", "Q4_0"]


@pytest.mark.parametrize(
    ("kind", "fallback"), [("Q4_K", "Q5_0"), ("Q5_K", "Q5_1"), ("Q6_K", "Q8_0"), ("Q2_K", "Q4_0"), ("IQ4_XS", "IQ4_NL")]
)
def test_awkward_rows_fall_back(ochre, tmp_path, out, kind, fallback):
    tensors = {f"{length}.weight": ([length, 2], 0, bytes(8 * length)) for length in (40, 96)}
    result = ochre("quantize", Model({}, tensors).write(tmp_path / "in.gguf"), out, kind)
    assert "2 matrices take another type" in result.stderr
    assert types(Model.read(out)) == {"40": "F16", "96": fallback}


@pytest.mark.parametrize("kind", ["Q2_0_g128", "PQ2_0", "PTQ1_0"])
def test_groups_of_128_become_groups_of_64_without_loss(quantize, synth, weights, out, kind):
    source = synth(kind)
    found = quantize(source, "Q2_0")
    assert set(types(found).values()) == {"F32", "Q2_0"}
    assert len(found.tensors[DOWN][2]) == 512 * 256 // 64 * 18
    before, after = weights(source), weights(out)
    assert all(before[name].tobytes() == after[name].tobytes() for name in before)


def test_a_quantised_source_needs_consent_and_its_scales_are_folded_in(error, synth, weights, out):
    source = synth("NVFP4", "qwen3-30b-a3b")
    assert "is already NVFP4" in error("quantize", source, out, "Q8_0")
    stem, model, plain = "blk.0.ffn_up_exps.", Model.read(source), weights(source)
    factors = 2 ** np.arange(8, dtype="f4")
    model.tensors |= {stem + "scale": ([8], 0, factors.tobytes()), stem + "input_scale": ([1], 0, bytes(4))}
    found = weights(model.write(source))
    assert found.keys() == plain.keys()
    assert np.array_equal(found[stem + "weight"], plain[stem + "weight"] * factors[:, None, None])


def test_importance_in_either_form_lowers_each_experts_error(quantize, synth, weights, out, tmp_path):
    source, name = synth(shape="qwen3-30b-a3b"), "blk.1.ffn_up_exps.weight"
    entries, given = importance_of(source), weights(source)[name]
    entries[name][3] = 0  # an expert that the sample never reached

    def errors(*flags):
        model = quantize(source, "Q4_K_S", *flags)
        return model, (np.square(weights(out)[name] - given).mean(axis=1) * entries[name]).sum(axis=1)

    plain, plain_errors = errors()
    guided, guided_errors = errors("--imatrix", write_importance(entries, tmp_path / "new"))
    assert (guided_errors <= 0.6 * plain_errors).all()
    assert guided.keys["quantize.imatrix.dataset"] == (TEXT, "sample")
    old = struct.pack("<i", len(entries))
    for key, sums in entries.items():
        old += struct.pack(f"<i{len(key)}sii", len(key), key.encode(), 3, sums.size) + sums.tobytes()
    for ending in (b"", struct.pack("<ii6s", 3, 6, b"sample")):
        (tmp_path / "old").write_bytes(old + ending)
        assert quantize(source, "Q4_K_S", "--imatrix", tmp_path / "old").tensors == guided.tensors
    for flag, same, other in [("--include-weights", guided, plain), ("--exclude-weights", plain, guided)]:
        found = quantize(source, "Q4_K_S", "--imatrix", tmp_path / "new", flag, "up_exps").tensors
        assert found == {key: (same if "up_exps" in key else other).tensors[key] for key in found}


@pytest.mark.parametrize(
    ("kind", "columns", "least", "most"),
    [("Q4_K", 256, 0, 0.25), ("Q3_K", 288, 0, 0.7), ("Q4_0", 288, 0.85, 1.15)],
    ids=["a search", "Q4_0 as a fallback is searched too", "Q4_0 by name is only rounded"],
)
def test_without_importance_columns_of_small_weights_count_for_more(
    quantize, weights, out, tmp_path, kind, columns, least, most
):
    given = np.random.default_rng(1).normal(size=(2, 128, columns)).astype("f4")
    given[0, :, 0::32] /= 4
    given[1, :, 1::32] /= 4
    quantize(Model({}, {"m.weight": ([columns, 128, 2], 0, given.tobytes())}).write(tmp_path / "in.gguf"), kind)
    errors = np.square(weights(out)["m.weight"] - given).reshape(2, -1, 32).mean(axis=1)
    assert least < errors[0, 0] / errors[0, 1] < most
    assert least < errors[1, 1] / errors[1, 0] < most


def test_a_wrong_importance_matrix_is_refused(error, source, out, tmp_path):
    def refusal(path):
        message = error("quantize", "--imatrix", path, source, out, "Q4_0")
        assert not list(tmp_path.glob("out*"))
        return message

    path, ones = tmp_path / "matrix", np.ones((1, 512), "f4")
    assert f"has 256 values for '{DOWN}', which needs 512" in refusal(write_importance({DOWN: ones[:, :256]}, path))
    assert "negative or not finite" in refusal(write_importance({DOWN: ones * np.nan}, path))
    assert "has no entry" in refusal(write_importance({"other.weight": ones}, path))
    assert "is not an importance matrix" in refusal(source)
    for content in (b"", b"some text", struct.pack("<ii1sii", 1, 1, b"a", 1, 2**31 - 1)):
        path.write_bytes(content)
        assert "is not an importance matrix" in refusal(path)


def test_stochastic_rounding_is_off_by_default_and_follows_its_seed(quantize, source):
    def rounded(*flags):
        return quantize(source, "F8E4M3", *flags).tensors[DOWN]

    stochastic = ["--route", "fp8-sr"]
    assert rounded() == rounded("--seed", 1) != rounded(*stochastic)
    assert rounded(*stochastic, "-t", 1) == rounded(*stochastic, "-t", 3) != rounded(*stochastic, "--seed", 1)


def test_layers_are_pruned_and_keys_overridden(error, output, quantize, synth, out):
    source = synth(layers=4)
    keys = ["a=int:3", "b=float:0.5", "c=bool:true", "general.name=str:x=y:z"]
    found = quantize(
        source, "COPY", "--prune-layers", "2,0", *(word for key in keys for word in ("--override-kv", key))
    )
    assert [found.layer(index) for index in range(3)] == [Model.read(source).layer(index) for index in (1, 3, 4)]
    expected = {"a": (U32, 3), "b": (REAL, 0.5), "c": (BOOL, True), "general.name": (TEXT, "x=y:z")}
    assert found.keys == Model.read(source).keys | expected | {"qwen3.block_count": (U32, 2)}
    assert output("run", "-m", out, "-p", "Hi", "-n", 4)
    hybrid = synth(shape="bonsai-27b", layers=4)
    assert "do not make a model" in error("quantize", hybrid, out, "COPY", "--prune-layers", 0)


def test_parts_are_joined_or_kept(error, output, quantize, source, out, tmp_path):
    parts, whole = Model.read(source).split(tmp_path / "in"), quantize(source, "Q8_0")
    assert quantize(parts[1], "Q8_0") == whole
    output("quantize", "--keep-split", parts[0], out, "Q8_0")
    kept = sorted(tmp_path.glob("out-*-of-00003.gguf"))
    assert [Model.read(path).tensors.keys() for path in kept] == [Model.read(path).tensors.keys() for path in parts]
    assert quantize(kept[0], "COPY") == whole
    assert "is the input" in error("quantize", "--keep-split", parts[0], tmp_path / "in.gguf", "Q8_0")
    assert "is the input" in error("quantize", parts[0], parts[2], "Q8_0")


def test_a_dry_run_lists_the_types_and_writes_nothing(output, source, out, tmp_path):
    assert re.search(rf"^{DOWN} +\[512, 256\] +F16 +Q6_K", output("quantize", "--dry-run", source, out, "Q4_K_M"), re.M)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("out.gguf", "a word is missing"),
        ("out.gguf IQ2_XS", "cannot write the type 'IQ2_XS'; choose one of"),
        ("Q9", "cannot write the type 'Q9'"),
        ("out.gguf Q8_0 many", "many"),
        ("absent/out.gguf Q8_0", "cannot write"),
        ("out.gguf Q8_0 --tensor-type attn_q", "expected PATTERN=TYPE"),
        ("out.gguf Q8_0 --tensor-type (=q4_0", "not a regular expression"),
        ("out.gguf Q2_0 --tensor-type attn_q=q2_0_g128", "cannot share a file"),
        ("out.gguf Q8_0 --override-kv a=3", "expected KEY=TYPE:VALUE"),
        ("out.gguf Q8_0 --prune-layers 2", "has the layers 0 to 1"),
        ("out.gguf Q8_0 --include-weights a", "add --imatrix"),
        ("out.gguf Q8_0 --route fp8-sr", "no matrix becomes fp8"),
    ],
)
def test_mistakes_name_the_cure(error, source, tmp_path, words, message):
    assert message in error("quantize", source, *words.split(), cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_failure_leaves_an_older_output_as_it_was(error, source, out, tmp_path):
    out.write_bytes(source.read_bytes())
    message = error(
        "quantize", source, out, "Q8_0", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**5,) * 2)
    )
    assert "free some space" in message
    for value, words in [(np.nan, "the model is damaged"), (1e6, "Q8_0 cannot store")]:
        model = Model({}, {"m.weight": ([32, 2], 0, np.array([*range(63), value], "f4").tobytes())})
        assert words in error("quantize", model.write(tmp_path / "in.gguf"), out, "Q8_0")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.gguf", "out.gguf"]
    assert out.read_bytes() == source.read_bytes()


@pytest.fixture
def large(tmp_path):
    """One matrix of 1 GiB, as a hole in the file."""
    path = Model({}, {"m.weight": ([4096, 1 << 17], 1, b"")}).write(tmp_path / "large.gguf")
    with path.open("ab") as stream:
        stream.truncate(path.stat().st_size + (1 << 30))
    return path


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interruption_leaves_nothing_under_the_name(binary, large, out, tmp_path, number):
    with subprocess.Popen([binary, "quantize", large, out, "IQ4_XS", "1"], stderr=subprocess.DEVNULL) as process:
        while not list(tmp_path.glob("out*")):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(number)
    assert process.returncode != 0
    assert not list(tmp_path.glob("out*" if number == signal.SIGINT else "out.gguf"))


def test_memory_is_far_below_one_matrix(output, large, out):
    limit = 200 << 20
    output(
        "quantize", large, out, "Q1_0", 2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    )
    assert out.stat().st_size > (1 << 29) // 128 * 18


@pytest.mark.full
@pytest.mark.parametrize("guided", [False, True])
@pytest.mark.parametrize("shape", ["qwen3-4b", "qwen3.5-35b-a3b"])
def test_mixes_choose_as_llama_quantize_does(llama_cpp, output, synth, out, tmp_path, shape, guided):
    program, source = llama_cpp("llama-quantize"), synth(shape=shape, layers=16)
    flags = ["--dry-run", *(["--imatrix", write_importance(importance_of(source), tmp_path / "i")] if guided else [])]
    for kind in set(UPSTREAM).intersection(types_of_peer(program)) - {
        "Q1_0"
    }:  # llama-quantize has no fallback for Q1_0
        log = subprocess.run([program, *flags, source, kind], capture_output=True, text=True, check=True).stderr
        theirs = {name: kind.upper() for name, kind in re.findall(r"\] (\S+) +- .*-> .*\((\w+)\)", log)}
        rows = re.findall(r"^(\S+) .*\] +(\S+) +(\S+)", output("quantize", *flags, source, out, kind), re.M)
        assert {name: after for name, before, after in rows if before != after} == theirs, kind


@pytest.mark.full
@pytest.mark.parametrize("kind", [*UPSTREAM, "MXFP4"])
def test_llama_cpp_loads_it_and_agrees(llama_cpp, llama_perplexity, output, source, text_file, out, tmp_path, kind):
    if kind == "Q2_0" and kind not in types_of_peer(llama_cpp("llama-quantize")):
        pytest.skip("this llama.cpp is older than Q2_0")
    output("quantize", source, out, kind)
    common = ["-m", out, "--kl-divergence-base", tmp_path / "base", "-c", 128, "-t", 1, "-dev", "none"]
    llama_perplexity(*common, "-f", text_file, "--chunks", 2)
    assert float(re.search(r"Mean +KLD: +(\S+)", output("perplexity", *common, "--kl-divergence"))[1]) < 0.005
