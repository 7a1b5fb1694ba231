ochre_layer(weights ochre_gguf APART)
