"""The double must notice the loss of any one barrier."""

from pathlib import Path

import pytest

KERNELS = Path(__file__).resolve().parents[3] / "src/backends/gpu/kernels"
BARRIERS = [
    f"{path.name}:{number}"
    for path in sorted(KERNELS.glob("*.h"))
    for number, line in enumerate(path.read_text().splitlines(), 1)
    if line.strip() == "barrier();"
]


def test_the_checks_pass_with_every_barrier(on_double):
    assert len(BARRIERS) > 10
    result = on_double(program="run_kernel_checks", HIP_DOUBLE_CHIP="gfx1201")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("barrier", BARRIERS)
def test_the_checks_fail_without(on_double, barrier):
    assert on_double(program="run_kernel_checks", HIP_DOUBLE_CHIP="gfx1201", HIP_DOUBLE_BREAK=barrier).returncode != 0
