ochre_test(system ochre_system)
