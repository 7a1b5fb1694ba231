"""`ochre monitor` on built trees, on a stand-in for NVML, and in a pseudo-terminal.

NVML_INCLUDE_DIR may name a folder with NVIDIA's nvml.h, which the stand-in is then compiled against.
"""

import fcntl
import json
import os
import re
import select
import signal
import struct
import subprocess
import termios

import machines
import pytest
from machines import GIB, MIB

PATIENCE_SECONDS = 120
SENSORS = [
    "load_percent",
    "edge_celsius",
    "junction_celsius",
    "memory_celsius",
    "power_watts",
    "power_limit_watts",
    "core_mhz",
    "memory_mhz",
    "throttling",
]


@pytest.fixture
def xtx(tmp_path):
    return machines.build(tmp_path, "rx7900xtx")


@pytest.fixture
def read(output):
    def run(machine, **variables):
        return json.loads(output("monitor", "--once", "--json", env=machine.env | variables))["gpus"]

    return run


@pytest.fixture
def follow(binary):
    """Starts a monitor, and gives its readings of the first card as they come."""
    started = []

    def start(machine):
        command = [binary, "monitor", "--json", "-i", "0.05"]
        started.append(subprocess.Popen(command, env=os.environ | machine.env, stdout=subprocess.PIPE))
        return (json.loads(line)["gpus"][0] for _, line in zip(range(400), started[-1].stdout, strict=False))

    yield start
    for process in started:
        process.kill()
        process.communicate()


def hwmon(machine, index=0):
    return next((machine.device(index) / "hwmon").iterdir())


def add_client(machine, pid, descriptor, client, sizes, card=0, name="llm"):
    identity = f"drm-driver:\tamdgpu\ndrm-client-id:\t{client}\ndrm-pdev:\t{machine.cards[card].address}\n"
    machine.write(f"proc/{pid}/fdinfo/{descriptor}", "pos:\t0\n" + identity + sizes)
    machine.write(f"proc/{pid}/comm", name)
    link(machine, f"proc/{pid}/fd/{descriptor}", f"/dev/dri/renderD{machine.cards[card].minor}")


def link(machine, path, target):
    (machine.root / path).parent.mkdir(parents=True, exist_ok=True)
    (machine.root / path).symlink_to(target)


def holders(card):
    return [tuple(process.values()) for process in card["processes"]]


def test_readings_have_the_right_units(read, xtx):
    assert read(xtx) == [
        {
            "pci_address": "0000:03:00.0",
            "vendor": "AMD",
            "name": "AMD Radeon RX 7900 XTX",
            "integrated": False,
            "state": "awake",
            "problem": None,
            "load_percent": 3,
            "memory_used_bytes": 128 * MIB,
            "memory_total_bytes": 24 * GIB,
            "host_used_bytes": 64 * MIB,
            "host_total_bytes": 16786171904,
            "edge_celsius": 40,
            "edge_critical_celsius": 100,
            "junction_celsius": 45,
            "junction_critical_celsius": 110,
            "memory_celsius": 50,
            "memory_critical_celsius": 108,
            "power_watts": 68,
            "power_limit_watts": 290,
            "core_mhz": 500,
            "memory_mhz": 1249,
            "throttling": None,
            "processes": [],
        }
    ]


def test_temperatures_are_found_by_label(read, xtx):
    xtx.write(hwmon(xtx) / "temp1_label", "junction")
    (hwmon(xtx) / "temp2_label").unlink()
    (card,) = read(xtx)
    assert (card["edge_celsius"], card["junction_celsius"]) == (None, 40)


def test_power_and_clocks_have_a_second_source(read, xtx):
    (hwmon(xtx) / "power1_average").unlink()
    (hwmon(xtx) / "freq1_input").unlink()
    xtx.write(hwmon(xtx) / "power1_input", 3142000)
    xtx.write(xtx.device(0) / "pp_dpm_sclk", "S: 19Mhz *\n0: 500Mhz \n1: 2482Mhz ")
    (card,) = read(xtx)
    assert (card["power_watts"], card["core_mhz"]) == (3.142, 19)


def test_an_apu_has_only_an_edge_temperature(read, output, tmp_path):
    laptop = machines.build(tmp_path, "laptop")
    facts = [(card["integrated"], card["edge_celsius"], card["junction_celsius"]) for card in read(laptop)]
    assert facts == [(False, 40, 45), (True, 40, None)]
    text = output("monitor", "--once", env=laptop.env)
    assert re.findall(r"junction +(.*)", text) == ["45 C", "unknown"]
    assert re.findall(r"power +(.*)", text) == ["4 / 80 W", "9 W"]
    assert "128 / 512 MiB" in text and "0.1 / 8.0 GiB" in text and "\x1b" not in text


@pytest.mark.parametrize("damage", ["absent", "empty", "garbled", "unreadable"])
def test_a_missing_sensor_is_unknown_and_never_zero(read, output, xtx, damage):
    for path in [*hwmon(xtx).iterdir(), xtx.device(0) / "gpu_busy_percent"]:
        if not path.name.endswith("label"):
            path.unlink()
            if damage == "unreadable":
                path.mkdir()
            elif damage != "absent":
                path.write_text("" if damage == "empty" else "12 monkeys\n")
    (card,) = read(xtx)
    assert {card[name] for name in SENSORS} == {None}
    assert output("monitor", "--once", env=xtx.env).count("unknown") == 8


def test_a_card_without_its_driver_and_a_machine_without_a_card(read, output, tmp_path):
    (card,) = read(machines.build(tmp_path / "tree", "no_driver"))
    assert "ochre doctor" in card["problem"] and card["memory_total_bytes"] is None
    assert "No GPU was found" in output("monitor", "--once", env={"OCHRE_SYSROOT": tmp_path})


@pytest.mark.parametrize(
    ("version", "status", "junction", "causes"),
    [
        ((1, 3), 0, 45, []),
        ((1, 3), 1 | 1 << 36, 45, ["power"]),
        ((1, 3), 1 << 36, 108, ["temperature"]),
        ((2, 2), 1 << 16 | 1 << 32 | 1 << 57, 45, ["current", "temperature", "other"]),
        ((1, 3), 2**64 - 1, 45, None),
        ((3, 0), 1, 45, None),
    ],
)
def test_throttling_comes_from_the_table_of_metrics(read, xtx, version, status, junction, causes):
    size = 120 if version[0] == 1 else 128
    table = struct.pack("<HBB", size, *version).ljust(size - 8, b"\xff") + struct.pack("<Q", status)
    (xtx.device(0) / "gpu_metrics").write_bytes(table)
    xtx.write(hwmon(xtx) / "temp2_input", junction * 1000)
    assert read(xtx)[0]["throttling"] == causes


def test_a_sleeping_card_is_not_read(read, xtx):
    xtx.write(xtx.device(0) / "power/runtime_status", "suspended")
    for path in [xtx.device(0) / "gpu_busy_percent", hwmon(xtx) / "temp1_input"]:
        path.unlink()
        os.mkfifo(path)  # opening it would never return
    (card,) = read(xtx)
    assert (card["state"], card["memory_total_bytes"]) == ("asleep", 24 * GIB)
    assert {card[name] for name in SENSORS} == {None}


@pytest.mark.parametrize("has_slept", [True, False])
def test_an_idle_card_is_left_to_fall_asleep(follow, xtx, has_slept):
    settings = {"control": "auto", "autosuspend_delay_ms": 10**7, "runtime_suspended_time": int(has_slept)}
    for name, value in settings.items():
        xtx.write(xtx.device(0) / "power" / name, value)
    xtx.write(xtx.device(0) / "gpu_busy_percent", 0)
    readings = follow(xtx)
    assert [next(readings)["state"] for _ in range(3)] == ["awake"] + 2 * ["resting" if has_slept else "awake"]
    xtx.write(xtx.device(0) / "gpu_busy_percent", 80)
    xtx.write(xtx.device(0) / "mem_info_vram_used", GIB)
    assert any(card["load_percent"] == 80 for card in readings)


def test_processes_are_counted_once_for_each_client(read, tmp_path):
    laptop = machines.build(tmp_path, "laptop")
    modern = "drm-resident-vram:\t3 MiB\ndrm-memory-vram:\t3072 KiB\ndrm-resident-gtt:\t0\namd-evicted-vram:\t8 KiB"
    for descriptor, client in [(3, 7), (4, 7), (5, 8)]:
        add_client(laptop, 50, descriptor, client, modern)
    add_client(laptop, 60, 3, 9, "drm-memory-vram:\t1048576 KiB\ndrm-memory-gtt: \t2048 KiB", name="older")
    add_client(laptop, 60, 4, 10, "drm-memory-vram:\t4 KiB\ndrm-memory-gtt: \t0 KiB", card=1, name="older")
    add_client(laptop, 70, 3, 11, "drm-memory-vram:\t0 KiB\ndrm-memory-gtt: \t0 KiB")
    discrete, integrated = read(laptop)
    assert holders(discrete) == [(60, "older", GIB, 2 * MIB, None), (50, "llm", 6 * MIB, 0, 16384)]
    assert holders(integrated) == [(60, "older", 4096, 0, None)]


def test_kfd_adds_other_users_processes_except_in_a_container(read, xtx):
    add_client(xtx, 50, 3, 7, "drm-memory-vram:\t2048 KiB\ndrm-memory-gtt: \t0 KiB")
    xtx.write("proc/90/comm", "theirs")
    for pid, size in [(50, 2 * MIB), (90, 5 * GIB), (91, 0)]:
        xtx.write(f"sys/class/kfd/kfd/proc/{pid}/vram_{xtx.cards[0].gpu_id}", size)
    ours = (50, "llm", 2 * MIB, 0, None)
    assert holders(read(xtx)[0]) == [(90, "theirs", 5 * GIB, None, None), ours]
    link(xtx, "proc/self/ns/pid", "pid:[4026532999]")
    assert holders(read(xtx)[0]) == [ours]


def test_a_process_name_cannot_command_the_terminal(output, xtx):
    add_client(xtx, 50, 3, 7, "drm-memory-vram:\t4 KiB\namd-evicted-vram:\t2 MiB")
    (xtx.root / "proc/50/comm").write_bytes(b"a\x1b[2J\xc2\x9b\xff\n")
    assert "a?[2J???  2.00 MiB moved to the host" in output("monitor", "--once", env=xtx.env)
    text = output("monitor", "--once", "--json", env=xtx.env)
    assert text.isascii() and json.loads(text)["gpus"][0]["processes"][0]["name"] == "a\x1b[2J\x9b\ufffd"


@pytest.mark.parametrize("interval", ["0", "soon", "nan"])
def test_a_bad_interval_is_refused(error, interval):
    assert "-i" in error("monitor", "--once", "-i", interval)


@pytest.fixture(scope="module")
def nvml(root, tmp_path_factory):
    library = tmp_path_factory.mktemp("nvml") / "libnvidia-ml.so.1"
    headers = ["-I", os.environ["NVML_INCLUDE_DIR"]] if "NVML_INCLUDE_DIR" in os.environ else []
    source = root / "tests/system/nvml_double.c"
    subprocess.run(["clang", "-shared", "-fPIC", "-fuse-ld=lld", *headers, source, "-o", library], check=True)
    return {"OCHRE_NVML_LIBRARY": library}


@pytest.fixture
def h100(tmp_path):
    machine = machines.Machine(tmp_path, [], driver=False)
    machine.add_to_bus("0001:ab:02.0", 0x10DE, 0x2330, driver="nvidia")
    machine.write("proc/700/comm", "trainer")
    return machine


def test_nvidia_cards_are_read_through_nvml(read, h100, nvml):
    (card,) = read(h100, **nvml)
    assert (card["pci_address"], card["name"]) == ("0001:ab:02.0", "NVIDIA H100 80GB HBM3")
    assert [card[name] for name in SENSORS] == [97, 61, None, 70, 650.5, 700, 1980, 2619, ["power", "temperature"]]
    assert (card["edge_critical_celsius"], card["memory_critical_celsius"]) == (89, 95)
    assert (card["memory_used_bytes"], card["memory_total_bytes"]) == (5 * GIB, 80 * GIB)
    assert holders(card) == [(700, "trainer", 4 * GIB, None, None), (12, None, None, None, None)]
    assert len(read(h100, **nvml, NVML_DOUBLE_FAULT="crowd")[0]["processes"]) == 101


def test_in_a_container_nvml_numbers_may_be_the_hosts(read, h100, nvml):
    link(h100, "proc/self/ns/pid", "pid:[4026532999]")
    assert read(h100, **nvml)[0]["processes"][0]["name"] is None
    link(h100, "proc/700/fd/9", "/dev/nvidia0")
    assert read(h100, **nvml)[0]["processes"][0]["name"] == "trainer"


def test_failures_of_nvml_leave_the_sensors_unknown(read, h100, nvml):
    for variables, problem in [
        ({**nvml, "NVML_DOUBLE_FAULT": "sensors"}, None),
        ({**nvml, "NVML_DOUBLE_FAULT": "start"}, "NVML does not start"),
        ({"OCHRE_NVML_LIBRARY": h100.root / "absent.so"}, "NVML does not load"),
    ]:
        (card,) = read(h100, **variables)
        assert {card[name] for name in [*SENSORS, "memory_used_bytes"]} == {None}
        assert (card["problem"] and card["problem"].split(" (")[0]) == problem


def test_nvml_is_not_started_for_a_sleeping_card(read, h100, nvml):
    h100.write("sys/bus/pci/devices/0001:ab:02.0/power/runtime_status", "suspended")
    (card,) = read(h100, **nvml, NVML_DOUBLE_FAULT="start")
    assert (card["state"], card["problem"]) == ("asleep", None)


class LiveView:
    def __init__(self, binary, machine, locale):
        self.terminal, self.side = os.openpty()
        self.settings = termios.tcgetattr(self.side)
        self.resize(24, 100)
        self.process = subprocess.Popen(
            [binary, "monitor", "-i", "0.05"],
            stdin=self.side,
            stdout=self.side,
            env=os.environ | machine.env | {"TERM": "xterm", "LC_ALL": locale},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        self.unread = b""

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.side, (rows, columns))

    def until(self, mark):
        while mark not in self.unread:
            assert select.select([self.terminal], [], [], PATIENCE_SECONDS)[0], self.unread
            self.unread += os.read(self.terminal, 65536)
        before, _, self.unread = self.unread.partition(mark)
        return before.decode()

    def frame(self, is_wanted):
        """The rows of the first frame that is wanted, less their colours."""
        for _ in range(400):
            rows = re.sub(r"\x1b\[[\d?]*[mKhl]", "", self.until(b"\x1b[1;1H"))
            if rows and is_wanted(rows := re.split(r"\x1b\[\d+;1H", rows)):
                return rows
        pytest.fail("\n".join(rows))

    def showing(self, pattern):
        return self.frame(lambda rows: re.search(pattern, "\n".join(rows)))


@pytest.fixture
def live(binary):
    views = []

    def start(machine, locale="C.UTF-8"):
        views.append(LiveView(binary, machine, locale))
        views[-1].showing("q quits")
        return views[-1]

    yield start
    for view in views:
        view.process.kill()
        view.process.wait()
        os.close(view.terminal)
        os.close(view.side)


@pytest.mark.parametrize("way", [b"q", b"\x03", signal.SIGTERM, signal.SIGHUP])
def test_the_terminal_is_restored(live, xtx, way):
    view = live(xtx)
    assert termios.tcgetattr(view.side) != view.settings
    os.write(view.terminal, way) if isinstance(way, bytes) else view.process.send_signal(way)
    view.until(b"\x1b[?7h\x1b[?25h\x1b[?1049l")
    assert view.process.wait(PATIENCE_SECONDS) == 0
    assert termios.tcgetattr(view.side) == view.settings


@pytest.mark.parametrize(("locale", "rise"), [("C.UTF-8", "▁ ?▇"), ("C", "_ ?#")])
def test_graphs_follow_the_sensors(live, xtx, locale, rise):
    view = live(xtx, locale)
    xtx.write(xtx.device(0) / "gpu_busy_percent", 100)
    view.showing(rf"load +100 % .*{rise}")


def test_the_view_fits_any_window_and_scrolls(live, tmp_path):
    view = live(machines.build(tmp_path, "laptop"))
    for height, width in [(30, 200), (24, 78), (12, 45), (5, 20), (1, 1), (8, 60)]:
        view.resize(height, width)
        view.frame(lambda rows, height=height: len(rows) == height)
        assert max(map(len, view.frame(lambda _: True))) <= width
    os.write(view.terminal, b"\x1b[6~")
    assert "AMD Radeon 680M" in view.showing("lines 8-14 of 23")[5]
