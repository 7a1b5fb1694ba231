"""The line after `ochre run` that says how much a GPU did, on the HIP test double."""

import json
import re

import pytest

CARD = r"(ROCm\d): in kernels (\d+)% of the time, ([\d.]+) (.)iB a token, (\d+)% of the measured (\S+) GB/s"


@pytest.fixture(scope="module")
def small(write_model):
    return write_model(architecture="qwen2")


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    return str(tmp_path_factory.mktemp("verdicts"))


@pytest.fixture
def proof(on_double, small, verdicts):
    def run(*flags, model=small, **variables):
        words = ["-m", model, "-no-cnv", "-p", "abc", "-n", 3, "--ignore-eos", "--temp", 0, "-c", 64, *flags]
        result = on_double("run", *words, **{"HIP_DOUBLE_CHIP": "gfx1201", "XDG_CACHE_HOME": verdicts, **variables})
        assert result.returncode == 0, result.stderr
        return result.stderr.splitlines()[-1]

    return run


@pytest.fixture
def bytes_by_bench(output):
    def count(model):
        report = output("bench", "-m", model, "-dev", "cpu", "-p", 0, "-n", 2, "-d", 3, "-r", 1, "-o", "json")
        return json.loads(report)[0]["bytes_per_token"]

    return count


def bytes_in(line):
    return [float(amount) * 1024 ** ("KM".index(unit) + 1) for _, _, amount, unit, _, _ in re.findall(CARD, line)]


def test_the_line_has_the_speed_the_time_in_kernels_and_the_share_of_bandwidth(proof, small, bytes_by_bench):
    line = proof()
    rate, _, in_kernels, _, _, share, bandwidth = re.fullmatch(rf"\[ GPU use: (\S+) t/s \| {CARD} \]", line).groups()
    (read,) = bytes_in(line)
    assert read == pytest.approx(bytes_by_bench(small), rel=0.005)
    assert 0 < int(in_kernels) <= 100  # with the prompt's kernels it would be far more
    least, most = (100 * read * (float(rate) + rounding) / float(bandwidth) / 1e9 for rounding in (-0.05, 0.05))
    assert least * 0.98 - 1 <= int(share) <= most * 1.02 + 1


def test_layers_on_the_cpu_do_not_count(proof, small, bytes_by_bench):
    output_matrix = 301 * 256 * 34 // 32
    assert bytes_in(proof("-ngl", 1)) == [pytest.approx(output_matrix, rel=0.001)]


@pytest.mark.full
def test_experts_on_the_host_do_not_count(proof, write_model, bytes_by_bench):
    model = write_model(architecture="qwen3moe")
    picked_experts = 3 * 3 * 64 * 256 * 34 // 32
    (read,) = bytes_in(proof("--n-cpu-moe", 1, model=model))
    assert read == pytest.approx(bytes_by_bench(model) - picked_experts, rel=0.005)


@pytest.mark.full
def test_each_card_has_its_own_share(proof, small, bytes_by_bench):
    read = bytes_in(proof("--device", "ROCm0,ROCm1", "--tensor-split", "1,1", HIP_DOUBLE_CARDS="gfx1201;gfx1201"))
    assert len(read) == 2 and sum(read) == pytest.approx(bytes_by_bench(small), rel=0.005)


def test_a_single_token_shows_the_prompts_work(proof):
    assert re.fullmatch(r"\[ GPU use: \S+ t/s of prompt \| ROCm0: in kernels [1-9]\d*% of the time \]", proof("-n", 1))


def test_a_failed_measurement_is_told_and_spoils_nothing(proof):
    # Past the end of every block but the probe's.
    line = proof(HIP_DOUBLE_FAULT=f"stuck-bit:{2**20 - 8}")
    assert "of an unknown bandwidth (ROCm0 read other values from its memory than it wrote" in line
