find_package(nlohmann_json REQUIRED)

# The log changes with every commit and checkout.
file(GLOB head_log ${PROJECT_SOURCE_DIR}/.git/logs/HEAD)
add_custom_command(
  OUTPUT version.cpp
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION} -DOUTPUT=version.cpp
          -P ${CMAKE_CURRENT_SOURCE_DIR}/version.cmake
  DEPENDS version.cmake ${head_log})

file(GLOB sources CONFIGURE_DEPENDS *.cpp ${ochre_platform}/*.cpp)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.cpp)
add_library(ochre_cli STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/version.cpp)
target_compile_options(ochre_cli PRIVATE -fPIC)
ochre_unite(ochre_cli)
target_link_libraries(ochre_cli PUBLIC ochre_server ochre_tools ochre_hub nlohmann_json::nlohmann_json)

add_executable(ochre main.cpp)
set_target_properties(ochre PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(ochre PRIVATE ochre_cli)
include(${ochre_platform}/program.cmake)

if(NOT CMAKE_CROSSCOMPILING)
  include(${PROJECT_SOURCE_DIR}/cmake/install.cmake)
endif()
