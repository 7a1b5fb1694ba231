ochre_test(tools ochre_tools)
