"""Hosts on one machine: network namespaces, joined by a switch that delays each packet. It needs root and iproute2.

The switch is a thread over TUN devices, since not every kernel has netem.
"""

import fcntl
import os
import select
import shlex
import struct
import subprocess
import threading
import time
from collections import deque
from pathlib import Path

TUNSETIFF, IFF_TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
NETWORK = "10.77.0"


def ip(*words: object) -> None:
    subprocess.run(["ip", *map(str, words)], check=True, capture_output=True)


class Hosts:
    def __init__(self, count: int, folder: Path, delay_seconds: float = 0) -> None:
        self.addresses = [f"{NETWORK}.{host + 1}" for host in range(count)]
        self.bytes_switched = 0
        self._prefix = f"ochre{os.getpid()}-"
        self._delay = delay_seconds
        self._ports: list[int] = []
        self._is_closing = False
        self._switch = threading.Thread(target=self._forward)
        # It stands in for ssh. A name of its own, and UCX_TLS, keep MPI from taking shared memory.
        self.shell = folder / "shell"
        self.shell.write_text(
            '#!/bin/sh\nexport UCX_TLS=tcp,self\nwhile [ "${1#-}" != "$1" ]; do shift; done\nhost=${1##*.}; shift\n'
            f'exec ip netns exec {self._prefix}$host unshare --uts sh -c "hostname {NETWORK}.$host; $*"\n'
        )
        self.shell.chmod(0o755)

    def __enter__(self) -> "Hosts":
        try:
            for number, address in enumerate(self.addresses, 1):
                self._add_host(f"{self._prefix}{number}", address)
        except BaseException:
            self.__exit__()
            raise
        self._switch.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closing = True
        if self._switch.is_alive():
            self._switch.join()
        for number, port in enumerate(self._ports, 1):
            os.close(port)
            subprocess.run(["ip", "netns", "delete", f"{self._prefix}{number}"], capture_output=True)

    def on(self, host: int, *command: object) -> list[str]:
        return [str(self.shell), self.addresses[host], "exec " + shlex.join(map(str, command))]

    def mpirun(self, prefix: Path) -> list[str]:
        """The start of a command that runs one rank on each host, with the Open MPI or the MPICH under `prefix`."""
        names = ",".join(self.addresses)
        if (prefix / "bin/ompi_info").exists():
            options = ["--allow-run-as-root", "--host", names, "--bind-to", "none", "--prefix", str(prefix)]
            options += ["--output", ":raw"]
            options += ["--prtemca", "plm_ssh_agent", str(self.shell), "--prtemca", "plm_ssh_no_tree_spawn", "1"]
        else:
            options = ["-hosts", names, "-launcher", "ssh", "-launcher-exec", str(self.shell), "-iface", "wire"]
        return [str(prefix / "bin/mpirun"), "-n", str(len(self.addresses)), *options]

    def _add_host(self, name: str, address: str) -> None:
        self._ports.append(os.open("/dev/net/tun", os.O_RDWR | os.O_CLOEXEC))
        fcntl.ioctl(self._ports[-1], TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TUN_WITHOUT_HEADER))
        ip("netns", "add", name)
        ip("link", "set", name, "netns", name)
        ip("-n", name, "link", "set", name, "name", "wire", "mtu", 9000, "txqueuelen", 10000)
        ip("-n", name, "address", "add", f"{address}/24", "dev", "wire")
        for device in ("wire", "lo"):
            ip("-n", name, "link", "set", device, "up")

    def _forward(self) -> None:
        waiting: deque[tuple[float, bytes]] = deque()
        while not self._is_closing:
            pause = max(waiting[0][0] - time.monotonic(), 0) if waiting else 0.2
            for port in select.select(self._ports, [], [], pause)[0]:
                waiting.append((time.monotonic() + self._delay, os.read(port, 65536)))
            while waiting and waiting[0][0] <= time.monotonic():
                packet = waiting.popleft()[1]
                # The last byte of an IPv4 packet's destination.
                if packet[0] >> 4 == 4 and 1 <= packet[19] <= len(self._ports):
                    self.bytes_switched += os.write(self._ports[packet[19] - 1], packet)
