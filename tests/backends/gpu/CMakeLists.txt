include(double/kernels.cmake)

# A stand-in for the HIP library, and for each family the kernel source compiled for the host under sanitizers.
add_library(hip_double SHARED double/hip.cpp double/lanes.cpp double/settings.cpp)
target_compile_definitions(hip_double PUBLIC OCHRE_DOUBLES="${CMAKE_CURRENT_BINARY_DIR}")
target_compile_options(hip_double PRIVATE -mavx2)
target_link_libraries(hip_double PRIVATE ${CMAKE_DL_LIBS})
add_custom_target(hip_doubles)

function(add_double target route)
  if(NOT target IN_LIST ochre_${route}_targets)
    return()
  endif()
  set(name kernels_${target}_${route})
  list(TRANSFORM ARGN PREPEND -D)
  # Stacks are not instrumented, because the lanes switch them.
  add_double_kernels(${name} ${target} ${ARGN} -fvisibility=hidden -fsanitize=address,array-bounds,alignment
                     -fsanitize-trap=array-bounds,alignment -fsanitize-address-use-after-return=never -mllvm=-asan-stack=0)
  add_dependencies(hip_doubles ${name})
endfunction()

add_double(gfx1030 native __GFX10__)
add_double(gfx1100 native __GFX11__)
add_double(gfx1201 native __GFX12__)
add_double(gfx90a native __GFX9__ __gfx90a__)
add_double(gfx90a portable __GFX9__ __gfx90a__ OCHRE_PORTABLE)

ochre_test(gpu ochre_gpu ochre_cpu ochre_conformance)
target_compile_definitions(gpu_test PRIVATE OCHRE_DOUBLES="${CMAKE_CURRENT_BINARY_DIR}")

add_executable(run_kernel_checks programs/run_kernel_checks.cpp)
ochre_test_code(run_kernel_checks)
target_link_libraries(run_kernel_checks PRIVATE ochre_gpu ochre_cpu)

add_executable(relabel_code programs/relabel_code.cpp)
ochre_test_code(relabel_code)
target_link_libraries(relabel_code PRIVATE ochre_gpu)

find_package(nlohmann_json REQUIRED)
# The program, with the sanitizer's runtime that the doubles need.
add_executable(ochre_sanitized $<TARGET_OBJECTS:ochre>)
get_target_property(program_libraries ochre LINK_LIBRARIES)
target_link_libraries(ochre_sanitized PRIVATE ${program_libraries})
set_target_properties(ochre_sanitized PROPERTIES LINKER_LANGUAGE CXX)

foreach(program gpu_test run_kernel_checks ochre_sanitized)
  target_link_options(${program} PRIVATE -fsanitize=address)
  add_dependencies(${program} hip_doubles)
endforeach()
