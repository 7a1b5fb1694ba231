# The kernels of one target, compiled for the host as the module that hip_double opens. They are written for clang.
# Further arguments are its flags.
function(add_double_kernels name target)
  ochre_layouts_of(${target} layouts)
  list(JOIN layouts ")OCHRE_LAYOUT_KERNELS(" layouts)
  separate_arguments(platform_flags NATIVE_COMMAND "${CMAKE_CXX_FLAGS}")
  if(CMAKE_CROSSCOMPILING)
    list(APPEND platform_flags --target=${CMAKE_CXX_COMPILER_TARGET} --sysroot=${CMAKE_SYSROOT})
  else()
    list(APPEND platform_flags -fPIC)
  endif()
  set(objects)
  foreach(stem kernels probes)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}_${stem}${CMAKE_CXX_OUTPUT_EXTENSION})
    # Calls that wait must not be duplicated, because the caller's address tells whether lanes have diverged.
    add_custom_command(
      OUTPUT ${object}
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${OCHRE_CLANG} ${platform_flags} -std=c++${CMAKE_CXX_STANDARD} -O1 -DNDEBUG
              ${ochre_common_flags} -fno-strict-aliasing -mavx2 -mfma -mf16c -Wno-pass-failed
              -Wno-undefined-inline -fconvergent-functions -mllvm=-tail-dup-size=0 -mllvm=-tail-dup-placement=0
              -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/tests ${ARGN}
              "-DOCHRE_DOUBLE_KERNELS=OCHRE_LAYOUT_KERNELS(${layouts})"
              -MD -MF ${object}.d -o ${object} -c ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${stem}.cpp
      DEPFILE ${object}.d
      COMMENT "Compiling ${stem}.cpp for the test double ${name}"
      VERBATIM)
    list(APPEND objects ${object})
  endforeach()
  add_library(${name} MODULE ${objects})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(${name} PRIVATE hip_double)
endfunction()
