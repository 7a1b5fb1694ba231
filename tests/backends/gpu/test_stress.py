"""`ochre stress` on the HIP test double, with the sensors of a built tree."""

import os
import re
import signal
import struct
import subprocess
from dataclasses import replace

import machines
import pytest

CARD = replace(machines.R9700, vram=8 * machines.MIB)
STUCK_BYTE = 0x12345 * 4 + 2**20


@pytest.fixture
def machine(tmp_path):
    return machines.Machine(tmp_path / "root", [CARD])


@pytest.fixture
def sensors(machine):
    return next((machine.device(0) / "hwmon").iterdir())


@pytest.fixture
def stress(on_double, machine):
    def run(*flags, **variables):
        return on_double("stress", "--size", 256, "--seconds", 0, *flags, **machine.env | variables)

    return run


@pytest.fixture
def running(doubles, machine):
    """A long test, whose table has begun."""
    command = [doubles / "ochre_sanitized", "stress", "--size", "256", "--seconds", "300", "--memory", "10"]
    variables = os.environ | machine.env | {"OCHRE_HIP_LIBRARY": str(doubles / "libhip_double.so")}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert any("throttling" in line for line in process.stdout)
        yield process
        process.kill()


def test_a_sound_card_passes_and_shows_its_sensors(stress, machine):
    (machine.device(0) / "gpu_metrics").write_bytes(struct.pack("<HBB108xQ", 120, 1, 3, 1))
    result = stress("--memory", "50%")
    assert result.returncode == 0, result.stderr
    assert re.search(r"\n +\d+ s +2 +[\d.]+ +40 C +45 C +50 C +49 W +500 MHz  power\n", result.stdout)
    assert re.search(r"hottest: memory 50 C; most power: 49 W; throttling: power for [\d.]+ s", result.stdout)
    assert re.search(r"passed: 2 patterns on 3.50 MiB, and \d+ products", result.stdout)


@pytest.mark.parametrize("byte", [STUCK_BYTE, pytest.param(STUCK_BYTE + 4 * 7 + 3, marks=pytest.mark.full)])
def test_one_bad_bit_of_memory_fails_it(stress, byte):
    result = stress(HIP_DOUBLE_FAULT=f"stuck-bit:{byte}")
    assert result.returncode == 1 and "passed" not in result.stdout
    report = re.search(r"1 word of memory changed; .* offset (\w+), reads (\w+) and should be (\w+)", result.stderr)
    offset, found, expected = (int(number, 16) for number in report.groups())
    assert (offset, found ^ expected) == (byte // 4 * 4, 1 << 8 * (byte % 4))


@pytest.mark.parametrize(
    ("variables", "cause", "has_started"),
    [
        ({"HIP_DOUBLE_BREAK": "matrix"}, "of the reference's", False),
        ({"HIP_DOUBLE_FAULT": "flip:2"}, "in row 32, column 0, and", False),
        ({"HIP_DOUBLE_FAULT": f"worn:{4 << 20}"}, "for the same inputs before", True),
    ],
)
def test_a_wrong_product_fails_it(stress, variables, cause, has_started):
    result = stress(**variables)
    assert result.returncode == 1 and "passed" not in result.stdout
    assert "ROCm0 failed after" in result.stderr and cause in result.stderr
    assert ("testing" in result.stdout) == has_started


def test_a_hot_card_is_not_started(stress):
    result = stress("--max-temp", 45)
    assert result.returncode == 1 and "testing" not in result.stdout
    assert "the junction temperature is 45 C, and the limit is 45 C" in result.stderr


def test_the_limit_stops_it(running, machine, sensors):
    machine.write(sensors / "temp2_input", 106000)
    assert "the junction temperature is 106 C, and the limit is 105 C" in running.communicate()[1]
    assert running.returncode == 1


@pytest.mark.full
def test_losing_the_sensors_stops_it(running, sensors):
    sensors.rename(sensors.parent.parent / "gone")
    assert "the temperature can no longer be read" in running.communicate()[1]
    assert running.returncode == 1


def test_an_interrupted_test_has_not_passed(running):
    running.send_signal(signal.SIGINT)
    output, message = running.communicate()
    assert running.returncode == 1 and "hottest" in output and "interrupted after" in message


def test_a_limit_needs_a_sensor(stress, sensors):
    sensors.rename(sensors.parent.parent / "gone")
    refused = stress("--max-temp", 80)
    assert refused.returncode == 1 and "shows no temperature, so a limit cannot be kept" in refused.stderr
    result = stress("--memory", 1)
    assert result.returncode == 0 and "warning: ROCm0 shows no temperature" in result.stderr
    assert "hottest: unknown; most power: unknown; throttling: unknown" in result.stdout


def test_memory_that_is_refused_names_the_flag(stress):
    result = stress(HIP_DOUBLE_FAULT=f"out-of-memory:{3 << 20}")
    assert result.returncode == 1 and "lower --memory" in result.stderr


@pytest.mark.full
@pytest.mark.parametrize("chip", ["gfx1030", "gfx1100", "gfx90a"])
def test_each_family_passes_every_pattern(stress, chip):
    result = stress("--seconds", 10, "--memory", 20, HIP_DOUBLE_CARDS=f"{chip},8")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "words", [["--memory", 0], ["--memory", 100], ["--seconds", -1], ["--size", 300], ["--device", "CPU"]]
)
def test_bad_flags_are_refused(error, words):
    assert words[0] in error("stress", *words)


def test_it_needs_a_gpu(error, tmp_path):
    assert "no GPU" in error("stress", env={"OCHRE_SYSROOT": tmp_path, "CUDA_VISIBLE_DEVICES": ""})
