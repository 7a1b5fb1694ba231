ochre_test(weights ochre_weights)
