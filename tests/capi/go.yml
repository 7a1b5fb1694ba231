# Builds the Go example. The toolchain's clang compiles its C.
name: go
channels:
  - conda-forge
dependencies:
  - go-nocgo=1.26.3
  - pkg-config=0.29.2
