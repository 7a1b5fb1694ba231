find_package(nlohmann_json REQUIRED)
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

ochre_layer(text ochre_gguf nlohmann_json::nlohmann_json ${PCRE2_LIBRARY} ${UTF8PROC_LIBRARY})
target_include_directories(ochre_text SYSTEM PRIVATE ${PCRE2_INCLUDE_DIR})
