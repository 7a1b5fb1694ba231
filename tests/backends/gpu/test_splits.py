"""Models that are split over the CPU and the HIP double's cards."""

import json
import re

import machines
import pytest

GATE = 0.0005
MIB = 1 << 20
TWO_CARDS = {"HIP_DOUBLE_CARDS": "gfx1201;gfx1030"}
BOTH = ("--device", "ROCm0,ROCm1")
ANSWER = ("-no-cnv", "-p", "abc", "-n", 3, "--temp", 0)


@pytest.fixture(scope="module")
def on_cards(ochre, doubles, tmp_path_factory):
    """Runs with no --device of its own. The tests share their verdicts of first use, which take most of the time."""
    shared = {"OCHRE_HIP_LIBRARY": doubles / "libhip_double.so", "XDG_CACHE_HOME": tmp_path_factory.mktemp("state")}
    return lambda *args, **variables: ochre(
        *args, executable=doubles / "ochre_sanitized", env=shared | TWO_CARDS | variables
    )


@pytest.fixture(scope="module")
def models(write_model):
    kinds = {"dense": "qwen3", "experts": "qwen3moe", "hybrid": "qwen35moe", "window": "gpt-oss", "latent": "deepseek2"}
    return {kind: write_model(architecture=name, format="F16") for kind, name in kinds.items()}


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


LAYERS, EXPERTS, CARDS = "-ngl 2", "-ncmoe 1", "-dev ROCm0,ROCm1 -ts 1,2"
ALL_THREE = "-dev ROCm1,ROCm0 -ts 1,1 -ngl 2 -cmoe"


@pytest.mark.parametrize(
    ("kind", "flags", "split"),
    [
        ("dense", LAYERS, "2 of 3 layers on the GPU,"),
        ("dense", CARDS, "3 of 3 layers on the GPU (ROCm0 1, ROCm1 2)"),
        ("experts", EXPERTS, "3 of 3 layers on the GPU, experts of 1 layer on the CPU"),
        ("hybrid", CARDS, "(ROCm0 1, ROCm1 2)"),
        ("hybrid", ALL_THREE, "2 of 3 layers on the GPU (ROCm1 1, ROCm0 1), experts of 2 layers on the CPU"),
        full("hybrid", LAYERS, "2 of 3"),
        full("hybrid", EXPERTS, "experts of 1"),
        full("experts", LAYERS, "2 of 3"),
        full("experts", CARDS + " -cmoe", "(ROCm0 1, ROCm1 2), experts of 2"),
        full("window", CARDS + " -cmoe", "(ROCm0 1, ROCm1 2), experts of 2"),
        full("latent", ALL_THREE, "(ROCm1 1, ROCm0 1), experts of 2"),
    ],
)
def test_a_split_stays_within_the_accuracy_gate(on_cards, output, models, text_file, tmp_path, kind, flags, split):
    common = ("perplexity", "-m", models[kind], "--kl-divergence-base", tmp_path / "base")
    output(*common, "-f", text_file, "-c", 8, "--chunks", 1, "-dev", "reference")
    for phase in [(), ("-ub", 1)]:
        result = on_cards(*common, "--kl-divergence", *flags.split(), *phase)
        assert result.returncode == 0 and split in result.stderr, result.stderr
        assert float(re.search(r"Mean    KLD: +(\S+)", result.stdout)[1]) < GATE


@pytest.mark.parametrize(("kind", "flags"), [("dense", CARDS), ("hybrid", ALL_THREE)])
def test_the_estimate_is_what_the_allocator_sees(on_cards, models, kind, flags):
    words = ("-m", models[kind], "-c", 1000, "-ctxcp", 2, *flags.split())
    record = json.loads(on_cards("fit", *words, "--json").stdout)
    log = on_cards("run", *words, *ANSWER, "-v").stderr
    cards = [device for device in record["devices"] if device["is_gpu"]]
    assert len(cards) == 2 and record["split"] in log
    for card in cards:
        asked = sum(card[f"{part}_bytes"] for part in ("weights", "cache", "scratch"))
        for moment in ("after loading", "at the end"):
            estimated, seen = re.search(rf"{card['name']} {moment}: estimated (\S+) .* fell by (\S+)", log).groups()
            assert (estimated, seen) == (f"{(asked + card['overhead_bytes']) / MIB:.3f}", f"{asked / MIB:.3f}")
    assert re.findall(r"^layer (\w+): (\w+)", log, re.M) == [(row["layer"], row["device"]) for row in record["layers"]]


def test_a_model_too_large_is_split_and_a_request_too_large_refused(on_cards, output, models):
    words = ("run", "-m", models["dense"], *ANSWER, "-c", 16384)
    expected = output(*words, "-dev", "cpu")

    def run(*flags):
        return on_cards(*words, *flags, HIP_DOUBLE_CARDS="gfx1201,46")

    split, refused = run(), run("-ngl", 99)
    assert re.search(r"warning: .* are on the CPU \(1 of its 3 layers\).* fit whole .*\n  -c \d+", split.stderr)
    assert split.stdout == expected
    for result in (refused, run("--require-gpu")):
        assert (result.returncode, result.stdout) == (1, "")
        assert "has 46.00 MiB free" in result.stderr
    for flag in ("-c", "-ngl"):
        cured = run("-ngl", 99, *re.search(rf"^  ({flag} \d+)", refused.stderr, re.M)[1].split())
        assert cured.stdout == expected and "does not fit" not in cured.stderr


@pytest.mark.parametrize("card", [0, 1])
def test_a_bad_copy_stops_the_start(on_cards, models, card):
    result = on_cards(
        "run", "-m", models["dense"], *ANSWER, *BOTH, HIP_DOUBLE_FAULT="flip:1", HIP_DOUBLE_FAULTY_CARD=card
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert f"a copy through ROCm{card} " in result.stderr


def test_cards_are_counted_when_none_is_named(on_cards, models):
    def used(*flags):
        cards = "gfx1151,512,0000:01:00.0,small,integrated;gfx1201;gfx1030,8192"
        record = json.loads(on_cards("fit", "-m", models["dense"], "--json", *flags, HIP_DOUBLE_CARDS=cards).stdout)
        return [device["name"] for device in record["devices"]]

    assert (used(), used("-ts", 1), used("-ts", "1,0")) == (["ROCm2"], ["ROCm1"], ["ROCm1"])
    assert used("-ts", "1,1") == ["ROCm1", "ROCm2"]
    assert used("-mg", 1) == used("-ts", "0,1") == used("-dev", "ROCm0,ROCm2", "-sm", "none", "-mg", 1) == ["ROCm2"]
    assert "one card at a time" in on_cards("verify", *BOTH).stderr


def test_an_idle_card_is_offered(on_cards, models):
    def fit(*flags):
        words = ("fit", "-m", models["dense"], "-c", 16384, "-ngl", 99, *flags)
        return on_cards(*words, HIP_DOUBLE_CARDS="gfx1201,46;gfx1030,46")

    assert "\n  -dev ROCm0,ROCm1 " in fit().stderr and fit(*BOTH).returncode == 0
    assert "-dev" not in fit("-dev", "ROCm0").stderr


def test_a_machine_with_no_gpu_fails_when_one_is_required(ochre, models, tmp_path):
    if re.search(r"^ *(ROCm|CUDA)\d", ochre("--list-devices").stdout, re.M):
        pytest.skip("this machine has a working GPU")
    result = ochre("run", "-m", models["dense"], *ANSWER, "--require-gpu", env={"OCHRE_SYSROOT": tmp_path})
    assert result.returncode == 1 and "this machine has no GPU" in result.stderr


def test_bench_labels_each_split(on_cards, models):
    flags = ("-p", 0, "-n", 1, "-r", 1, "--no-warmup", "-dev", "ROCm0/ROCm1", "-ts", "1/2", "-ncmoe", "0,2")
    result = on_cards("bench", "-m", models["hybrid"], *flags, "-oe", "jsonl", "--log-disable")
    assert re.search(r"\| +n_cpu_moe \| +dev \| +ts \|", result.stdout)
    records = [json.loads(line) for line in result.stderr.splitlines()]
    assert [(row["devices"], row["tensor_split"], row["target"], row["n_cpu_moe"]) for row in records] == [
        ("ROCm0/ROCm1", "1.00/2.00", "gfx1201/gfx1030", layers) for layers in (0, 2)
    ]
    assert [row["host_weight_bytes"] for row in records] == [0, 2 * 8 * 3 * 256 * 64 * 2]


def test_eviction_is_reported(on_cards, models, tmp_path):
    machine = machines.Machine(tmp_path, [machines.R9700])
    entry = f"drm-driver:\tamdgpu\ndrm-pdev:\t{machine.cards[0].address}\ndrm-client-id:\t1\namd-evicted-vram:\t"
    for kibibytes in (0, 2048):
        machine.write("proc/self/fdinfo/5", f"{entry}{kibibytes} KiB")
        log = on_cards("run", "-m", models["dense"], *ANSWER, "-c", 64, **machine.env).stderr
        assert "on the GPU" in log and ("the driver has moved" in log) == (kibibytes > 0)
    assert "moved 2.00 MiB of this program's memory from ROCm0" in log


@pytest.mark.parametrize(("name", "gibibytes", "cure"), [("strix_small", 96, "pages_limit"), ("strix_large", 96, "")])
def test_an_apu_is_budgeted_from_one_pool(on_cards, models, tmp_path, name, gibibytes, cure):
    result = on_cards("fit", "-m", models["dense"], "--json", **machines.build(tmp_path, name).env)
    record = json.loads(result.stdout)
    assert record["devices"][0]["free_bytes"] == pytest.approx(gibibytes << 30, rel=0.01)
    assert record["notes"][0].startswith("ROCm0: ") and cure in record["notes"][0]


@pytest.mark.full
@pytest.mark.parametrize("kind", ["draft-mtp", "draft-simple"])
def test_guesses_change_no_token_on_two_cards(on_cards, output, tmp_path, kind):
    path = tmp_path / "headed.gguf"
    output("synth", "bonsai-27b", "F16", path, "--tiny", "--mtp")
    words = ("run", "-m", path, "-p", "abc", "-n", 8, "--temp", 40, "--top-k", 0, "--min-p", 0, "--top-p", 1, "-s", 1)
    result = on_cards(*words, "-c", 64, *BOTH, "--spec-type", kind, "-md", path, "--no-spec-backoff")
    assert result.stdout == output(*words, "-dev", "cpu")
    assert int(re.search(r"Drafts: (\d+) of", result.stderr)[1]) >= 3
