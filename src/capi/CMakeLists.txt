if(WIN32)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ochre_capi SHARED ${sources})
set_target_properties(ochre_capi PROPERTIES OUTPUT_NAME ochre EXPORT_NAME ochre SOVERSION 1 DEFINE_SYMBOL ""
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
ochre_unite(ochre_capi)
target_include_directories(ochre_capi PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(ochre_capi PRIVATE ochre_cli)
# It shares a process with other people's libraries. So it hides its C++ runtime, and calls nothing that needs libcurl
# or OpenSSL, whose versions clash. It is never unloaded, since a GPU runtime cannot be.
target_link_options(ochre_capi PRIVATE -static-libstdc++ -static-libgcc
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,--gc-sections,--as-needed,-z,defs,-z,nodelete)

# `cmake --install build/release --component library --prefix DIR`. The folder can be moved.
set(component COMPONENT library EXCLUDE_FROM_ALL)
install(CODE "if(POLICY CMP0207)\ncmake_policy(SET CMP0207 NEW)\nendif()" ${component})
install(TARGETS ochre_capi EXPORT ochre RUNTIME_DEPENDENCY_SET needed LIBRARY DESTINATION lib ${component})
install(RUNTIME_DEPENDENCY_SET needed DESTINATION lib ${component}
        PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|m|pthread|rt)\\.so" POST_EXCLUDE_REGEXES "^/(usr/)?lib")
install(CODE [[file(RPATH_SET FILE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/libochre.so.1" NEW_RPATH "$ORIGIN")]]
        ${component})
install(FILES ${PROJECT_SOURCE_DIR}/include/ochre.h DESTINATION include ${component})

include(CMakePackageConfigHelpers)
write_basic_package_version_file(ochre-config-version.cmake COMPATIBILITY SameMajorVersion)
configure_file(ochre.pc.in ochre.pc @ONLY)
install(EXPORT ochre FILE ochre-config.cmake NAMESPACE ochre:: DESTINATION lib/cmake/ochre ${component})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ochre-config-version.cmake DESTINATION lib/cmake/ochre ${component})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ochre.pc DESTINATION lib/pkgconfig ${component})
