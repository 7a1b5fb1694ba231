ochre_layer(cpu ochre_plan APART)

find_path(HIGHWAY_INCLUDE hwy/highway.h REQUIRED)
target_include_directories(ochre_cpu SYSTEM PRIVATE ${HIGHWAY_INCLUDE})

# With those checks in every unrolled loop, each of these takes many minutes to compile. Addresses are still checked.
if(CMAKE_CXX_FLAGS_RELEASE MATCHES "undefined")
  file(GLOB kernels kernels/*.cpp)
  set_source_files_properties(tiles.cpp PROPERTIES COMPILE_OPTIONS -Wno-pass-failed)
  set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS
                              "-fno-sanitize=undefined,fuzzer-no-link;-fsanitize-address-outline-instrumentation;-Qunused-arguments")
endif()
