; The datapath instructions that `ochre isa-grid` reports. cmake/isa_grid.cmake assembles this for every target, and
; most lines fail on most targets. An instruction has one line for each set of operand widths that a family gives it.
v_perm_b32 v0, v8, v16, v24
ds_bpermute_b32 v0, v8, v16
ds_swizzle_b32 v0, v8
v_mov_b32_dpp v0, v8 row_mirror row_mask:0xf bank_mask:0xf
v_permlane16_b32 v0, v8, s0, s1
v_permlanex16_b32 v0, v8, s0, s1
v_pk_fma_f16 v0, v8, v16, v24
v_dot4_i32_i8 v0, v8, v16, v24
v_dot4_u32_u8 v0, v8, v16, v24
v_dot4_i32_iu8 v0, v8, v16, v24
v_dot8_i32_i4 v0, v8, v16, v24
v_dot8_u32_u4 v0, v8, v16, v24
v_dot8_i32_iu4 v0, v8, v16, v24
v_dot2_f32_f16 v0, v8, v16, v24
v_dot2_f32_bf16 v0, v8, v16, v24
v_dot4_f32_fp8_fp8 v0, v8, v16, v24
v_dot4_f32_bf8_bf8 v0, v8, v16, v24
v_cvt_pk_f32_fp8 v[0:1], v8
v_wmma_f32_16x16x16_f16 v[0:7], v[8:15], v[16:23], v[0:7]
v_wmma_f32_16x16x16_f16 v[0:7], v[8:11], v[16:19], v[0:7]
v_wmma_f32_16x16x16_bf16 v[0:7], v[8:15], v[16:23], v[0:7]
v_wmma_f32_16x16x16_bf16 v[0:7], v[8:11], v[16:19], v[0:7]
v_wmma_i32_16x16x16_iu8 v[0:7], v[8:11], v[16:19], v[0:7]
v_wmma_i32_16x16x16_iu8 v[0:7], v[8:9], v[16:17], v[0:7]
v_wmma_i32_16x16x16_iu4 v[0:7], v[8:9], v[16:17], v[0:7]
v_wmma_i32_16x16x16_iu4 v[0:7], v8, v16, v[0:7]
v_wmma_f32_16x16x16_fp8_fp8 v[0:7], v[8:9], v[16:17], v[0:7]
v_wmma_f32_16x16x16_bf8_bf8 v[0:7], v[8:9], v[16:17], v[0:7]
v_wmma_i32_16x16x32_iu4 v[0:7], v[8:9], v[16:17], v[0:7]
v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], v[0:7]
v_wmma_i32_16x16x64_iu8 v[0:7], v[8:15], v[16:23], v[0:7]
v_swmmac_f32_16x16x32_f16 v[0:7], v[8:11], v[16:23], v24
v_swmmac_f32_16x16x32_fp8_fp8 v[0:7], v[8:9], v[16:19], v24
v_swmmac_i32_16x16x32_iu8 v[0:7], v[8:9], v[16:19], v24
v_swmmac_i32_16x16x32_iu4 v[0:7], v8, v[16:17], v24
v_swmmac_i32_16x16x64_iu4 v[0:7], v[8:9], v[16:19], v24
v_mfma_f32_16x16x16f16 a[0:3], v[8:9], v[16:17], a[0:3]
v_mfma_i32_16x16x16i8 a[0:3], v8, v16, a[0:3]
v_mfma_i32_16x16x32_i8 a[0:3], v[8:9], v[16:17], a[0:3]
v_mfma_f32_16x16x32_fp8_fp8 a[0:3], v[8:9], v[16:17], a[0:3]
v_mfma_f32_16x16x128_f8f6f4 a[0:3], v[8:15], v[16:23], a[0:3]
