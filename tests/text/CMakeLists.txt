ochre_test(text ochre_text)

# test_token_ids.py runs it.
add_executable(list_end_tokens driver/list_end_tokens.cpp)
target_link_libraries(list_end_tokens PRIVATE ochre_text)
set_target_properties(list_end_tokens PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
