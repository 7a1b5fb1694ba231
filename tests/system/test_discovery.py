"""`devices`, `doctor` and the choice of a card, on described machines with the HIP double as their runtime."""

import ctypes
import json
import os
from dataclasses import replace

import machines
import pytest
from machines import GIB

CHECKS = ["driver", "device nodes", "access", "variables", "runtime library", "code object", "test kernel", "bandwidth"]
UNSET = dict.fromkeys(["HSA_OVERRIDE_GFX_VERSION", *(f"{name}_VISIBLE_DEVICES" for name in ("ROCR", "HIP", "CUDA"))])
# The test build has no kernels for the real integrated chips of these two machines.
BUILT_IGPU = replace(machines.DESKTOP_IGPU, target="gfx1151", target_version=110501)
SECOND_CARD = replace(machines.RX_7900_XTX, location=1024)


def obey_file_modes():
    drop_from_bounding_set, dac_override = 24, 1
    if os.getuid() == 0 and ctypes.CDLL(None).prctl(drop_from_bounding_set, dac_override, 0, 0, 0) != 0:
        raise PermissionError("root cannot give up CAP_DAC_OVERRIDE")


@pytest.fixture
def on(ochre, doubles, tmp_path_factory):
    def run(machine, *args, **variables):
        state = {"OCHRE_HIP_LIBRARY": doubles / "libhip_double.so", "XDG_CACHE_HOME": tmp_path_factory.getbasetemp()}
        env = UNSET | state | machine.env | variables
        return ochre(*args, executable=doubles / "ochre_sanitized", env=env, preexec_fn=obey_file_modes)

    return run


@pytest.fixture
def devices(on):
    return lambda machine, **variables: json.loads(on(machine, "devices", "--json", **variables).stdout)


@pytest.fixture
def failure(on):
    """The first failure that `doctor` finds, with every check before it passed and every one after it skipped."""

    def run(machine, **variables):
        result = on(machine, "doctor", "--json", **variables)
        report = json.loads(result.stdout)
        first = report["first_failure"]
        assert (result.returncode, report["ok"]) == (1, False) and first["detail"] in result.stderr
        place = CHECKS.index(first["check"])
        statuses = [check["status"] for check in report["cards"][0]["checks"]]
        assert statuses == ["ok"] * place + ["failed"] + ["skipped"] * (len(CHECKS) - place - 1)
        return first

    return run


@pytest.fixture
def chosen(on, model):
    """The cards that a load would take."""

    def run(machine, *flags, **variables):
        result = on(machine, "fit", "-m", model, "--json", *flags, **variables)
        assert result.returncode == 0, result.stderr
        return [device["description"] for device in json.loads(result.stdout)["devices"]]

    return run


@pytest.fixture
def xtx(tmp_path):
    return machines.build(tmp_path, "rx7900xtx")


@pytest.fixture
def three(tmp_path):
    return machines.Machine(tmp_path, [BUILT_IGPU, SECOND_CARD, machines.R9700], ram=96 * GIB)


@pytest.mark.parametrize(
    ("name", "cards", "reason"),
    [
        ("laptop", [("gfx1032", "0000:03:00.0", 28, False), ("gfx1035", "0000:07:00.0", 12, True)], "only discrete"),
        ("rx7900xtx", [("gfx1100", "0000:03:00.0", 96, False)], "only GPU"),
        ("r9700", [("gfx1201", "0000:03:00.0", 64, False), ("gfx1036", "0000:13:00.0", 2, True)], "only discrete"),
        ("strix_small", [("gfx1151", "0000:c6:00.0", 40, True)], "only GPU"),
        ("strix_large", [("gfx1151", "0000:c6:00.0", 40, True)], "only GPU"),
        ("mi210", [("gfx90a", "0000:63:00.0", 104, False)], "only GPU"),
    ],
)
@pytest.mark.parametrize("has_runtime", [True, False])
def test_every_card_is_described(devices, tmp_path, name, cards, reason, has_runtime):
    machine = machines.build(tmp_path, name)
    report = devices(machine, **({} if has_runtime else {"OCHRE_HIP_LIBRARY": tmp_path / "absent.so"}))
    listed = report["devices"]
    assert [
        (card["target"], card["pci_address"], card["compute_units"], card["integrated"]) for card in listed
    ] == cards
    assert [card["description"] for card in listed] == [card.name for card in machine.cards]
    assert listed[0]["memory_bytes"] == machine.cards[0].runtime_bytes
    assert listed[0]["default"] and reason in report["reason"]
    assert listed[0]["backends"] == (["HIP"] if has_runtime and name != "laptop" else [])


def test_the_table_has_the_same_facts(on, three):
    lines = on(three, "devices").stdout.splitlines()
    row = " ".join(lines[3].split())
    assert row == "2 ROCm2 gfx1201 0000:03:00.0 32.00 GiB 32.00 GiB discrete HIP AMD Radeon AI PRO R9700"
    assert lines[-1] == "Default: ROCm2, since it is the discrete card with the most memory."
    assert "ROCm2: AMD Radeon AI PRO R9700, gfx1201 (32768 MiB, 32768 MiB free)" in on(three, "--list-devices").stdout


def test_an_integrated_gpu_with_more_memory_is_taken_only_if_named_or_alone(chosen, three):
    assert BUILT_IGPU.runtime_bytes > machines.R9700.runtime_bytes
    assert chosen(three) == [machines.R9700.name]
    assert chosen(three, "-dev", "ROCm0") == chosen(three, HIP_VISIBLE_DEVICES=0) == [BUILT_IGPU.name]


def test_a_broken_discrete_card_does_not_give_way_to_the_integrated_one(on, model, tmp_path):
    machine = machines.Machine(tmp_path, [machines.RX_6700S, BUILT_IGPU])
    result = on(machine, "run", "-m", model, "-p", "a")
    assert result.returncode == 1 and "OCHRE_TARGETS=gfx1032,gfx1151" in result.stderr
    assert "pass --device ROCm1 or cpu" in result.stderr


@pytest.mark.parametrize("word", ["ROCm1", "rocm1", "1", "0000:04:00.0", "04:00.0"])
def test_a_card_is_named_in_three_ways(chosen, three, word):
    assert chosen(three, "-dev", word) == [SECOND_CARD.name]


@pytest.mark.parametrize(
    ("word", "message"),
    [("ROCm3", "choose from ROCm0, ROCm1, ROCm2, cpu"), ("1,04:00.0", "one card twice"), ("0,cpu", "through -ngl")],
)
def test_a_wrong_name_is_refused(on, three, model, word, message):
    result = on(three, "fit", "-m", model, "-dev", word)
    assert result.returncode == 1 and message in result.stderr


@pytest.mark.parametrize("variable", ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"])
def test_hidden_cards_are_listed_and_not_taken(devices, chosen, three, variable):
    assert chosen(three, **{variable: 1}) == [SECOND_CARD.name]
    hidden = [card["problem"]["command"] for card in devices(three, **{variable: 1})["devices"][1:]]
    assert hidden == [f"unset {variable}"] * 2


def test_two_filters_that_leave_nothing_are_explained(on, three, model):
    result = on(three, "doctor", "-dev", "04:00.0", ROCR_VISIBLE_DEVICES=1, HIP_VISIBLE_DEVICES=1)
    assert result.returncode == 1 and "counts among those that ROCR_VISIBLE_DEVICES=1 leaves" in result.stderr
    assert on(three, "run", "-m", model, "-p", "a", HIP_VISIBLE_DEVICES="").returncode == 1


def test_an_override_is_judged_against_the_hardware(on, failure, xtx, model, tmp_path):
    assert on(xtx, "devices", HSA_OVERRIDE_GFX_VERSION="11.0.0").stderr == ""
    laptop = machines.Machine(tmp_path / "laptop", [machines.RX_6700S])
    result = on(laptop, "fit", "-m", model, HSA_OVERRIDE_GFX_VERSION="10.3.0")
    assert result.returncode == 0
    assert (
        "warning: HSA_OVERRIDE_GFX_VERSION=10.3.0 makes the gfx1032 at 0000:03:00.0 pass for a gfx1030" in result.stderr
    )
    for version, detail in [("10.3.0", "whose code it cannot run"), ("gfx1100", "is not of the form 11.0.0")]:
        found = failure(xtx, HSA_OVERRIDE_GFX_VERSION=version)
        assert detail in found["detail"] and found["command"] == "unset HSA_OVERRIDE_GFX_VERSION"


def test_an_apu_says_how_to_raise_its_pool(devices, tmp_path):
    machine = machines.build(tmp_path, "strix_small")
    assert f"ttm.pages_limit={108 * GIB // 4096}" in devices(machine)["devices"][0]["memory_advice"]
    machine.set_memory(124 * GIB, 20 * GIB)
    card = devices(machine)["devices"][0]
    assert card["free_bytes"] == 20 * GIB and "close other programs" in card["memory_advice"]


def test_a_sound_card_passes_every_check_in_order(on, xtx):
    result = on(xtx, "doctor")
    assert result.returncode == 0 and result.stdout.endswith("1 GPU is ready.\n")
    assert [line[12:27].strip() for line in result.stdout.splitlines() if line.startswith("  ok ")] == CHECKS


def test_a_machine_with_no_gpu_is_healthy(on, tmp_path):
    result = on(machines.Machine(tmp_path, [], driver=False), "doctor", OCHRE_HIP_LIBRARY=None)
    assert result.returncode == 0 and "models run on the CPU" in result.stdout


def test_a_missing_driver_is_traced_to_its_cause(failure, tmp_path):
    machine = machines.build(tmp_path, "no_driver")
    found = failure(machine)
    assert (found["check"], found["command"]) == ("driver", "sudo modprobe amdgpu")
    machine.write("etc/modprobe.d/gpu.conf", "blacklist amdgpu")
    assert "/etc/modprobe.d/gpu.conf bans amdgpu" in failure(machine)["detail"]
    machine.write("proc/cmdline", "ro nomodeset quiet")
    assert "started with nomodeset" in failure(machine)["detail"]


@pytest.mark.parametrize(
    ("marker", "command"),
    [
        ("etc/hostname", "sudo usermod -aG render $USER"),
        (".dockerenv", f"docker run --group-add {os.getgid()} ..."),
        ("run/.containerenv", "podman run --group-add keep-groups ..."),
    ],
)
def test_missing_permission_has_a_cure_for_each_setting(failure, tmp_path, marker, command):
    machine = machines.build(tmp_path, "no_permission")
    machine.write(marker, "")
    found = failure(machine)
    assert (found["check"], found["command"]) == ("access", command)


def test_a_container_without_the_nodes_gets_the_flags(failure, xtx):
    xtx.write(".dockerenv", "")
    (xtx.root / "dev/kfd").unlink()
    found = failure(xtx, HIP_DOUBLE_FAULT="no-device")
    assert (found["check"], found["command"]) == ("device nodes", "docker run --device /dev/kfd --device /dev/dri ...")


def test_wsl_needs_no_topology(devices, failure, tmp_path):
    machine = machines.Machine(tmp_path, [], kernel="6.6.87.2-microsoft-standard-WSL2", driver=False)
    machine.write("dev/dxg", "")
    assert devices(machine, HIP_DOUBLE_CARDS="gfx1100")["chosen"] == "ROCm0"
    found = failure(machine)
    assert found["check"] == "runtime library" and "AMD's driver in Windows" in found["cure"]


@pytest.mark.parametrize(
    ("kernel", "is_enough"),
    [("6.18.3", False), ("6.18.4", True), ("7.0.1", True), ("6.14.0-1017-oem", False), ("6.14.0-1018-oem", True),
     ("6.17.0-9-generic", False), ("6.17.0-19-generic", True)],
)  # fmt: skip
def test_gfx1151_needs_a_new_kernel(on, tmp_path, kernel, is_enough):
    warnings = on(machines.build(tmp_path, "strix_small", kernel=kernel), "devices").stderr
    assert ("boot Linux 6.18.4 or later" not in warnings) == is_enough


def test_doctor_fails_on_an_old_kernel_for_gfx1151(failure, tmp_path):
    assert failure(machines.build(tmp_path, "strix_small", kernel="6.8.0-52-generic"))["check"] == "driver"


@pytest.mark.parametrize(
    ("variables", "check", "cause"),
    [
        ({"OCHRE_HIP_LIBRARY": "/absent/libamdhip64.so"}, "runtime library", "cannot open"),
        ({"HIP_DOUBLE_FAULT": "no-device"}, "runtime library", "finds no device"),
        ({"HIP_DOUBLE_FAULT": "wrong-code"}, "code object", "kernels"),
        ({"HIP_DOUBLE_FAULT": "out-of-memory:4096"}, "test kernel", "out of memory"),
    ],
)
def test_a_failing_runtime_stops_a_run_and_is_diagnosed(on, failure, xtx, model, variables, check, cause):
    found = failure(xtx, **variables)
    assert found["check"] == check and cause in found["detail"] and found["cure"]
    result = on(xtx, "run", "-m", model, "-p", "a", "-c", 64, **variables)
    assert (result.returncode, result.stdout) == (1, "") and cause in result.stderr
