# The whole toolchain. `./ochre` and `./test` install it into a cache folder.
name: ochre
channels:
  - conda-forge
dependencies:
  # Compiler and build
  - gxx=16.2.0
  - clangxx=22.1.0
  - clang-tools=22.1.0
  - compiler-rt=22.1.0
  - lld=22.1.0
  - llvm-tools=22.1.0
  - sysroot_linux-64=2.28
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - shaderc=2026.3
  # Libraries
  - cpp-httplib=0.43.2
  - libcurl=8.23.0
  - libedit=3.1.20260512
  - libhwy=1.4.0
  - libutf8proc=2.11.3
  - libvulkan-headers=1.4.341.0
  - nlohmann_json=3.12.0
  - openssl=3.6.5
  - pcre2=10.47
  - zstd=1.5.7
  # Tests and linters
  - anthropic=1.4.0
  - gtest=1.18.0
  - jinja2=3.1
  - jsonschema=4.26.0
  - mypy=2.3.0
  - numpy=2
  - openai=2.29.0
  - pytest=9
  - python=3.11
  - ruff=0.16.9
  - selenium=4
  - shellcheck=0.11.0
