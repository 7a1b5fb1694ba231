ochre_test(engine ochre_engine)
