enable_language(RC)
target_sources(ochre PRIVATE windows/ochre.rc)
set_source_files_properties(windows/ochre.rc PROPERTIES OBJECT_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/ochre.manifest)

# Stands where Linux has a link.
add_executable(launcher windows/launcher/main.cpp)
set_target_properties(launcher PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
