# `cmake --install build/release --prefix DIR` gives DIR/bin/ochre and, in DIR/lib, the libraries that it needs and the
# system does not provide. The folder can be moved, and runs on a machine without the toolchain.
install(CODE "if(POLICY CMP0207)\ncmake_policy(SET CMP0207 NEW)\nendif()")
install(TARGETS ochre
        RUNTIME_DEPENDENCIES
          PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|m|pthread|resolv|rt|util)\\.so"
          POST_EXCLUDE_REGEXES "^/(usr/)?lib"
        RUNTIME DESTINATION bin
        LIBRARY DESTINATION lib)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/doc/ochre)
install(FILES ${PROJECT_SOURCE_DIR}/src/engine/hosts/ochre_mpi.c DESTINATION share/ochre)

# INSTALL_RPATH would keep the toolchain's folder, which its compiler adds to every link.
install(CODE [[file(RPATH_SET FILE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/bin/ochre" NEW_RPATH "$ORIGIN/../lib")]])
