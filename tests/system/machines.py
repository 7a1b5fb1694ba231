"""Trees of sysfs files that describe machines, for OCHRE_SYSROOT.

Ids, unit counts, labels, limits and the sizes given to the byte are values published for those cards or their siblings.
Sizes in whole GiB are nominal, and addresses and present readings are made up where no capture has them.
"""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

GIB = 1 << 30
MIB = 1 << 20


@dataclass(frozen=True)
class Card:
    name: str
    target: str
    target_version: int
    device_id: int
    simds: int
    location: int
    vram: int
    gtt: int
    simds_per_unit: int = 2
    integrated: bool = False
    unique_id: int = 0
    critical: dict = field(default_factory=lambda: {"edge": 100, "junction": 110, "mem": 108})
    hwmon: dict = field(default_factory=dict)
    properties: dict = field(default_factory=dict)
    minor: int = 128  # `build` numbers these two
    gpu_id: int = 0

    @property
    def address(self):
        return f"0000:{self.location >> 8:02x}:{self.location >> 3 & 31:02x}.{self.location & 7}"

    @property
    def runtime_bytes(self):
        return max(self.vram, self.gtt) if self.integrated else self.vram


def apu(*values, **more):
    sensors = {"power1_average": 9087000, "power1_input": 9087000}
    return Card(*values, integrated=True, critical={"edge": None}, hwmon=sensors, **more)


def power(average, cap, memory_mhz):
    return {"power1_average": average, "power1_cap": cap, "freq2_input": memory_mhz * 10**6}


WAVE_SAVE = {"cwsr_size": 30699520, "ctl_stack_size": 28672}
RX_6700S = Card("AMD Radeon RX 6700S", "gfx1032", 100302, 0x73EF, 56, 768, 8 * GIB, 16786171904,
                hwmon=power(4000000, 80000000, 875))  # fmt: skip
RADEON_680M = apu("AMD Radeon 680M", "gfx1035", 100305, 0x1681, 24, 1792, 512 * MIB, 16441004032)
RX_7900_XTX = Card("AMD Radeon RX 7900 XTX", "gfx1100", 110000, 29772, 192, 768, 24 * GIB, 16786171904,
                   unique_id=0x5AE0C1D2B3A49586, hwmon=power(68000000, 290000000, 1249))  # fmt: skip
R9700 = Card("AMD Radeon AI PRO R9700", "gfx1201", 120001, 30033, 128, 768, 32 * GIB, 48 * GIB,
             unique_id=0x1F2E3D4C5B6A7988, critical={"edge": 110, "junction": 110, "mem": 108},
             hwmon=power(49000000, 200000000, 1258), properties=WAVE_SAVE)  # fmt: skip
DESKTOP_IGPU = apu("AMD Radeon Graphics", "gfx1036", 100306, 5056, 4, 4864, 512 * MIB, 48 * GIB)
STRIX_HALO = apu("AMD Radeon 8060S", "gfx1151", 110501, 5510, 80, 50688, 4294967296, 103079215104)
MI210 = Card("AMD Instinct MI210", "gfx90a", 90010, 29711, 416, 25344, 64 * GIB, 128 * GIB, simds_per_unit=4,
             hwmon=power(42000000, 300000000, 1600))  # fmt: skip

MACHINES = {
    "laptop": {"cards": [RX_6700S, RADEON_680M]},
    "rx7900xtx": {"cards": [RX_7900_XTX]},
    "r9700": {"cards": [R9700, DESKTOP_IGPU], "ram": 96 * GIB},
    "strix_small": {"cards": [STRIX_HALO], "ram": 124 * GIB},
    "strix_large": {"cards": [replace(STRIX_HALO, vram=96 * GIB, gtt=16 * GIB)]},
    "mi210": {"cards": [MI210], "ram": 256 * GIB},
    "no_permission": {"cards": [RX_7900_XTX], "permitted": False},
    "no_driver": {"cards": [RX_7900_XTX], "driver": False},
}


class Machine:
    """`permitted=False` shuts the device nodes to their owner, but root must also give up CAP_DAC_OVERRIDE."""

    def __init__(self, root, cards, ram=32 * GIB, kernel="6.18.4", driver=True, permitted=True):
        self.root = Path(root)
        self.cards = [replace(card, minor=128 + i, gpu_id=40000 + 1111 * i) for i, card in enumerate(cards)]
        self.listed = self.cards if driver and permitted else []
        self.write("proc/sys/kernel/osrelease", kernel)
        self.set_memory(ram, ram - 4 * GIB)
        self.write("etc/os-release", 'NAME="Ubuntu"\nID=ubuntu\nID_LIKE=debian')
        self.write("etc/group", f"render:x:{os.getgid()}:")
        self.write("usr/share/libdrm/amdgpu.ids", "\n".join(f"{c.device_id:04X},\tC0,\t{c.name}" for c in cards))
        for card in self.cards:
            self.add_to_bus(card.address, 0x1002, card.device_id, 0x038000 if card.simds_per_unit == 4 else 0x030000)
        if not driver:
            return
        self.write("sys/module/amdgpu/initstate", "live")
        self.write("sys/module/ttm/parameters/pages_limit", max((card.gtt for card in cards), default=0) // 4096)
        self.write_node(0, 0, {"cpu_cores_count": 16, "simd_count": 0, "gfx_target_version": 0})
        for i in range(len(cards)):
            self.bind(i)
        for node in ["kfd", *(f"dri/renderD{card.minor}" for card in self.cards)]:
            self.write(f"dev/{node}", "").chmod(0o660 if permitted else 0o060)

    @property
    def env(self):
        """The variables that show the program this tree, and the HIP double its cards."""
        cards = ";".join(f"{c.target},{c.runtime_bytes // MIB},{c.address},{c.name}" for c in self.listed)
        return {"OCHRE_SYSROOT": str(self.root), "HIP_DOUBLE_CARDS": cards}

    def device(self, index):
        return self.root / "sys/bus/pci/devices" / self.cards[index].address

    def write(self, path, value):
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{value}\n")
        return path

    def link(self, path, target):
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        (self.root / target).mkdir(parents=True, exist_ok=True)
        path.symlink_to(os.path.relpath(self.root / target, path.parent))

    def set_memory(self, total, available):
        self.write("proc/meminfo", f"MemTotal: {total >> 10:14} kB\nMemAvailable: {available >> 10:10} kB")

    def add_to_bus(self, address, vendor, device, kind=0x030000, driver=None):
        folder = Path("sys/bus/pci/devices") / address
        for name, value in {"class": kind, "vendor": vendor, "device": device, "revision": 0xC0}.items():
            self.write(folder / name, f"{value:#06x}")
        if driver:
            self.link(folder / "driver", f"sys/bus/pci/drivers/{driver}")

    def write_node(self, number, gpu_id, properties):
        folder = Path(f"sys/class/kfd/kfd/topology/nodes/{number}")
        self.write(folder / "gpu_id", gpu_id)
        self.write(folder / "name", "ip discovery" if gpu_id else "")
        self.write(folder / "properties", "\n".join(f"{key} {value}" for key, value in properties.items()))

    def bind(self, index):
        card, device = self.cards[index], self.device(index)
        self.link(device / "driver", "sys/bus/pci/drivers/amdgpu")
        self.link(f"sys/class/drm/renderD{card.minor}/device", device)
        (device / f"drm/renderD{card.minor}").mkdir(parents=True)
        files = {
            "mem_info_vram_total": card.vram,
            "mem_info_vram_used": 128 * MIB,
            "mem_info_gtt_total": card.gtt,
            "mem_info_gtt_used": 64 * MIB,
            "gpu_busy_percent": 3,
            "power_dpm_force_performance_level": "auto",
        }
        sensors = {"name": "amdgpu", "freq1_input": 500 * 10**6, **card.hwmon}
        sensors |= {"freq1_label": "sclk"} | ({"freq2_label": "mclk"} if "freq2_input" in sensors else {})
        for number, (label, critical) in enumerate(card.critical.items(), 1):
            sensors |= {f"temp{number}_label": label, f"temp{number}_input": 35000 + 5000 * number}
            sensors |= {f"temp{number}_crit": critical * 1000} if critical else {}
        for name, value in (files | {f"hwmon/hwmon{index + 2}/{key}": v for key, v in sensors.items()}).items():
            self.write(device / name, value)
        properties = {
            "cpu_cores_count": 0,
            "simd_count": card.simds,
            "simd_per_cu": card.simds_per_unit,
            "gfx_target_version": card.target_version,
            "vendor_id": 4098,
            "device_id": card.device_id,
            "location_id": card.location,
            "domain": 0,
            "drm_render_minor": card.minor,
            "unique_id": card.unique_id,
            "local_mem_size": 0,
        }
        self.write_node(index + 1, card.gpu_id, properties | card.properties)


def build(root, name, **changes):
    return Machine(root, **{**MACHINES[name], **changes})
