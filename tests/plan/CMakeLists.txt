ochre_test(plan ochre_plan)
