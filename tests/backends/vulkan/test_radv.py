"""What Mesa's RADV makes of the hot shaders. Its null device compiles for a chip that is not there."""

import os
import re
import subprocess

import pytest

LAYOUTS = ["int1_g128", "int2_g64", "int4_g32", "int4_super", "int6_super", "int8_g32", "fp4_g32"]


@pytest.mark.full
@pytest.mark.parametrize("family", ["polaris10", "vega10", "navi21", "navi31", "gfx1151"])
def test_hot_shaders_spill_nothing_and_use_the_chips_instructions(binary, family, tmp_path):
    if "RADV_DRIVER_FILE" not in os.environ:
        pytest.skip("RADV_DRIVER_FILE does not name the radeon_icd.json of a Mesa that has the null device")
    env = {"VK_DRIVER_FILES": os.environ["RADV_DRIVER_FILE"], "XDG_CACHE_HOME": str(tmp_path)}
    env |= {"RADV_FORCE_FAMILY": family, "RADV_DEBUG": "shaders,shaderstats,nocache"}
    command = [binary.parent / "tests/backends/vulkan/compile_shaders", *LAYOUTS]
    log = subprocess.run(command, env=os.environ | env, check=True, capture_output=True, text=True).stderr
    # A pipeline that two names share is listed once.
    listings = [part for part in re.split(r"^shader (?=\w)", log, flags=re.M)[1:] if "SHADER STATS" in part]
    assert len(listings) > 3 * len(LAYOUTS) + 12
    for listing in listings:
        name = listing.partition("\n")[0]
        # The 512 threads of a latent head leave a wave of 64 too few registers.
        may_spill = "576" in name and family in ("polaris10", "vega10")
        assert may_spill or ("Spilled VGPRs: 0" in listing and "Scratch size: 0" in listing), name
        assert int(re.search(r"LDS size: (\d+)", listing)[1]) <= 32768, name
        if name.startswith("decode") and family not in ("polaris10", "vega10"):
            assert "v_dot4" in listing, name
        if name.startswith("prompt") and family == "navi21":
            assert "v_dot4" in listing, name
        if "prompt" in name and "576" not in name and family in ("navi31", "gfx1151"):
            assert "v_wmma_f32_16x16x16_f16" in listing, name
