ochre_layer(device ochre_plan)
