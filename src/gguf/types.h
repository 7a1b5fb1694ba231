#pragma once

// X(symbol, name, id, weights of a block, its bytes, the fork that defined it). Each line has its `symbol_format` in
// `weights/formats/`. Where publishers gave one id several meanings, upstream's comes first.
// clang-format off
#define OCHRE_WEIGHT_TYPES(X)                                     \
  X(f32, "F32", 0, 1, 4)                                          \
  X(f16, "F16", 1, 1, 2)                                          \
  X(bf16, "BF16", 30, 1, 2)                                       \
  X(q1_0, "Q1_0", 41, 128, 18)                                    \
  X(q2_0, "Q2_0", 42, 64, 18)                                     \
  X(q2_0_g128, "Q2_0_g128", 42, 128, 34, "PrismML")               \
  X(pq2_0, "PQ2_0", 142, 128, 34, "PrismML")                      \
  X(pq1_0, "PQ1_0", 144, 64, 10, "PrismML")                       \
  X(q4_0, "Q4_0", 2, 32, 18)                                      \
  X(q5_0, "Q5_0", 6, 32, 22)                                      \
  X(q8_0, "Q8_0", 8, 32, 34)                                      \
  X(q4_k, "Q4_K", 12, 256, 144)                                   \
  X(q5_k, "Q5_K", 13, 256, 176)                                   \
  X(q6_k, "Q6_K", 14, 256, 210)                                   \
  X(mxfp4, "MXFP4", 39, 32, 17)                                   \
  X(mxfp4_ollama, "MXFP4_OLLAMA", 4, 32, 17, "Ollama")            \
  X(q4_1, "Q4_1", 3, 32, 20)                                      \
  X(q5_1, "Q5_1", 7, 32, 24)                                      \
  X(q2_k, "Q2_K", 10, 256, 84)                                    \
  X(q3_k, "Q3_K", 11, 256, 110)                                   \
  X(iq4_nl, "IQ4_NL", 20, 32, 18)                                 \
  X(iq4_xs, "IQ4_XS", 23, 256, 136)                               \
  X(iq1_s, "IQ1_S", 19, 256, 50)                                  \
  X(iq1_m, "IQ1_M", 29, 256, 56)                                  \
  X(iq2_xxs, "IQ2_XXS", 16, 256, 66)                              \
  X(iq2_xs, "IQ2_XS", 17, 256, 74)                                \
  X(iq2_s, "IQ2_S", 22, 256, 82)                                  \
  X(iq3_xxs, "IQ3_XXS", 18, 256, 98)                              \
  X(iq3_s, "IQ3_S", 21, 256, 110)                                 \
  X(tq1_0, "TQ1_0", 34, 256, 54)                                  \
  X(tq2_0, "TQ2_0", 35, 256, 66)                                  \
  X(nvfp4, "NVFP4", 40, 64, 36)                                   \
  X(ptq1_0, "PTQ1_0", 143, 128, 28, "PrismML")                    \
  X(ptq1_g, "PTQ1_G", 146, 128, 29, "PrismML")                    \
  X(f8_e4m3, "F8_E4M3", 43, 1, 1)                                 \
  X(f8e4m3, "F8E4M3", 43, 32, 34, "Rock8")                        \
  X(f8e5m2, "F8E5M2", 44, 32, 34, "Rock8")                        \
  X(sparse_fp8, "2OF4_FP8", 45, 32, 22, "Rock8")                  \
  X(mxfp8, "MXFP8", 46, 32, 33, "Rock8")                          \
  X(iu4, "IU4", 47, 32, 18, "Rock8")                              \
  X(sparse_f16, "2OF4_F16", 48, 32, 36, "Rock8")                  \
  X(mxfp6, "MXFP6", 49, 32, 25, "Rock8")                          \
  X(rocmfp4, "Q4_0_ROCMFP4", 100, 32, 18, "ROCmFPX")              \
  X(rocmfp4_fast, "Q4_0_ROCMFP4_FAST", 101, 32, 17, "ROCmFPX")    \
  X(rocmfp6, "Q6_0_ROCMFPX", 102, 32, 26, "ROCmFPX")              \
  X(rocmfp8, "Q8_0_ROCMFPX", 103, 32, 33, "ROCmFPX")              \
  X(rocmfp3, "Q3_0_ROCMFPX", 104, 32, 14, "ROCmFPX")              \
  X(rocmi4, "Q4_0_ROCMI4", 108, 32, 17, "ROCmFPX")                \
  X(rocmfp5, "Q5_0_ROCMFPX", 109, 32, 22, "ROCmFPX")              \
  X(rocmfp7, "Q7_0_ROCMFPX", 110, 32, 30, "ROCmFPX")              \
  X(rocmfp2, "Q2_0_ROCMFPX", 111, 32, 10, "ROCmFPX")
// clang-format on
