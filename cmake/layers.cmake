# What only one system has lies in a folder of this name.
string(TOLOWER ${CMAKE_SYSTEM_NAME} ochre_platform)

# So that the shared library can leave out what it never calls.
add_compile_options(-ffunction-sections -fdata-sections)

# Compiles each folder of a target as one unit, in a third of the time. Its files must not share private names.
function(ochre_unite name)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${name} SOURCES)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(IS_PREFIX CMAKE_CURRENT_BINARY_DIR ${source} is_generated)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    if(NOT is_generated AND NOT folder STREQUAL ochre_platform)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
    endif()
  endforeach()
endfunction()

# Makes the library ochre_<name> from every source in this folder and below. Further arguments are what it links.
# APART compiles each file by itself.
function(ochre_layer name)
  cmake_parse_arguments(layer APART "" "" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.h)
  file(GLOB foreign linux/* windows/*)
  list(FILTER foreign EXCLUDE REGEX "/${ochre_platform}/[^/]*$")
  list(REMOVE_ITEM sources ${foreign})
  add_library(ochre_${name} STATIC ${sources})
  set_target_properties(ochre_${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_compile_options(ochre_${name} PRIVATE -fPIC)
  target_link_libraries(ochre_${name} PUBLIC ${layer_UNPARSED_ARGUMENTS})
  if(NOT layer_APART)
    ochre_unite(ochre_${name})
  endif()
endfunction()

# Builds a target of test code quickly.
function(ochre_test_code name)
  target_compile_options(${name} PRIVATE -O1)
endfunction()

# Makes the test program <name>_test from the sources in this folder. Further arguments are what it links.
function(ochre_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  ochre_test_code(${name}_test)
  ochre_unite(${name}_test)
  target_link_libraries(${name}_test PRIVATE ochre_test_support GTest::gtest_main ${ARGN})
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()
