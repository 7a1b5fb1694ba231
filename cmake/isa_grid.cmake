# Included, this adds the generated definition of isa_grid() to ochre_tools. Run as a script, it writes that source.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  file(GLOB arch_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backends/gpu/arch/*.h)
  add_custom_command(
    OUTPUT isa_facts.cpp
    COMMAND ${CMAKE_COMMAND} -DCOMPILER=${OCHRE_CLANG}
            -DSOURCE=${PROJECT_SOURCE_DIR}/src "-DWITH_KERNELS=${ochre_all_targets}" -DOUTPUT=isa_facts.cpp
            -P ${CMAKE_CURRENT_LIST_FILE}
    DEPENDS ${CMAKE_CURRENT_LIST_FILE} ${OCHRE_CLANG} isa_probe.s ${arch_headers}
    COMMENT "Probing the instructions and routes of every GPU target"
    VERBATIM)
  target_sources(ochre_tools PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/isa_facts.cpp)
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/isa_facts.cpp PROPERTIES COMPILE_OPTIONS -O0)
  return()
endif()

cmake_minimum_required(VERSION 4.4)

set(probe ${SOURCE}/tools/isa_probe.s)
file(STRINGS ${probe} instructions REGEX "^[a-z]")
list(TRANSFORM instructions REPLACE " .*" "")
list(REMOVE_DUPLICATES instructions)

# The assembler lists what it encoded under the instruction's own name, so an alias of another instruction is not
# counted. Families differ in where they put underscores.
function(find_instructions target result)
  execute_process(COMMAND ${COMPILER} -cc1as -triple amdgcn-amd-amdhsa -target-cpu ${target} -filetype asm
                          -show-encoding ${probe} -o - OUTPUT_VARIABLE listing ERROR_VARIABLE errors)
  string(REPLACE "_" "" listing "${listing}")
  set(found "")
  foreach(instruction ${instructions})
    string(REPLACE "_" "" letters ${instruction})
    if(listing MATCHES "\t${letters}(e32)? [^\n]*encoding:")
      string(APPEND found "\"${instruction}\", ")
    endif()
  endforeach()
  if(NOT found)
    message(FATAL_ERROR "${COMPILER} assembled nothing for ${target}:\n${errors}")
  endif()
  set(${result} "Names{${found}}" PARENT_SCOPE)
endfunction()

# Preprocesses the kernels' own header, and takes the route of the verb that each of `isa_steps` is built on.
file(WRITE ${OUTPUT}.routes [[
#include "backends/gpu/arch/arch.h"
routes: OCHRE_DOT_ROUTE, OCHRE_BYTE_TILE_ROUTE, OCHRE_HALF_TILE_ROUTE, OCHRE_HALF_TILE_ROUTE, OCHRE_LANE_ROUTE, \
  OCHRE_FP8_ROUTE, OCHRE_E5M2_TILE_ROUTE, OCHRE_SPARSE_TILE_ROUTE
]])
function(find_routes result)
  execute_process(COMMAND ${COMPILER} ${ARGN} --cuda-device-only -nogpuinc -nogpulib -ffreestanding -std=c++20
                          -I${SOURCE} -E -P ${OUTPUT}.routes OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "\nroutes: ([^\n]*)" line "${text}")
  set(${result} "Routes{${CMAKE_MATCH_1}}" PARENT_SCOPE)
endfunction()

# Every chip from gfx900 on that the compiler knows, then the other targets that ochre has kernels for.
execute_process(COMMAND ${COMPILER} --target=amdgcn-amd-amdhsa -nogpulib --print-supported-cpus
                OUTPUT_VARIABLE listing ERROR_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "gfx9[0-9][0-9a-f]" older_chips "${listing}")
string(REGEX MATCHALL "gfx1[0-9][0-9][0-9a-f]" newer_chips "${listing}")
set(targets ${older_chips} ${newer_chips} ${WITH_KERNELS})
list(REMOVE_DUPLICATES targets)

set(rows "")
foreach(target ${targets})
  set(found "{}")
  set(routes "{}")
  if(target MATCHES "^sm_")
    find_routes(routes -x cuda --cuda-path=/nonexistent --cuda-gpu-arch=${target})
  else()
    find_instructions(${target} found)
    if(target IN_LIST WITH_KERNELS)
      find_routes(routes -x hip --no-gpu-bundle-output --offload-arch=${target})
    endif()
  endif()
  string(APPEND rows "    {\"${target}\", ${found}, ${routes}},\n")
endforeach()

execute_process(COMMAND ${COMPILER} -dumpversion OUTPUT_VARIABLE VERSION OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
list(JOIN instructions "\", \"" names)
file(CONFIGURE OUTPUT ${OUTPUT} @ONLY CONTENT [[
#include "tools/isa_grid.h"

ochre::IsaGrid ochre::isa_grid() {
  using Names = std::vector<std::string_view>;
  return {"clang @VERSION@", {"@names@"}, {
@rows@  }};
}
]])
