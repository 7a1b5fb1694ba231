# The test doubles for the Windows program, which tests/archives/test_windows_archive.py builds. They have no sanitizers.
if(NOT WIN32)
  return()
endif()
set(double ${PROJECT_SOURCE_DIR}/tests/backends/gpu/double)
include(${double}/kernels.cmake)
include_directories(..)

add_library(hip_double SHARED ${double}/hip.cpp ${double}/lanes.cpp ${double}/settings.cpp)
target_compile_definitions(hip_double PRIVATE OCHRE_DOUBLES="${CMAKE_CURRENT_BINARY_DIR}")
target_compile_options(hip_double PRIVATE -mavx2)

add_library(halves OBJECT ${PROJECT_SOURCE_DIR}/src/base/windows/halves.cpp)

add_double_kernels(kernels_gfx1201_native gfx1201 -D__GFX12__)
target_link_libraries(kernels_gfx1201_native PRIVATE halves)

add_library(dxgi_double SHARED dxgi_double.cpp)
target_compile_options(dxgi_double PRIVATE -Wno-dll-attribute-on-redeclaration)

add_executable(check_halves check_halves.cpp)
target_link_libraries(check_halves PRIVATE halves)

add_custom_target(windows_doubles)
add_dependencies(windows_doubles kernels_gfx1201_native dxgi_double check_halves)
