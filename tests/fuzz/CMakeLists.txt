# With the preset `fuzz`, this finds faults. In any other build it only replays the files that it is given.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(fuzz_parsers ${sources})
ochre_unite(fuzz_parsers)
target_link_libraries(fuzz_parsers PRIVATE ochre_server)
execute_process(COMMAND ${OCHRE_CLANG} --print-runtime-dir OUTPUT_VARIABLE runtime_directory OUTPUT_STRIP_TRAILING_WHITESPACE)
find_library(FUZZER_LIBRARY NAMES clang_rt.fuzzer clang_rt.fuzzer-x86_64 HINTS ${runtime_directory} ${runtime_directory}/../linux REQUIRED)
target_link_libraries(fuzz_parsers PRIVATE ${FUZZER_LIBRARY})
set_target_properties(fuzz_parsers PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
