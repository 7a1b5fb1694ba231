"""`ochre fit` on cards of a stated size, which needs no GPU. tests/backends/gpu/test_splits.py holds it to a load."""

import json
import re
import struct

import pytest

MIB = 1 << 20


@pytest.fixture(scope="module")
def models(output, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    shapes = {"dense": "qwen3-4b", "experts": "qwen3-30b-a3b", "hybrid": "bonsai-27b", "tied": "gemma-4-e4b"}
    for kind, shape in shapes.items():
        output("synth", shape, "F32", folder / kind, "--tiny", "--layers", 8)
    return folder


@pytest.fixture
def fit(ochre, models):
    def run(kind, vram, flags=""):
        sizes = ",".join(f"{size / MIB}M" for size in vram) if isinstance(vram, list) else f"{vram / MIB}M"
        result = ochre("fit", "-m", models / kind, "--vram", sizes, "--json", *flags.split())
        assert result.stdout, result.stderr
        record = json.loads(result.stdout)
        assert result.returncode == (0 if record["fits"] else 1)
        return record | {"stderr": result.stderr}

    return run


@pytest.fixture
def need(fit):
    return lambda kind, flags: fit(kind, 8192 * MIB, flags)["devices"][-1]["total_bytes"]


def devices(record):
    return {device["name"]: device["layers"] for device in record["devices"]}


def test_the_layers_add_up_and_the_cache_follows_the_context(fit, models):
    short, long = (fit("dense", 8192 * MIB, f"-c {context}") for context in (1024, 2048))
    (card,) = long["devices"]
    assert [layer["layer"] for layer in long["layers"]] == [*"01234567", "output"]
    assert long["layers"][3]["cache_bytes"] == 2048 * 2 * 2 * 64 * 2  # keys and values, heads, head size, bytes
    assert card["cache_bytes"] - short["devices"][0]["cache_bytes"] == 1024 * (8 * 512 + 64 * 4)  # and the rotation
    assert sum(layer["weights_bytes"] for layer in long["layers"]) == pytest.approx(card["weights_bytes"], rel=0.01)
    assert card["weights_bytes"] == pytest.approx((models / "dense").stat().st_size, rel=0.01)
    parts = ["weights", "cache", "scratch", "overhead", "runtime"]
    assert sum(card[f"{part}_bytes"] for part in parts) == card["total_bytes"]


def test_the_text_has_the_same_figures(output, fit, models):
    record = fit("dense", 1024 * MIB, "-c 512")
    words = ["fit", "-m", models / "dense", "--vram", "1gb", "-c", 512]
    plain, verbose = output(*words), output(*words, "-v")
    assert re.search(rf"^card0 +9 .* {record['devices'][0]['total_bytes'] / MIB:.1f}$", plain, re.M)
    assert f"The longest context that fits is {record['longest_context']};" in plain
    assert [len(re.findall(r"^(\d|output) +card0", text, re.M)) for text in (plain, verbose)] == [0, 9]


def test_only_the_header_is_read(output, error, models, tmp_path):
    divisors = struct.pack("f", 1e30) * 2  # in a vector that a load reads first, and checks
    (tmp_path / "damaged").write_bytes((models / "tied").read_bytes().replace(divisors, b"\xff" * 8))
    assert "rope_freqs.weight" in error("run", "-m", tmp_path / "damaged", "-no-cnv", "-p", "a")
    assert output("fit", "-m", tmp_path / "damaged", "--vram", 1) == output("fit", "-m", models / "tied", "--vram", 1)


@pytest.mark.parametrize("kind", ["dense", "hybrid", "tied"])
def test_the_longest_context_is_the_last_that_fits(fit, kind):
    longest = fit(kind, 400 * MIB)["longest_context"]
    assert [fit(kind, 400 * MIB, f"-ngl all -c {longest + more}")["fits"] for more in (0, 64)] == [True, False]


def test_an_unset_context_leaves_a_gibibyte_and_stops_at_4096(fit, need):
    assert fit("dense", need("dense", "-c 6144") + 1025 * MIB)["n_ctx"] == 6144
    tight = fit("dense", need("dense", "-c 4096") + 2 * MIB)
    assert (tight["n_ctx"], tight["forced_split"], tight["notes"]) == (4096, False, [])


def test_checkpoints_give_way_before_layers(fit, need):
    record = fit("hybrid", need("hybrid", "-c 64 -ctxcp 2") + MIB, "-c 64")
    assert 0 < record["checkpoints"] < 8 and not record["forced_split"]
    assert "there is room for only" in record["notes"][0]


def test_a_servers_default_slots_give_way_and_stated_ones_do_not(fit, need):
    vram = need("hybrid", "-c 64 -np 2") + MIB
    record = fit("hybrid", vram, "-c 64 -np -1 -ngl 99")
    assert (record["fits"], record["slots"], record["notes"]) == (True, 2, ["there is room for only 2 slots"])
    assert fit("hybrid", 8192 * MIB, "-np -1")["slots"] == fit("hybrid", vram, "-c 64 -np 4")["slots"] == 4


def test_the_layers_that_are_offered_are_those_that_result(fit, need):
    remedies = fit("tied", need("tied", "-c 64 -ctxcp 0") - 3 * MIB, "-c 64 -ctxcp 0 -ngl 99")["remedies"]
    assert "-ngl 1" in [remedy["flags"] for remedy in remedies]


def test_layers_go_to_the_cpu_with_a_warning(fit, need):
    record = fit("dense", need("dense", "-c 8192") - 8 * MIB, "-c 8192")
    assert devices(record) == {"CPU": 2, "card0": 7}
    assert re.match(r"warning: .* MiB of weights are on the CPU \(2 of its 9 layers\)", record["notes"][0])
    assert "a smaller file" in record["notes"][0]


def test_experts_go_before_layers(fit, need):
    whole, least = (need("experts", f"-c 64 {flags}") for flags in ("", "-cmoe"))
    some = fit("experts", whole - 3 * MIB, "-c 64")
    assert some["n_gpu_layers"] == 9 and 1 < some["n_cpu_moe"] < 8
    assert some["devices"][0]["weights_bytes"] == some["n_cpu_moe"] * 8 * 3 * 256 * 64 * 4
    assert [layer["host_expert_bytes"] > 0 for layer in some["layers"]] == [i < some["n_cpu_moe"] for i in range(9)]
    more = fit("experts", least - 2 * MIB, "-c 64")
    assert more["n_cpu_moe"] == 8 and 0 < more["n_gpu_layers"] < 9
    kept = fit("experts", whole - 3 * MIB, "-c 64 -ncmoe 0")
    assert kept["n_cpu_moe"] == 0 and kept["n_gpu_layers"] < 9


def test_experts_on_the_host_widen_the_batch(fit, ochre, models):
    cases = [("experts", "-ncmoe 1"), ("experts", "-cmoe -ub 100"), ("experts", ""), ("dense", "-cmoe")]
    assert [fit(kind, 8192 * MIB, flags)["n_ubatch"] for kind, flags in cases] == [2048, 100, 512, 512]
    for variable, layers in [("LLAMA_ARG_N_CPU_MOE", 1), ("LLAMA_ARG_CPU_MOE", 8)]:
        result = ochre("fit", "-m", models / "experts", "--vram", 8, "--json", env={variable: 1})
        assert json.loads(result.stdout)["n_cpu_moe"] == layers


@pytest.mark.parametrize(
    ("kind", "flags", "offered"),
    [
        ("dense", "-c 8192", "-c -ctk -ub"),
        ("dense", "-c 8192 -ngl 99", "-c -ctk -ub -ngl"),
        ("dense", "-c 8192 -fit off", "-c -ctk -ub -ngl"),
        ("dense", "-c 8192 --require-gpu", "-c -ctk -ub"),
        ("experts", "-c 64 -ngl all", "--n-cpu-moe -ngl"),
        ("experts", "-c 64 -ncmoe 1", "--n-cpu-moe"),
        ("hybrid", "-c 64 -ngl -2 -np 16 -ctxcp 16", "-np --ctx-checkpoints -ngl"),
    ],
)
def test_every_remedy_works(fit, need, kind, flags, offered):
    vram = need(kind, flags) - MIB // 2
    record = fit(kind, vram, flags)
    assert record["forced_split"] == record["fits"] == (not re.search("-ngl|-fit|--require", flags))
    remedies = [remedy["flags"] for remedy in record["remedies"] if remedy["flags"]]
    assert set(offered.split()) <= {remedy.split()[0] for remedy in remedies}
    for remedy in remedies:
        assert f"\n  {remedy} " in record["stderr"] + "".join(record["notes"])
        cured = fit(kind, vram, f"{flags} {remedy}")
        assert cured["fits"] and not cured["forced_split"], remedy


def test_cards_share_by_ratio_or_by_room(fit, need):
    assert devices(fit("dense", [8192 * MIB] * 2, "-ts 2,1")) == {"card0": 6, "card1": 3}
    assert devices(fit("dense", [8192 * MIB] * 2, "-ts 1/1 -ngl 4")) == {"CPU": 5, "card0": 2, "card1": 2}
    assert devices(fit("dense", [8192 * MIB] * 3, "-ts 1,0,2")) == {"card0": 3, "card2": 6}
    assert devices(fit("dense", [4096 * MIB, 8192 * MIB])) == {"card0": 3, "card1": 6}
    assert devices(fit("dense", [8192 * MIB] * 2, "-sm none -mg 1")) == {"card1": 9}
    assert devices(fit("dense", [8192 * MIB] * 2, "-mg 1")) == {"card1": 9}
    assert devices(fit("tied", [8192 * MIB] * 2)) == {"card0": 8, "card1": 1}

    # By count the first card would take five full layers, and the second three and the small output layer.
    tight = [need("dense", "-c 8192 -ngl 5") + 2 * MIB] * 2
    assert devices(fit("dense", tight, "-c 8192 -ngl 99")) == {"card0": 4, "card1": 5}
    refused = fit("dense", tight, "-c 8192 -ngl 99 -ts 1,1")
    assert not refused["fits"] and "card0" in refused["stderr"] and "\n  -ts 0 " in refused["stderr"]


def test_a_draft_model_takes_what_is_left(fit, need, models):
    record = fit("dense", need("dense", "-c 8192") + 30 * MIB, f"-c 8192 -md {models / 'dense'}")
    assert not record["forced_split"] and record["draft"]["forced_split"]
    assert "the draft model does not fit" in record["draft"]["notes"][0]


def test_a_host_without_room_gets_a_warning(output, models, tmp_path):
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/meminfo").write_text("MemTotal: 4096 kB\nMemAvailable: 1024 kB\n")
    text = output("fit", "-m", models / "dense", "-dev", "cpu", env={"OCHRE_SYSROOT": tmp_path})
    assert "which has 1.00 MiB available" in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--vram 8T", "expected a size such as"),
        ("--vram 8,", "expected a size such as"),
        ("--vram 100M", "the runtime alone takes"),
        ("--vram 8 -dev cpu", "cannot be used with --vram"),
        ("--vram 8 -ts 1,1", "shares for 2 cards"),
        ("--vram 8,8 -ts 1,-1", "expected a number from 0"),
        ("--vram 8,8 -mg 2", "named cards is 2"),
        ("--vram 8 -ngl -3", "from -2"),
        ("--vram 8 -c 99999999", "must be from 0 to"),
        ("--vram 8 --require-gpu -ngl 8", "leaves 1 of the 9 layers on the CPU"),
        ("--vram 8 --require-gpu -cmoe", "leave experts on the CPU"),
        ("--require-gpu -dev cpu", "ask for the CPU alone"),
    ],
)
def test_mistakes_are_named(error, models, words, message):
    assert message in error("fit", "-m", models / "experts", *words.split())


def test_the_batch_grows_with_the_model_and_only_into_spare_memory(output, fit, need, models):
    output("synth", "qwen3-4b", "F32", models / "deep", "--tiny", "--layers", 80)
    tight = need("deep", "-c 2048") + 500 * MIB
    cases = [("dense", 8192 * MIB, ""), ("deep", 8192 * MIB, ""), ("deep", tight, ""), ("deep", 8192 * MIB, "-ngl 70")]
    assert [fit(kind, size, f"-c 2048 {flags}")["n_ubatch"] for kind, size, flags in cases] == [512, 1024, 512, 512]
    (models / "deep").unlink()
