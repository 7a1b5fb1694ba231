# Compiles every shader and embeds them all. None is optional, so a compiler that lacks an extension fails the build.
find_program(GLSLC_PROGRAM glslc REQUIRED)
find_path(VULKAN_HEADERS vulkan/vulkan_core.h REQUIRED)
file(GLOB shaders CONFIGURE_DEPENDS shaders/*.comp)
set(modules)
set(images "")
set(entries "")
foreach(shader ${shaders})
  cmake_path(GET shader STEM name)
  set(module ${CMAKE_CURRENT_BINARY_DIR}/${name}.words)
  add_custom_command(
    OUTPUT ${module}
    COMMAND ${GLSLC_PROGRAM} --target-env=vulkan1.3 -O -Werror -mfmt=num -MD -MF ${module}.d ${shader} -o ${module}
    DEPENDS ${shader}
    DEPFILE ${module}.d
    COMMENT "Compiling the shader ${name}"
    VERBATIM)
  list(APPEND modules ${module})
  string(APPEND images "const uint32_t ${name}_words[] = {\n#include \"${name}.words\"\n};\n")
  string(APPEND entries "      {\"${name}\", ${name}_words},\n")
endforeach()

set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_shaders.cpp)
configure_file(embedded_shaders.cpp.in ${embedded} @ONLY)
set_source_files_properties(${embedded} PROPERTIES OBJECT_DEPENDS "${modules}")

ochre_layer(vulkan ochre_device ochre_system)
target_sources(ochre_vulkan PRIVATE ${embedded} ${modules})
target_include_directories(ochre_vulkan SYSTEM PUBLIC ${VULKAN_HEADERS})
