ochre_layer(gguf ochre_base)
