ochre_test(grammar ochre_text)

# test_schemas.py and bench/grammars.py run it.
add_executable(grammar_driver driver/main.cpp)
ochre_test_code(grammar_driver)
target_link_libraries(grammar_driver PRIVATE ochre_text)
set_target_properties(grammar_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
