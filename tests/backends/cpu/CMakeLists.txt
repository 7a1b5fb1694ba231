ochre_test(cpu ochre_cpu ochre_conformance)
