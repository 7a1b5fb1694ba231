"""A twin's relabelled code is, byte for byte, what the compiler makes for it."""

import functools
import subprocess

import pytest

TWINS = {f"gfx103{digit}": "gfx1030" for digit in range(1, 7)} | {"gfx1200": "gfx1201"}
FLAGS = "-x hip -nogpuinc -nogpulib --no-gpu-bundle-output --cuda-device-only -mcode-object-version=5 -fuse-cuid=none"


@pytest.fixture(scope="module")
def compiled(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")

    @functools.cache
    def compile_module(target, kind, argument):
        path = folder / f"{target}-{kind}{argument}"
        module = [
            f'-DOCHRE_MODULE_HEADER="backends/gpu/kernels/{kind}_kernels.h"',
            f"-DOCHRE_MODULE_KERNELS=OCHRE_{kind.upper()}_KERNELS({argument})",
            root / "src/backends/gpu/kernels/module.hip",
        ]
        options = [*FLAGS.split(), f"--offload-arch={target}", "-std=c++20", "-O3", "-ffreestanding", f"-I{root}/src"]
        subprocess.run(["clang++", *options, *module, "-o", path], check=True)
        return path

    return compile_module


@pytest.mark.parametrize("twin", TWINS)
@pytest.mark.parametrize("module", [("probe", ""), pytest.param(("layout", "int4_g32"), marks=pytest.mark.full)])
def test_relabelled_code_equals_the_compilers(binary, compiled, tmp_path, twin, module):
    original = compiled(TWINS[twin], *module)
    program = binary.parent / "tests/backends/gpu/relabel_code"
    subprocess.run([program, original, TWINS[twin], twin, tmp_path / "twin"], check=True)
    assert (tmp_path / "twin").read_bytes() == compiled(twin, *module).read_bytes() != original.read_bytes()
