find_library(EDIT_LIBRARY edit REQUIRED)
target_link_libraries(ochre_cli PRIVATE ${EDIT_LIBRARY})
