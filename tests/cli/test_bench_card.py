import hashlib
import json
import re
import shutil
import statistics

import machines
import pytest

QUICK = ("-p", 8, "-n", 4, "-r", 3, "--quick")
SECRET = "zelda"


@pytest.fixture(scope="module")
def made(output, model, text_file, tmp_path_factory):
    """A card from a machine that has a name in every place that can hold one."""
    home = tmp_path_factory.mktemp(SECRET)
    machine = machines.Machine(home / "root", [], kernel=f"6.18.4-{SECRET}")
    machine.write("sys/firmware/acpi/platform_profile", "quiet")
    inputs = ["-m", shutil.copy(model, home / f"{SECRET}.gguf"), "-f", shutil.copy(text_file, home / f"{SECRET}.txt")]
    env = {"HOME": home, "USER": SECRET, "ROCM_PATH": home, "HSA_XNACK": 1, "OCHRE_HOST": "203.0.113.7", **machine.env}
    text = output("bench-card", *inputs, "--chunks", 2, "-dev", "cpu", *QUICK, env=env, cwd=home)
    (path,) = home.glob("ochre-card-*.json")
    return text, path, json.loads(path.read_text())


def test_the_card_holds_what_was_measured(made, ochre, model, text_file):
    text, _, card = made
    speed, (device,) = card["speeds"]["generation"], card["devices"]
    assert card["model"]["sha256"] == hashlib.sha256(model.read_bytes()).hexdigest()
    assert [speed["test"] for speed in card["speeds"].values()] == ["pp8", "tg4"]
    assert len(speed["samples"]) == 3 and speed["tokens_per_second"] == statistics.median(speed["samples"])
    rate = speed["bytes_per_token"] * speed["tokens_per_second"]
    assert speed["share_of_bandwidth"] == pytest.approx(rate / device["bandwidth_bytes_per_second"])
    assert device["verify"]["passed"] > 50 and f"{device['verify']['passed']} passed, 0 failed (quick)" in text
    alone = ochre("perplexity", "-m", model, "-f", text_file, "--chunks", 2, "-dev", "cpu").stderr
    assert re.search(r"PPL = (\S+)", alone)[1] == re.search(r"\| Perplexity \| (\S+)", text)[1]
    assert "Linux 6.18.4, power profile quiet" in text


def test_the_card_names_nobody(made):
    text, path, card = made
    assert not re.search(f"{SECRET}|203.0.113", text + path.read_text())
    assert (card["variables"]["HSA_XNACK"], card["variables"]["ROCM_PATH"]) == ("1", "(set)")


def test_a_comparison_shows_only_what_differs(made, output, tmp_path):
    _, path, _ = made
    other = json.loads(path.read_text())
    other["speeds"]["prompt"]["tokens_per_second"] *= 2
    other["variables"]["HIP_NEW"] = "a|<b>\x1b"
    (tmp_path / "b.json").write_text("\ufeff" + json.dumps(other, indent=1).replace("\n", "\r\n"))
    speed, variable = output("bench-card", "--compare", path, tmp_path / "b.json").splitlines()[2:]
    assert speed.startswith("| speeds/prompt/tokens_per_second |") and speed.endswith("| 2.00 |")
    assert variable == r"| variables/HIP_NEW | - | a\|\<b\>\\x1b |  |"
    assert output("bench-card", "--compare", path, path) == "The cards agree.\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [("| ochre bench card |", "is not a card"), ("[" * 60000, "is not a card"), ("{}", "is not a card"),
     ('{"format": "ochre-bench-card", "version": 2}', "has version 2")],
    ids=["markdown", "deep", "foreign", "newer"],
)  # fmt: skip
def test_other_files_are_refused(made, error, tmp_path, text, message):
    (tmp_path / "b").write_text(text)
    assert message in error("bench-card", "--compare", made[1], tmp_path / "b")


def test_mistakes_are_named(error, model):
    assert "--compare A B" in error("bench-card", model)
    assert "end the name with .json" in error("bench-card", "-m", model, "-o", model)


@pytest.mark.full
def test_a_gpus_card_has_its_sensors_and_tells_of_wrong_results(ochre, doubles, model, tmp_path):
    machine = machines.build(tmp_path / "root", "mi210")
    env = {"OCHRE_HIP_LIBRARY": doubles / "libhip_double.so", "XDG_CACHE_HOME": tmp_path, **machine.env}
    words = ("bench-card", "-m", model, *QUICK, "-o", tmp_path / "card.json")
    result = ochre(*words, executable=doubles / "ochre_sanitized", env=env | {"HIP_DOUBLE_BREAK": "matrix"})
    (device,) = json.loads((tmp_path / "card.json").read_text())["devices"]
    assert result.returncode == 1 and device["verify"]["failed"] > 0 and device["verify"]["first_failure"]
    assert (device["driver"], device["routes"]) == ("amdgpu", {"route": "portable"})
    assert "| ROCm0 during | core MHz 500, memory MHz 1600, W 42, junction C 45, edge C 40 |" in result.stdout


def test_a_gpu_that_fails_still_gets_its_card(ochre, doubles, model, tmp_path):
    env = {"OCHRE_HIP_LIBRARY": doubles / "libhip_double.so", "HIP_DOUBLE_FAULT": "lost:1", "XDG_CACHE_HOME": tmp_path}
    words = ("bench-card", "-m", model, "-dev", "ROCm0", *QUICK, "-o", tmp_path / "card.json")
    result = ochre(*words, executable=doubles / "ochre_sanitized", env=env)
    card = json.loads((tmp_path / "card.json").read_text())
    assert result.returncode == 1 and "| Failure |" in result.stdout
    assert card["device_failed"] and card["devices"][0]["verify"]["failed"] > 0
