import os
import subprocess

import pytest


@pytest.fixture
def on_double(doubles, tmp_path):
    """Runs a test program on the HIP test double, as a gfx90a unless `HIP_DOUBLE_CHIP` is given."""

    def run(*args, program="ochre_sanitized", **variables):
        environment = {
            **os.environ,
            "OCHRE_HIP_LIBRARY": str(doubles / "libhip_double.so"),
            "HIP_DOUBLE_CHIP": "gfx90a",
            "XDG_CACHE_HOME": str(tmp_path),
            **variables,
        }
        command = [doubles / program, *map(str, args)]
        if program == "ochre_sanitized":
            command[2:2] = ["--device", "ROCm0"]
        return subprocess.run(command, env=environment, input="", capture_output=True, text=True, timeout=600)

    return run
