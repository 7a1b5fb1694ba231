cmake_minimum_required(VERSION 4.4)
project(ochre VERSION 0.1.0 LANGUAGES CXX)

# The sources also compile with GCC 16.2, but it destroys a nested braced aggregate twice if a later initializer
# throws, as in `Outer{{vector}, may_throw()}`. A malformed model file then causes a double free.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "ochre needs clang, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_ID}. "
                      "./ochre installs the toolchain of environment.yml.")
endif()
find_program(OCHRE_CLANG clang++ REQUIRED DOC "Compiles the GPU kernels")

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

option(OCHRE_TESTS "Build the tests" OFF)

# Contraction would let the compiler choose where to round, and results must repeat to the bit.
set(ochre_common_flags -Wall -Wextra -Wno-missing-field-initializers -Werror -ffp-contract=off -fno-math-errno)
add_compile_options(${ochre_common_flags} -Wshadow)
set(CMAKE_LINKER_TYPE LLD)
include_directories(src)

# Another package caches this variable, which would change every compile command at the next configure step.
set(THREADS_HAVE_PTHREAD_ARG OFF)
find_package(Threads REQUIRED)
include(cmake/layers.cmake)
include(cmake/gpu_targets.cmake)

foreach(folder base gguf weights text plan models system backends/device backends/cpu backends/gpu
               backends/vulkan engine hub tools server cli capi)
  add_subdirectory(src/${folder})
endforeach()
add_subdirectory(scripts/archives EXCLUDE_FROM_ALL)
# The program alone: tests share exceptions with GoogleTest's library, and so need its C++ runtime.
target_link_options(ochre PRIVATE -static-libstdc++ -static-libgcc)

if(OCHRE_TESTS)
  enable_testing()
  add_subdirectory(tests)
elseif(WIN32)
  add_subdirectory(tests/archives EXCLUDE_FROM_ALL)
endif()
