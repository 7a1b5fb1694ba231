# The C libraries of the Windows program. These are packages for win-64, which are unpacked and never run here.
name: ochre-windows-libraries
channels:
  - conda-forge
dependencies:
  - libcurl=8.21.0
  - libutf8proc=2.11.3
  - openssl=3.6.4
  - pcre2=10.47
  - zstd=1.5.7
