ochre_layer(plan ochre_weights)
