find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)

ochre_layer(server ochre_engine ochre_hub OpenSSL::Crypto nlohmann_json::nlohmann_json)
target_include_directories(ochre_server SYSTEM PRIVATE ${HTTPLIB_INCLUDE_DIR})
# With all of httplib, it is as large as the rest of its folder.
set_source_files_properties(http.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

include(${CMAKE_CURRENT_SOURCE_DIR}/page/embed.cmake OPTIONAL)
