"""./ochre, in a copy of the scripts around a stand-in project, and `cmake --install`."""

import hashlib
import os
import re
import shutil
import subprocess

import pytest

PROJECT = """
cmake_minimum_required(VERSION 3.28)
project(stand_in NONE)
add_custom_command(OUTPUT built DEPENDS program.sh
                   COMMAND cp ${CMAKE_SOURCE_DIR}/program.sh ochre COMMAND echo >> built)
add_custom_target(program ALL DEPENDS built)
"""
# Stands for a conda client: `env create --quiet --prefix DIR --file FILE`.
CLIENT = '#!/bin/sh\necho noise; echo "$5" >> "$CALLS"; mkdir -p "$5/bin"; exit ${CLIENT_STATUS:-0}\n'
TOOLS = "bash cat chmod cmake cp cut dirname flock mkdir mv ninja realpath rm sed sha256sum touch uname"


def write_program(path, text):
    path.write_text(text)
    path.chmod(0o755)


class Checkout:
    def __init__(self, root, folder):
        self.path, self.tools, self.calls = folder / "a checkout", folder / "tools", folder / "calls"
        shutil.copytree(root / "scripts", self.path / "scripts")
        for name in ("ochre", "environment.yml", "CMakePresets.json"):
            shutil.copy(root / name, self.path)
        (self.path / "CMakeLists.txt").write_text(PROJECT)
        write_program(self.path / "program.sh", '#!/bin/sh\nprintf "%s|" "$PWD" "$@"; cat; exit 3\n')
        self.tools.mkdir()
        for name in TOOLS.split():
            (self.tools / name).symlink_to(shutil.which(name))
        write_program(self.tools / "micromamba", CLIENT)
        self.folder = folder
        self.env = {"PATH": str(self.tools), "HOME": str(folder), "CALLS": str(self.calls)}

    def start(self, *args, **env):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(["a checkout/ochre", *args], cwd=self.folder, env=self.env | env, text=True, **pipes)

    def run(self, *args, **env):
        process = self.start(*args, **env)
        return *process.communicate("piped"), process.returncode

    def installs(self):
        return self.calls.read_text().splitlines()


@pytest.fixture
def checkout(root, tmp_path):
    return Checkout(root, tmp_path)


def test_the_program_gets_the_arguments_the_folder_and_the_streams(checkout, tmp_path):
    expected = f"{tmp_path}|a b||-p|piped"
    output, messages, status = checkout.run("a b", "", "-p")
    assert (output, status) == (expected, 3) and "installing the toolchain" in messages
    assert checkout.run("a b", "", "-p") == (expected, "", 3)


def test_a_changed_source_is_rebuilt_and_a_failed_build_is_not_run(checkout):
    checkout.run()
    write_program(checkout.path / "program.sh", "#!/bin/sh\necho new\n")
    os.utime(checkout.path / "build/release/built", (0, 0))
    assert checkout.run()[0] == "new\n"
    (checkout.path / "program.sh").unlink()
    output, messages, status = checkout.run()
    assert (output, status) == ("", 1) and "program.sh" in messages


def test_calls_at_once_install_and_build_once(checkout):
    processes = [checkout.start() for _ in range(4)]
    assert [(process.communicate("")[0], process.returncode) for process in processes] == [
        (f"{checkout.folder}|", 3)
    ] * 4
    assert len(checkout.installs()) == 1
    assert (checkout.path / "build/release/built").read_text() == "\n"


def test_a_changed_environment_gets_its_own_toolchain(checkout):
    checkout.run()
    with (checkout.path / "environment.yml").open("a") as file:
        file.write("  - another=1\n")
    assert "configuring" in checkout.run()[1]
    assert len(set(checkout.installs())) == 2


def test_targets_reach_cmake(checkout):
    cache = checkout.path / "build/release/CMakeCache.txt"
    checkout.run(OCHRE_TARGETS="gfx1151;sm_90")
    assert re.search(r"^OCHRE_TARGETS:\w+=gfx1151;sm_90$", cache.read_text(), re.M)
    checkout.run()
    assert "OCHRE_TARGETS" not in cache.read_text()


def test_a_failed_install_is_tried_again(checkout):
    output, messages, status = checkout.run(CLIENT_STATUS="1")
    assert (output, status) == ("", 1) and "could not install it" in messages
    assert checkout.run()[2] == 3


@pytest.mark.parametrize("intact", [True, False])
def test_without_a_client_micromamba_is_fetched_and_checked(checkout, tmp_path, intact):
    (checkout.tools / "micromamba").rename(tmp_path / "release")
    checksum = hashlib.sha256(CLIENT.encode() if intact else b"").hexdigest()
    curl = f'#!/bin/sh\nif [ "$4" = -o ]; then cp "$HOME/release" "$5"; else echo {checksum}; fi\n'
    write_program(checkout.tools / "curl", curl)
    _, messages, status = checkout.run()
    assert (status, "is damaged" in messages) == ((3, False) if intact else (1, True))
    assert [path.name for path in (tmp_path / ".cache/ochre").glob("micromamba*")] == ["micromamba"] * intact


def test_an_installed_folder_can_be_moved_and_needs_no_toolchain(binary, model, tmp_path):
    subprocess.run(["cmake", "--install", binary.parent, "--prefix", tmp_path / "first"], check=True)
    program = (tmp_path / "first").rename(tmp_path / "moved") / "bin/ochre"
    listing = subprocess.run(["ldd", program], check=True, capture_output=True, text=True, env={"PATH": os.defpath})
    libraries = re.findall(r"=> (\S+)", listing.stdout)
    assert any("moved" in path for path in libraries)
    assert [path for path in libraries if not path.startswith((f"{tmp_path}/moved/", "/lib", "/usr/lib"))] == []
    subprocess.run([program, "run", "-m", model, "-p", "a", "-n", "2"], check=True, env={})
