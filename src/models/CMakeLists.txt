ochre_layer(models ochre_plan)
