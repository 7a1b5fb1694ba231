"""`ochre isa-grid`, against what is published about each family."""

import json
import re

import pytest

# Family by family: one target, instructions that it has, and ones that it lacks.
FAMILIES = [
    ("gfx900", "v_perm_b32 ds_bpermute_b32 v_pk_fma_f16", "v_dot4_i32_i8 v_permlanex16_b32"),
    ("gfx906", "v_dot4_i32_i8 v_dot8_u32_u4 v_dot2_f32_f16", "v_mfma_f32_16x16x16f16"),
    ("gfx908", "v_mfma_f32_16x16x16f16 v_mfma_i32_16x16x16i8", "v_mfma_i32_16x16x32_i8"),
    ("gfx942", "v_mfma_f32_16x16x16f16 v_mfma_i32_16x16x32_i8", "v_mfma_i32_16x16x16i8 v_mfma_f32_16x16x128_f8f6f4"),
    ("gfx950", "v_mfma_f32_16x16x128_f8f6f4 v_dot2_f32_bf16", "v_wmma_f32_16x16x16_f16"),
    ("gfx1010", "v_permlanex16_b32", "v_dot4_i32_i8 v_dot2_f32_f16"),
    ("gfx1030", "v_dot4_i32_i8 v_dot2_f32_f16", "v_dot4_i32_iu8 v_wmma_f32_16x16x16_f16"),
    # From RDNA3 on, the assembler takes v_dot4_i32_i8 only as another name for v_dot4_i32_iu8.
    ("gfx1151", "v_dot4_i32_iu8 v_wmma_f32_16x16x16_f16 v_wmma_i32_16x16x16_iu8", "v_dot4_i32_i8 v_dot4_f32_fp8_fp8"),
    ("gfx1201", "v_wmma_f32_16x16x16_f16 v_wmma_i32_16x16x16_iu8 v_swmmac_i32_16x16x64_iu4", "v_mfma_i32_16x16x32_i8"),
]
# What a route that is named by these words needs from its target.
NEEDS = {
    "^mixed-sign dot4": "v_dot4_i32_iu8",
    "^dot4": "v_dot4_i32_i8",
    "^dot2": "v_dot2_f32_f16",
    "^WMMA int8": "v_wmma_i32_16x16x16_iu8",
    "^WMMA f16": "v_wmma_f32_16x16x16_f16",
    "^MFMA int8": "v_mfma_i32_16x16x(16i8|32_i8)",
    "^MFMA f16": "v_mfma_f32_16x16x16f16",
    "^DPP": "v_mov_b32_dpp",
    "^fp8 conversion, dot2": "v_cvt_pk_f32_fp8",
    "^shifts, dot2": "v_dot2_f32_f16",
    "^WMMA fp8": "v_wmma_f32_16x16x16_bf8_bf8",
    "^SWMMAC f16": "v_swmmac_f32_16x16x32_f16",
}


@pytest.fixture(scope="module")
def grid(output):
    return json.loads(output("isa-grid", "-o", "json"))


def cells(table):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines() if line.startswith("| ")]


def expand(label):
    for part in label.split(", "):
        first, _, last = part.partition(" to ")
        yield from (first[:-1] + chr(code) for code in range(ord(first[-1]), ord((last or first)[-1]) + 1))


def test_every_probed_instruction_exists_somewhere(grid):
    probed = [target["instructions"] for target in grid["targets"].values() if target["instructions"]]
    assert len(probed) >= 17
    assert len(grid["instructions"]) >= 31
    assert set().union(*probed) == set(grid["instructions"])


@pytest.mark.parametrize(("target", "present", "absent"), FAMILIES, ids=[family[0] for family in FAMILIES])
def test_each_family_has_its_own_instructions(grid, target, present, absent):
    found = set(grid["targets"][target]["instructions"])
    assert set(present.split()) <= found
    assert set(absent.split()) <= set(grid["instructions"]) - found


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("gfx1030", ["dot4", "dot4 tile", "dot2 tile", "dot2 tile", "DPP"]),
        ("gfx1100", ["mixed-sign dot4", "WMMA int8", "WMMA f16", "WMMA f16", "DPP"]),
        ("gfx1201", ["mixed-sign dot4", "WMMA int8", "WMMA f16", "WMMA f16", "DPP"]),
        ("gfx942", ["dot4", "MFMA int8", "MFMA f16", "MFMA f16", "DPP"]),
        ("sm_90", ["dp4a", "mma int8", "mma f16", "mma f16", "shuffle"]),
    ],
)
def test_each_family_takes_its_own_routes(grid, target, words):
    assert [route.partition(" (")[0] for route in grid["targets"][target]["routes"].values()][:5] == words


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("gfx1201", ["fp8 conversion, dot2", "WMMA fp8", "SWMMAC f16"]),
        ("gfx1100", ["shifts, dot2", "WMMA f16", "WMMA f16"]),
        ("gfx942", ["shifts, dot2", "MFMA f16", "MFMA f16"]),
    ],
)
def test_only_rdna4_has_routes_for_small_floats_and_sparse_weights(grid, target, words):
    assert [grid["targets"][target]["routes"][key] for key in ("decode_fp8", "prompt_mxfp6", "prompt_sparse")] == words


def test_no_route_needs_an_instruction_that_its_target_lacks(grid):
    assert grid["targets"]["gfx1250"]["routes"] is None
    for name, target in grid["targets"].items():
        for route in (target["routes"] or {}).values():
            for words, needed in NEEDS.items():
                if re.match(words, route):
                    assert re.search(needed, " ".join(target["instructions"])), (name, route)


def test_markdown_says_what_json_says(output, grid):
    instructions, routes = map(cells, output("isa-grid").split("## Routes"))
    has = {
        name: [row[0].strip("`") for row in instructions[1:] if row[column]]
        for column, label in enumerate(instructions[0][1:], 1)
        for name in expand(label)
    }
    takes = {name: row[1:] for row in routes[1:] for name in expand(row[0])}
    none = ["no kernels of its own", *[""] * 7]
    assert takes.keys() == grid["targets"].keys()
    for name, target in grid["targets"].items():
        assert has.get(name) == target["instructions"]
        assert takes[name] == (list(target["routes"].values()) if target["routes"] else none)


def test_routes_alone_and_a_wrong_format(output, error, grid):
    targets = json.loads(output("isa-grid", "--routes", "-o", "JSON"))["targets"]
    assert targets == {name: {"routes": target["routes"]} for name, target in grid["targets"].items()}
    assert "md json" in error("isa-grid", "-o", "csv")


def test_the_manual_shows_the_routes_of_this_build(output, root):
    block = re.search(r"<!-- isa-grid routes -->\n(.*?)<!-- end -->", (root / "docs/gpus.md").read_text(), re.S)
    assert block, "docs/gpus.md has no block of routes"
    assert block[1].strip() == output("isa-grid", "--routes").strip(), "paste in `ochre isa-grid --routes`"
