ochre_test(base ochre_base)
