"""Our declarations of HIP against AMD's headers and library, and where the library is looked for.

HIP_INCLUDE_DIRS lists folders that hold hip/hip_runtime_api.h, one for each version to check, parted by colons.
HIP_REAL_LIBRARY is the path of a real libamdhip64. conda-forge's hip-runtime-amd has one, but no headers.
"""

import ctypes.util
import os
import re
import shutil
import subprocess
from pathlib import Path

import machines
import pytest

INCLUDE_DIRS = [folder for folder in os.environ.get("HIP_INCLUDE_DIRS", "").split(":") if folder]
CONSTANTS = {
    "blocking_waits": "hipDeviceScheduleBlockingSync",
    "for_kernels": "hipHostRegisterMapped",
    "no_device": "hipErrorNoDevice",
    "not_ready": "hipErrorNotReady",
    "relaxed": "hipStreamCaptureModeRelaxed",
    "apart_from_default_stream": "hipStreamNonBlocking",
}
NO_SETTINGS = dict.fromkeys(
    ["OCHRE_HIP_LIBRARY", "ROCM_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"]
    + [f"{runtime}_VISIBLE_DEVICES" for runtime in ("ROCR", "HIP", "CUDA")]
)


@pytest.fixture(params=INCLUDE_DIRS or [None])
def headers(request):
    if request.param is None:
        pytest.skip("HIP_INCLUDE_DIRS names no folder with AMD's headers")
    return request.param


def disagreements(source, headers):
    """The compiler's errors for the declarations under `source`. Local constants are read from the text."""
    code = "".join(path.read_text() for path in (source / "backends/gpu").rglob("*") if path.suffix in (".cpp", ".h"))
    check = Path(__file__).with_name("hip_declarations.cpp").read_text()
    for ours, theirs in CONSTANTS.items():
        values = re.findall(rf"constexpr \w+ {ours} = (\w+);", code)
        assert values, f"{ours} is no longer declared"
        check += "".join(f'static_assert({value} == {theirs}, "{ours}");\n' for value in values)
    flags = ["-std=c++20", "-fsyntax-only", "-D__HIP_PLATFORM_AMD__", "-D__HIP_DISABLE_CPP_FUNCTIONS__"]
    flags += ["-include", "format"]  # before HIP defines __noinline__ as a macro
    command = ["clang++", *flags, "-I", source, "-isystem", headers, "-x", "c++", "-"]
    result = subprocess.run(command, input=check, capture_output=True, text=True)
    return result.stderr if result.returncode else ""


@pytest.mark.full
def test_declarations_agree_with_the_headers(root, headers):
    assert disagreements(root / "src", headers) == ""


@pytest.mark.full
def test_wrong_declarations_are_found(root, headers, tmp_path):
    faults = [
        ("unsigned char byte", "int byte", "hipMemsetD8Async differs"),
        ("(Handle* stream, ", "(Handle stream, ", "hipStreamCreateWithFlags differs"),
        ("hipGetDevicePropertiesR0600", "hipGetDeviceProperties", "hipGetDeviceProperties was renamed"),
        ("between[760]", "between[752]", "gcnArchName"),
        ("not_ready = 600", "not_ready = 34", "not_ready"),
    ]
    for path in shutil.copytree(root / "src/backends/gpu", tmp_path / "backends/gpu").rglob("*"):
        if path.is_file():
            for right, wrong, _ in faults:
                path.write_text(path.read_text().replace(right, wrong))
    (tmp_path / "base").symlink_to(root / "src/base")
    errors = disagreements(tmp_path, headers)
    assert [message for _, _, message in faults if message not in errors] == []


@pytest.fixture
def machine(tmp_path):
    """The root folder of a machine with one AMD card, which lacks nothing but the library."""
    return machines.build(tmp_path, "rx7900xtx").root


@pytest.fixture
def refusal(error, model, machine):
    """The message with which ochre refuses to use that card."""

    def run(**variables):
        env = {**NO_SETTINGS, "OCHRE_SYSROOT": machine, **variables}
        return error("run", "-m", model, "-p", "hi", "-n", "1", "--device", "ROCm0", env=env)

    return run


@pytest.mark.full
@pytest.mark.skipif("HIP_REAL_LIBRARY" not in os.environ, reason="HIP_REAL_LIBRARY does not name AMD's library")
@pytest.mark.skipif(Path("/dev/kfd").exists(), reason="this machine has an AMD GPU")
def test_the_real_library_has_every_function_and_finds_no_device(refusal):
    library = os.environ["HIP_REAL_LIBRARY"]
    assert f"{library} finds no device" in refusal(OCHRE_HIP_LIBRARY=library)


@pytest.mark.skipif(ctypes.util.find_library("amdhip64") is not None, reason="the loader finds a real HIP library")
def test_the_usual_places_are_tried_in_order(refusal, machine):
    places = [
        "chosen [*]/lib/libamdhip64.so.7",
        "chosen [*]/lib/libamdhip64.so.6",
        "opt/rocm/lib/libamdhip64.so.7",
        "opt/rocm/core-7.14/lib/libamdhip64.so.7",
        "opt/rocm/core-7.9/lib/libamdhip64.so.7",
        "opt/rocm-7.0.2/lib/libamdhip64.so.7",
        "venv/lib/python3.12/site-packages/_rocm_sdk_core/lib/libamdhip64.so.7",
        "opt/rocm/lib/libamdhip64.so.6",
        "opt/rocm-6.4.1/lib/libamdhip64.so.6",
        "conda/lib/libamdhip64.so.6",
    ]
    empty = machine / "empty.so"
    subprocess.run(
        ["clang++", "-shared", "-nostdlib", "-fuse-ld=lld", "-x", "c++", os.devnull, "-o", empty], check=True
    )
    for place in places:
        (machine / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(empty, machine / place)
    env = {"ROCM_PATH": machine / "chosen [*]", "VIRTUAL_ENV": machine / "venv", "CONDA_PREFIX": machine / "conda"}
    for place in places:
        assert f"{machine / place} lacks hipInit" in refusal(**env)
        (machine / place).unlink()
    assert "install version 6 or 7, or set OCHRE_HIP_LIBRARY" in refusal(**env)


def test_a_named_library_that_does_not_load_is_named_with_the_cause(refusal, machine):
    library = machine / "libamdhip64.so.6"
    assert f"{library}: cannot open" in refusal(OCHRE_HIP_LIBRARY=library)
    library.write_text("This is not a library. " * 10)
    assert f"{library}: invalid ELF header" in refusal(OCHRE_HIP_LIBRARY=library)
