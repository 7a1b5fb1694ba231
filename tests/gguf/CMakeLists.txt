ochre_test(gguf ochre_gguf)
