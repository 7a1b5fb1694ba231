ochre_test(models ochre_models)
