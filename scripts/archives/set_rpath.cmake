# Has PROGRAM look for its libraries in ../lib alone. The compiler adds the toolchain's folder to every link.
file(RPATH_SET FILE ${PROGRAM} NEW_RPATH "$ORIGIN/../lib")
