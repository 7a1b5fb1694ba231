ochre_layer(system ochre_base)
