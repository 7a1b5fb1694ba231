"""The program on a GPU that is the HIP test double."""

import re

import pytest


@pytest.fixture(scope="module")
def small(write_model):
    return write_model(architecture="qwen2")


@pytest.fixture
def answer(on_double, small):
    def run(*flags, **variables):
        return on_double(
            "run", "-m", small, "-no-cnv", "-p", "abc", "-n", 6, "--temp", 0, "-c", 64, *flags, **variables
        )

    return run


def test_first_use_is_checked_once_for_each_driver(answer):
    first, second, upgraded = answer(), answer(), answer(HIP_DOUBLE_VERSION="2")
    assert re.search(
        r"device ROCm0 \(test double\), target gfx90a: [\d.]+ .iB on the GPU, 0 B on the host", first.stderr
    )
    assert ["first use" in run.stderr for run in (first, second, upgraded)] == [True, False, True]
    assert first.stdout == second.stdout != ""


def test_wrong_matrix_instructions_lead_to_the_portable_route(answer):
    forced = answer("--route", "portable")
    for _ in ("measured", "remembered"):
        result = answer(HIP_DOUBLE_BREAK="matrix")
        assert "kernels are wrong" in result.stderr
        assert "target gfx90a (portable)" in result.stderr
        assert (result.returncode, result.stdout) == (0, forced.stdout)


def test_two_wrong_routes_stop_the_program(answer):
    result = answer(HIP_DOUBLE_BREAK="dot")
    assert (result.returncode, result.stdout) == (1, "")
    assert "wrong results on the portable route" in result.stderr


def test_a_damaged_verdict_is_measured_again(answer, tmp_path):
    answer()
    (verdict,) = (tmp_path / "ochre/verdicts").iterdir()
    assert verdict.read_text().startswith("ochre-verdict 1\n")
    verdict.write_text("ochre-verdict 1\n")
    assert "first use" in answer().stderr


def test_some_layers_can_stay_on_the_cpu(answer, output, small):
    result = answer("-ngl", 2)
    assert re.search(r"device CPU .* and ROCm0", result.stderr)
    assert result.stdout == output("run", "-m", small, "-no-cnv", "-p", "abc", "-n", 6, "--temp", 0, "-dev", "cpu")


def test_a_draft_model_shares_the_gpu_and_changes_no_token(answer, small):
    result = answer("-md", small, "--no-spec-backoff")
    assert "draft model: device ROCm0" in result.stderr and "3 of 3 accepted" in result.stderr
    assert result.stdout == answer().stdout


def test_a_chip_without_code_is_refused_by_name(answer):
    result = answer(HIP_DOUBLE_CHIP="gfx803")
    assert result.returncode == 1
    assert "no native kernels for gfx803" in result.stderr


def test_what_cannot_fit_is_refused(answer):
    result = answer("-c", 8192, "-ngl", 99, HIP_DOUBLE_MIB="1")
    assert result.returncode == 1
    assert "has 1.00 MiB free" in result.stderr


@pytest.mark.parametrize("vendor", ["0x1002", "0x10de"])
def test_a_card_without_a_runtime_is_an_error(ochre, small, tmp_path, vendor):
    if re.search(r"^(ROCm|CUDA)\d", ochre("--list-devices").stdout, re.M):
        pytest.skip("this machine has a working GPU")
    card = tmp_path / "sys/bus/pci/devices/0000:03:00.0"
    card.mkdir(parents=True)
    (card / "class").write_text("0x030000\n")
    (card / "vendor").write_text(vendor + "\n")

    def run(*flags):
        return ochre("run", "-m", small, "-no-cnv", "-p", "a", "-n", 1, *flags, env={"OCHRE_SYSROOT": tmp_path})

    refused = run()
    assert refused.returncode == 1
    assert re.search("GPU at 0000:03:00.0 is unusable.*--device cpu", refused.stderr)
    assert run("--device", "cpu").returncode == run("-ngl", 0).returncode == 0


def test_verify_passes_and_compares_a_model(on_double, small):
    result = on_double("verify", "--quick", "--formats", "none", "-m", small, HIP_DOUBLE_CHIP="gfx1201")
    assert result.returncode == 0, result.stdout
    assert "decode KL from cpu" in result.stdout


def test_verify_fails_on_a_broken_kernel(on_double):
    result = on_double("verify", "--quick", "--formats", "f16,q1_0", HIP_DOUBLE_CHIP="gfx1201", HIP_DOUBLE_BREAK="dot")
    wrong = [line for line in result.stdout.splitlines() if "WRONG" in line]
    assert result.returncode == 1
    assert any("Q1_0" in line and "1 decode row" in line for line in wrong)
    assert "F16" in result.stdout
    assert not any("F16" in line for line in wrong)


def test_verify_passes_on_the_cpu(output):
    assert output("verify", "--quick", "--device", "cpu").endswith(" passed, 0 failed\n")


@pytest.mark.full
def test_tuning_is_stored_and_used(on_double, answer, small, tmp_path):
    before = answer().stdout
    result = on_double("tune", "-m", small, "-r", 1)
    assert result.returncode == 0, result.stderr
    (stored,) = (tmp_path / "ochre/tuning").iterdir()
    assert re.match(r"ochre-tuning 1\n#.*\nint8_g32 ", stored.read_text())
    assert answer().stdout == before
    stored.write_text("ochre-tuning 99\n")
    assert f"{stored}: has version 99" in answer().stderr


@pytest.mark.parametrize("layers", ["all", 2])
def test_the_mtp_layer_guesses_as_on_the_cpu(on_double, output, tmp_path, layers):
    path = tmp_path / "headed.gguf"
    output("synth", "bonsai-27b", "F32", path, "--tiny", "--mtp")
    flags = ("run", "-m", path, "-p", "abc", "-n", 8, "--temp", 40, "--top-k", 0, "--min-p", 0, "--top-p", 1, "-s", 1)
    flags += ("-c", 64, "--spec-type", "draft-mtp", "--no-spec-backoff")
    result = on_double(*flags, "-ngl", layers, HIP_DOUBLE_CHIP="gfx1201")
    assert result.stdout == output(*flags, "-dev", "cpu")
    # So hot a draw is mostly its noise, which the head shares.
    assert int(re.search(r"Drafts: (\d+) of", result.stderr)[1]) >= 3


def test_a_device_lost_in_mid_answer_is_an_error(answer):
    assert answer().returncode == 0
    result = answer("-n", 50, "--ignore-eos", HIP_DOUBLE_FAULT="lost:3")
    assert (
        result.returncode == 1
        and result.stdout
        and re.search("error: ROCm .*launch failure.*\n`ochre doctor`", result.stderr)
    )
