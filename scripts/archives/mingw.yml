# What clang needs to compile for Windows. `./package` installs it into a cache folder.
name: ochre-mingw
channels:
  - conda-forge
dependencies:
  - m2w64-sysroot_win-64=12.0.0.r4.gg4f2fc60ca
  - libgcc-devel_win-64=15.2.0
  - libstdcxx-devel_win-64=15.2.0
