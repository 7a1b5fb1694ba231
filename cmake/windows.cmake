# A toolchain file: compiles for Windows on Linux, with the clang of the GPU kernels. `./package windows` sets these folders:
#   OCHRE_MINGW      the packages of scripts/archives/mingw.yml
#   OCHRE_LIBRARIES  those of scripts/archives/windows-libraries.yml
#   OCHRE_HEADERS    a prefix with the libraries that are headers alone
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_CXX_COMPILER_TARGET x86_64-w64-mingw32)
set(CMAKE_RC_COMPILER llvm-windres)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES OCHRE_MINGW OCHRE_LIBRARIES OCHRE_HEADERS)

set(gcc ${OCHRE_MINGW}/lib/gcc/x86_64-w64-mingw32/15.2.0)
set(CMAKE_SYSROOT ${OCHRE_MINGW}/x86_64-w64-mingw32/sysroot/usr)
# The headers of the Windows libraries must hide those of the Linux ones.
set(CMAKE_CXX_FLAGS_INIT "-D_WIN32_WINNT=0x0A00 -nostdinc++")
foreach(folder ${gcc}/include/c++ ${gcc}/include/c++/x86_64-w64-mingw32 ${gcc}/include/c++/backward
               ${OCHRE_LIBRARIES}/Library/include ${OCHRE_HEADERS}/include)
  string(APPEND CMAKE_CXX_FLAGS_INIT " -isystem \"${folder}\"")
endforeach()
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-fuse-ld=lld -static -pthread -L\"${gcc}\"")
endforeach()
# The limits on nesting in templates, grammars and JSON assume the stack that Linux gives a thread.
string(APPEND CMAKE_EXE_LINKER_FLAGS_INIT " -Wl,--stack,8388608")

list(PREPEND CMAKE_PREFIX_PATH ${OCHRE_LIBRARIES}/Library)
set(CURL_NO_CURL_CMAKE ON)
set(CMAKE_DISABLE_FIND_PACKAGE_PkgConfig ON)
