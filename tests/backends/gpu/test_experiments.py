"""The experimental routes, on the HIP test double."""

import pytest

ROUTES = [
    ("w4a4", "gfx1201", "matrix"),
    ("w4a4", "gfx1100", "matrix"),
    ("int8-prefill", "gfx1201", "matrix"),
    ("int8-prefill", "gfx90a", "matrix"),
    ("dot2-f16", "gfx1030", "dot2"),
]


@pytest.mark.parametrize(("route", "chip", "part"), ROUTES)
def test_verify_holds_each_route(on_double, route, chip, part):
    result = on_double("verify", "--route", route, HIP_DOUBLE_CHIP=chip)
    assert result.returncode == 0, result.stdout
    assert "| coarse" in result.stdout
    assert "WRONG" in on_double("verify", "--route", route, HIP_DOUBLE_CHIP=chip, HIP_DOUBLE_BREAK=part).stdout


def test_a_route_is_announced_and_changes_the_result(on_double, write_model, tmp_path):
    model = write_model(architecture="qwen2")
    (tmp_path / "text").write_text("the quick brown fox jumps over the lazy dog " * 2)
    flags = ["perplexity", "-m", model, "-f", tmp_path / "text", "-c", 32, "--chunks", 1]
    usual, coarse = (
        on_double(*flags, "--route", route, HIP_DOUBLE_CHIP="gfx1201") for route in ("native", "int8-prefill")
    )
    assert (usual.returncode, coarse.returncode) == (0, 0), coarse.stderr
    assert "the experimental route int8-prefill takes 14 of the layers' 14 matrices" in coarse.stderr
    assert "target gfx1201 (int8-prefill)" in coarse.stderr
    assert "experimental" not in usual.stderr
    assert usual.stdout != coarse.stdout


@pytest.mark.parametrize(
    ("route", "flags", "needs"),
    [("w4a4", [], "RDNA3 or RDNA4"), ("int8-prefill", [], "int8 matrix"), ("dot2-f16", ["-dev", "cpu"], "the CPU")],
)
def test_a_device_without_the_instructions_refuses(on_double, write_model, route, flags, needs):
    for command in (["verify"], ["run", "-m", write_model(architecture="qwen2"), "-no-cnv", "-p", "a"]):
        result = on_double(*command, *flags, "--route", route, HIP_DOUBLE_CHIP="gfx1030")
        assert (result.returncode, result.stdout) == (1, "")
        assert f"the route {route} needs" in result.stderr
        assert needs in result.stderr
