"""What the compiler made of the kernels, for each AMD family."""

import pytest
from instructions import disassemble, resources, vector_instructions_per_weight

# The decode dot, the int8 tile, the f16 tile, and the most vector registers of a one-row kernel.
FAMILIES = {
    "gfx1030": ("v_dot4c_i32_i8", "v_dot4c_i32_i8", "v_dot2c_f32_f16", 96),
    "gfx1100": ("v_dot4_i32_iu8", "v_wmma_i32_16x16x16_iu8", "v_wmma_f32_16x16x16_f16", 96),
    "gfx1151": ("v_dot4_i32_iu8", "v_wmma_i32_16x16x16_iu8", "v_wmma_f32_16x16x16_f16", 96),
    "gfx1201": ("v_dot4_i32_iu8", "v_wmma_i32_16x16x16_iu8", "v_wmma_f32_16x16x16_f16", 96),
    "gfx908": ("v_dot4c_i32_i8", "v_mfma_i32_16x16x16i8", "v_mfma_f32_16x16x16f16", 128),
    "gfx90a": ("v_dot4c_i32_i8", "v_mfma_i32_16x16x16i8", "v_mfma_f32_16x16x16f16", 128),
    "gfx942": ("v_dot4c_i32_i8", "v_mfma_i32_16x16x32_i8", "v_mfma_f32_16x16x16_f16", 128),
}
RDNA4_TILES = {
    "project_prompt_e3m2_power": "v_wmma_f32_16x16x16_bf8_bf8",
    "project_prompt_e4m3_sparse": "v_swmmac_f32_16x16x32_f16",
    "project_prompt_f16_sparse": "v_swmmac_f32_16x16x32_f16",
}


@pytest.fixture(scope="module")
def objects(binary):
    def find(pattern):
        paths = sorted((binary.parent / "src/backends/gpu").glob(pattern + ".code"))
        if not paths:
            pytest.skip(f"this build has no {pattern} code objects")
        return paths

    return find


@pytest.mark.parametrize("target", FAMILIES)
def test_each_kernel_has_its_familys_instructions(objects, target):
    dot, byte_tile, half_tile, _ = FAMILIES[target]
    wanted = [
        ("project_dot_int", dot),
        ("project_dot", "_dpp"),
        ("project_tile_int", byte_tile),
        ("project_prompt", half_tile),
        ("attend_prompt", half_tile),
        ("attend_decode", "_dpp"),
    ]
    kernels = {name: code for path in objects(f"{target}-native-*") for name, code in disassemble(path).items()}
    for prefix, instruction in wanted:
        found = {name: any(instruction in each.name for each in code) for name, code in kernels.items()}
        names = [name for name in found if name.startswith(prefix) and (target != "gfx1201" or name not in RDNA4_TILES)]
        assert {found[name] for name in names} == {True}, (prefix, instruction)


@pytest.mark.parametrize(
    ("module", "kernel", "instruction"),
    [(kernel.removeprefix("project_prompt_"), kernel, instruction) for kernel, instruction in RDNA4_TILES.items()]
    + [
        ("e4m3_g32", "project_dot_e4m3_g32", "v_cvt_pk_f32_fp8"),
        ("e4m3_g32", "project_dot_e4m3_g32", "dot2"),
        ("e5m2_g32", "project_dot_e5m2_g32", "dot2"),
        ("experiments", "dot2_f16_experiments", "dot2"),
        ("experiments", "nibbles_int4_g32_experiments", "v_wmma_i32_16x16x32_iu4"),
        ("experiments", "bytes_int2_g64_experiments", "v_wmma_i32_16x16x16_iu8"),
    ],
)
def test_rdna4_takes_its_own_routes(objects, module, kernel, instruction):
    (path,) = objects(f"gfx1201-native-{module}")
    assert any(instruction in each.name for each in disassemble(path)[kernel])


@pytest.mark.parametrize("target", FAMILIES)
def test_nothing_spills_and_everything_fits(objects, target):
    faults = []
    for path in objects(f"{target}-native-*"):
        for name, used in resources(path).items():
            limits = {
                "private_segment_fixed_size": 0,
                "vgpr_spill_count": 0,
                "sgpr_spill_count": 0,
                "group_segment_fixed_size": 65536,
            }
            if name.startswith("project_dot"):
                limits["vgpr_count"] = FAMILIES[target][3]
            faults += [f"{name} {key} {used[key]}" for key, limit in limits.items() if used[key] > limit]
    assert faults == []


@pytest.mark.parametrize("target", FAMILIES)
@pytest.mark.parametrize("layout", ["int1_g128", "int2_g64", "int2_g128"])
def test_low_bit_decoding_takes_at_most_one_instruction_for_each_weight(objects, target, layout):
    (path,) = objects(f"{target}-native-{layout}")
    assert 0.5 < vector_instructions_per_weight(disassemble(path)[f"project_dot_{layout}"]) <= 1


def test_the_portable_route_has_no_matrix_instructions_and_no_dpp(objects):
    for path in objects("gfx*-portable-*"):
        names = {each.name for code in disassemble(path).values() for each in code}
        assert "s_endpgm" in names
        assert [name for name in names if "mfma" in name or "wmma" in name or "dpp" in name] == []


def test_nvidias_lattice_points_stay_out_of_constant_memory(objects):
    (path,) = objects("sm_90-native-iq2_xs")
    (declaration,) = [line for line in path.read_text().splitlines() if "point_codes" in line and "= {" in line]
    assert ".global" in declaration
