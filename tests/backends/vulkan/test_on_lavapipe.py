"""The program on lavapipe: as itself, and disguised as the Vulkan side of a described machine's Radeon."""

import json
import re

import machines
import pytest

ANSWER = ("-no-cnv", "-p", "abc", "-n", 6, "--temp", 0, "-c", 64)
FEATURES = r"llvmpipe \(subgroups of 8, integer dot, cooperative matrices\)"


@pytest.fixture(scope="module")
def small(write_model):
    return write_model(architecture="qwen2")


@pytest.fixture(scope="module")
def expected(output, small):
    return output("run", "-m", small, *ANSWER, "-dev", "cpu")


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    """Shared, so that the check of first use runs once."""
    return tmp_path_factory.mktemp("state")


@pytest.fixture
def software(ochre, vulkan_double, state, tmp_path):
    """On a machine with no card."""

    def run(*args, executable=None, **variables):
        env = vulkan_double | {"OCHRE_SYSROOT": tmp_path, "XDG_CACHE_HOME": state} | variables
        result = ochre(*args, env=env, executable=executable)
        assert "Validation " not in result.stdout or "VULKAN_DOUBLE_BREAK" in variables, result.stdout
        return result

    return run


@pytest.fixture
def radeon(software, doubles, tmp_path):
    """On a machine with a card at 03:00.0, which both the HIP double and Vulkan list."""
    machine = machines.Machine(tmp_path / "machine", [machines.RX_7900_XTX])
    env = machine.env | {"OCHRE_HIP_LIBRARY": doubles / "libhip_double.so", "VULKAN_DOUBLE_BUS": 3}
    env["ASAN_OPTIONS"] = "detect_leaks=0"  # the driver's own
    return lambda *args, **variables: software(*args, executable=doubles / "ochre_sanitized", **env | variables)


def test_a_named_software_device_gives_the_cpus_answer_and_is_no_gpu(software, small, expected):
    result = software("run", "-m", small, *ANSWER, "--device", "vulkan0")
    assert (result.returncode, result.stdout) == (0, expected)
    assert re.search(rf"device Vulkan0 \(llvmpipe .*, in software\), target {FEATURES}: 0 B on the GPU", result.stderr)
    assert "layers on the GPU" not in result.stderr
    assert "software" in software("run", "-m", small, *ANSWER, "-dev", "Vulkan0", "--require-gpu").stderr


def test_a_software_device_is_listed_but_never_chosen(software, small):
    assert "no GPU found; device CPU" in software("run", "-m", small, *ANSWER).stderr
    assert re.fullmatch(rf"Vulkan0: .*in software, target {FEATURES}\nDefault: the CPU.*\n", software("devices").stdout)
    report = json.loads(software("devices", "--json").stdout)
    assert (report["devices"], [device["is_software"] for device in report["vulkan"]]) == ([], [True])


@pytest.mark.parametrize("flags", [("-ngl", 2), ("--no-graphs",), ("--route", "portable")])
def test_other_ways_to_run_give_the_same_answer(software, small, expected, flags):
    assert software("run", "-m", small, *ANSWER, "-dev", "Vulkan0", *flags).stdout == expected


def test_speculation_changes_no_token(software, small):
    flags = ("run", "-m", small, *ANSWER, "--temp", 1, "-s", 1, "-dev", "Vulkan0")
    guessed = software(*flags, "-md", small, "--no-spec-backoff")
    assert "3 of 3 accepted" in guessed.stderr and guessed.stdout == software(*flags).stdout != ""


def test_the_layers_notice_a_missing_barrier(software, small):
    assert (
        "SYNC-HAZARD" in software("run", "-m", small, *ANSWER, "-dev", "Vulkan0", VULKAN_DOUBLE_BREAK="barriers").stdout
    )


def test_wrong_cooperative_matrices_lead_to_the_plain_shaders(software, small, expected, tmp_path):
    result = software(
        "run", "-m", small, *ANSWER, "-dev", "Vulkan0", VULKAN_DOUBLE_BREAK="tiles", XDG_CACHE_HOME=tmp_path
    )
    assert "kernels are wrong" in result.stderr and "no cooperative matrices, portable" in result.stderr
    assert result.stdout == expected


def test_pipelines_are_kept_and_a_damaged_file_is_not_given_to_the_driver(software, small, state):
    def brought():
        return int(re.search(r"a cache of (\d+)", software("run", "-m", small, *ANSWER, "-dev", "Vulkan0").stderr)[1])

    brought()
    (stored,) = (state / "ochre/pipelines").iterdir()
    assert stored.read_bytes().startswith(b"ochre-pipelines 1 ") and brought() > 0
    stored.write_bytes(stored.read_bytes()[:-1])
    assert [brought() > 0 for _ in range(2)] == [False, True]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"OCHRE_VULKAN_LIBRARY": "/nowhere/libvulkan.so"}, "the Vulkan loader is missing"),
        ({"VK_DRIVER_FILES": "/nowhere/driver.json"}, "no driver is installed"),
        ({"VULKAN_DOUBLE_BREAK": "limits"}, "lacks 256 bytes of push constants"),
    ],
)
def test_a_device_that_cannot_run_is_refused_with_the_cause(software, small, variables, cause):
    result = software("run", "-m", small, *ANSWER, "-dev", "Vulkan0", **variables)
    assert result.returncode == 1 and cause in result.stderr


def test_a_radeon_takes_hip_where_that_works(radeon, small):
    assert "device ROCm0" in radeon("run", "-m", small, *ANSWER).stderr
    assert json.loads(radeon("devices", "--json").stdout)["devices"][0]["backends"] == ["HIP", "Vulkan"]
    assert "names one card twice" in radeon("run", "-m", small, *ANSWER, "-dev", "ROCm0,Vulkan0").stderr


def test_a_radeon_without_hip_takes_vulkan_and_says_why(radeon, small, expected):
    no_hip = {"OCHRE_HIP_LIBRARY": "/nowhere/libamdhip64.so"}
    result = radeon("run", "-m", small, *ANSWER, **no_hip)
    assert re.search("taking Vulkan0, since HIP cannot use the card: .*nowhere", result.stderr)
    assert "3 of 3 layers on the GPU" in result.stderr and result.stdout == expected
    assert json.loads(radeon("devices", "--json", **no_hip).stdout)["chosen"] == "Vulkan0"
    doctor = radeon("doctor", **no_hip)
    assert doctor.returncode == 0 and re.search(r"failed +runtime library(.|\n)*ok +Vulkan", doctor.stdout)


def test_a_radeon_that_neither_can_use_gets_both_causes(radeon, small):
    result = radeon("run", "-m", small, *ANSWER, OCHRE_HIP_LIBRARY="/nowhere/hip.so", VULKAN_DOUBLE_BREAK="limits")
    assert re.search("nowhere.*Vulkan cannot use it either: its driver lacks 256 bytes.*--device cpu", result.stderr)


def test_a_hidden_radeon_is_not_reached_through_vulkan(radeon, small):
    result = radeon("run", "-m", small, *ANSWER, HIP_VISIBLE_DEVICES="-1")
    assert result.returncode == 1 and "HIP_VISIBLE_DEVICES" in result.stderr


def test_a_radeon_that_fails_first_use_on_hip_is_tried_on_vulkan(radeon, small, expected):
    broken = {"HIP_DOUBLE_BREAK": "dot", "HIP_DOUBLE_VERSION": 70200001}
    result = radeon("run", "-m", small, *ANSWER, **broken)
    assert "trying Vulkan0, since ROCm0 failed" in result.stderr and "device Vulkan0" in result.stderr
    assert result.stdout == expected
    assert radeon("run", "-m", small, *ANSWER, "-dev", "ROCm0", **broken).returncode == 1


@pytest.mark.full
def test_tune_remembers_the_faster_back_end(radeon, small, tmp_path):
    def run(*args):
        return radeon(*args, XDG_CACHE_HOME=tmp_path)

    tuned = run("tune", "-m", small, "-r", 1).stdout
    own, vulkan = map(float, re.search(r"(\S+) ms on ROCm0, (\S+) ms on Vulkan0", tuned).groups())
    winner, stored = re.search(r"(\w+) is now this card's default, stored in (.*)", tuned).groups()
    assert winner == ("Vulkan0" if vulkan < own else "ROCm0")
    assert f"device {winner}" in run("run", "-m", small, *ANSWER).stderr
    assert "device ROCm0" in run("run", "-m", small, *ANSWER, "-dev", "ROCm0").stderr
    with open(stored, "w") as file:
        file.write("ochre-backend 99\n")
    assert f"{stored}: is not a choice of version 1" in run("run", "-m", small, *ANSWER).stderr
