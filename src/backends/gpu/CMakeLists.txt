# Compiles one code object for each target and module, with no SDK, and embeds them all.
set(kernel_flags -std=c++20 -O3 -ffreestanding -ffp-contract=off -fno-math-errno -fno-strict-aliasing
                 --cuda-device-only -Wall -Wextra -Werror -I${PROJECT_SOURCE_DIR}/src)
find_program(ZSTD_PROGRAM zstd REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)
set(OCHRE_CODE_FROM "" CACHE PATH "Another build of the same targets, whose code objects are taken")
set(modules)
set(objects)
set(images "")
set(entries "")

function(add_code_object target route module kind argument)
  if(target MATCHES "^sm_")
    set(flags -x cuda -nocudainc -nocudalib --cuda-path=/nonexistent --cuda-gpu-arch=${target}
              -Xclang -target-feature -Xclang +ptx80 -S)
  else()
    set(flags -x hip -nogpuinc -nogpulib --no-gpu-bundle-output --offload-arch=${target})
    # Only version 6 knows generic targets, and only runtimes from 6.4 on know version 6.
    if(target MATCHES "generic")
      list(APPEND flags -mcode-object-version=6)
    else()
      list(APPEND flags -mcode-object-version=5)
    endif()
  endif()
  # With neither dot nor mixed-precision instructions, a tile's loops outgrow the compiler's usual limit.
  if(target STREQUAL gfx9-generic)
    list(APPEND flags -mllvm -pragma-unroll-threshold=65536)
  endif()
  if(route STREQUAL portable)
    list(APPEND flags -DOCHRE_PORTABLE)
  endif()
  string(TOUPPER ${kind} upper_kind)
  set(code ${CMAKE_CURRENT_BINARY_DIR}/${target}-${route}-${module}.code)
  add_custom_command(
    OUTPUT ${code}
    COMMAND ${OCHRE_CLANG} ${flags} ${kernel_flags} -Xclang -dependency-file -Xclang ${code}.d
            -Xclang -MT -Xclang ${code} "-DOCHRE_MODULE_HEADER=\"backends/gpu/kernels/${kind}_kernels.h\""
            "-DOCHRE_MODULE_KERNELS=OCHRE_${upper_kind}_KERNELS(${argument})"
            ${CMAKE_CURRENT_SOURCE_DIR}/kernels/module.hip -o ${code}
    DEPFILE ${code}.d
    COMMENT "Compiling the ${route} ${module} kernels for ${target}"
    VERBATIM)
  list(LENGTH codes_of_${module} place)
  list(APPEND codes_of_${module} ${code})
  list(APPEND modules ${module})
  foreach(served ${ochre_${route}_targets})
    if(served STREQUAL target OR "${ochre_twin_of_${served}}" STREQUAL target)
      string(APPEND entries "      {\"${served}\", Route::${route}, \"${module}\", view(${module}_bundle), "
                            "${module}_places[${place}], \"${target}\"},\n")
    endif()
  endforeach()
  return(PROPAGATE codes_of_${module} modules entries)
endfunction()

foreach(route native portable)
  foreach(target ${ochre_${route}_targets})
    if(ochre_twin_of_${target} IN_LIST ochre_${route}_targets)
      continue()
    endif()
    add_code_object(${target} ${route} common common "")
    add_code_object(${target} ${route} wide wide "")
    add_code_object(${target} ${route} probe probe "")
    if(route STREQUAL native)
      add_code_object(${target} ${route} experiments experiments "")
    endif()
    foreach(size 64 128 256)
      add_code_object(${target} ${route} head${size} head ${size})
    endforeach()
    ochre_layouts_of(${target} layouts)
    foreach(layout ${layouts})
      add_code_object(${target} ${route} ${layout} layout ${layout})
    endforeach()
  endforeach()
endforeach()

# A module's code is much the same on every target, so all of it is compressed as one.
list(REMOVE_DUPLICATES modules)
foreach(module ${modules})
  set(bundle ${CMAKE_CURRENT_BINARY_DIR}/${module})
  add_custom_command(
    OUTPUT ${bundle}.zst ${bundle}.places
    COMMAND ${CMAKE_COMMAND} -DZSTD=${ZSTD_PROGRAM} -DBUNDLE=${bundle} "-DCODES=${codes_of_${module}}"
            -P ${CMAKE_CURRENT_SOURCE_DIR}/bundle.cmake
    DEPENDS ${codes_of_${module}} bundle.cmake
    COMMENT "Compressing the ${module} kernels"
    VERBATIM)
  if(OCHRE_CODE_FROM)
    set(bundle ${OCHRE_CODE_FROM}/src/backends/gpu/${module})
  endif()
  list(APPEND objects ${bundle}.zst ${bundle}.places)
  string(APPEND images "const unsigned char ${module}_bundle[] = {\n#embed \"${bundle}.zst\"\n};\n"
                       "const CodeObject::Place ${module}_places[] = {\n#include \"${bundle}.places\"\n};\n")
endforeach()

set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_code.cpp)
configure_file(embedded_code.cpp.in ${embedded} @ONLY)
add_library(ochre_gpu_code OBJECT ${embedded} ${objects})
set_source_files_properties(${embedded} PROPERTIES OBJECT_DEPENDS "${objects}" COMPILE_OPTIONS -Wno-c23-extensions)
set_target_properties(ochre_gpu_code PROPERTIES CXX_COMPILER_LAUNCHER "" EXPORT_COMPILE_COMMANDS OFF)

ochre_layer(gpu ochre_device ochre_system ${ZSTD_LIBRARY})
target_sources(ochre_gpu PRIVATE $<TARGET_OBJECTS:ochre_gpu_code>)
list(JOIN ochre_all_targets " " all_targets)
set_source_files_properties(code_objects.cpp PROPERTIES COMPILE_DEFINITIONS OCHRE_ALL_TARGETS="${all_targets}")
