// Cooperative matrices of halves, whose products are added up in floats.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require

// RoundingModeRTE for halves.
spirv_execution_mode(capabilities = [4467], 4462, 16);

#define Left coopmat<float16_t, gl_ScopeSubgroup, tile, tile, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, tile, tile, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, tile, tile, gl_MatrixUseAccumulator>

const int by_rows = gl_CooperativeMatrixLayoutRowMajor;
const int by_columns = gl_CooperativeMatrixLayoutColumnMajor;
const int tile_octets = tile / 8;

uint nearest_halves(vec2 pair) { return packFloat2x16(f16vec2(pair)); }
uvec4 nearest_halves(vec4 low, vec4 high) {
  return uvec4(nearest_halves(low.xy), nearest_halves(low.zw), nearest_halves(high.xy), nearest_halves(high.zw));
}
