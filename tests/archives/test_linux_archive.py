"""The Linux archives, in a root file system that has only glibc 2.28, the certificates and a name server's address."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import machines
import pytest
from pack import COMPLETIONS, LLAMA_PROGRAMS

pytestmark = pytest.mark.full

GLIBC = "ld-linux-x86-64.so.2 libc.so.6 libdl.so.2 libm.so.6 libpthread.so.0 libresolv.so.2 librt.so.1"
NAME_LOOKUP = "libnss_dns.so.2 libnss_files.so.2"
SETTINGS = "/etc/hosts /etc/resolv.conf /etc/ssl/certs/ca-certificates.crt"
# Runs "$@" with $0 as its root.
ENTER = 'mount --rbind /proc "$0/proc" && mount --rbind /dev "$0/dev" && exec unshare --root "$0" "$@"'
APART = ["unshare", "--map-root-user", "--mount"]


class BareSystem:
    def __init__(self, archive):
        if subprocess.run([*APART, "true"]).returncode != 0:
            pytest.skip("this user may not make a mount namespace")
        self.archive, self.root = archive, archive.parent.parent
        sysroot = Path(shutil.which("clang++")).parent.parent / "x86_64-conda-linux-gnu/sysroot"
        assert (sysroot / "lib64/libc-2.28.so").exists()
        for folder in ("lib64", "etc/ssl/certs", "proc", "dev"):
            (self.root / folder).mkdir(parents=True)
        for name in f"{GLIBC} {NAME_LOOKUP}".split():
            shutil.copy(sysroot / "lib64" / name, self.root / "lib64")
        for name in filter(os.path.exists, SETTINGS.split()):
            shutil.copy(name, self.root / name[1:])

    def run(self, name, *args, **variables):
        program = Path("/") / self.archive.relative_to(self.root) / "bin" / name
        proxies = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
        env = {"PATH": os.defpath, "HOME": "/home/Zoë", **proxies, **variables}
        command = [*APART, "sh", "-c", ENTER, self.root, program, *args]
        result = subprocess.run(command, env=env, input="", capture_output=True, text=True, timeout=900)
        assert result.returncode == 0, result.stderr
        return result.stdout


@pytest.fixture(scope="module")
def bare(unpack):
    return BareSystem(unpack("ochre-linux-x86_64.tar.xz"))


def test_it_is_under_40_mb(bare, root):
    assert (root / "dist/ochre-linux-x86_64.tar.xz").stat().st_size < 40e6


def test_it_tells_its_commit_and_targets(bare):
    assert re.search(r"^version: \d+ \(\w+\)$.*^targets: .*vulkan cpu$", bare.run("ochre", "--version"), re.M | re.S)


@pytest.mark.parametrize("name", LLAMA_PROGRAMS)
def test_a_link_is_its_command(bare, name):
    assert bare.run(name, "--help") == bare.run("ochre", name, "--help")


def test_it_has_completions(bare):
    for shell, path in COMPLETIONS.items():
        assert (bare.archive / path).read_text() == bare.run("ochre", "completions", shell)


def test_every_library_has_a_licence(bare):
    listing = (bare.archive / "third-party/README.txt").read_text()
    owners = {
        file: package
        for package, files in re.findall(r"^(\S+) .*\): (.*)", listing, re.M)
        for file in files.split(", ")
    }
    for library in set(os.listdir(bare.archive / "lib")) - {"libpsl.so.5"}:
        assert os.listdir(bare.archive / "third-party" / owners[library])


def test_it_does_not_hide_the_cxx_runtime_that_gpu_drivers_need(bare):
    assert {"libstdc++.so.6", "libgcc_s.so.1"}.isdisjoint(os.listdir(bare.archive / "lib"))


def test_it_pulls_a_model_over_https_and_answers(bare, real_repository):
    question = "What is the capital of France?"
    assert "Paris" in bare.run("ochre", "run", "-hf", real_repository, "-p", question, "--temp", "0", "-n", "16")
    assert list(bare.root.glob("home/Zoë/.cache/huggingface/hub/*/snapshots/*/model.safetensors"))


@pytest.mark.skipif(Path("/dev/kfd").exists(), reason="this machine has an AMD GPU")
def test_the_archive_with_rocm_loads_its_own_runtime(unpack):
    system = BareSystem(unpack("ochre-linux-x86_64-rocm.tar.xz"))
    if not list(system.archive.glob("rocm/**/libstdc++.so.6")):
        pytest.skip("this ROCm takes libstdc++ from the system, and a bare one has none")
    machines.build(system.root / "machine", "rx7900xtx")
    (card,) = json.loads(system.run("ochre", "devices", "--json", OCHRE_SYSROOT="/machine"))["devices"]
    assert re.search(r"/ochre/rocm/lib/libamdhip64\.so\.\d finds no device", card["problem"]["detail"])
    assert "amdhip64" in (system.archive / "third-party/README.txt").read_text()
