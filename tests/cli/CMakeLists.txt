# The pytest files find these beside the program.
foreach(program write_test_model print_draft_logits)
  add_executable(${program} ${program}.cpp)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  ochre_test_code(${program})
  target_link_libraries(${program} PRIVATE ochre_test_support)
endforeach()
target_link_libraries(print_draft_logits PRIVATE ochre_engine)
