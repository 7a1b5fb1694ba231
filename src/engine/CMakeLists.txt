ochre_layer(engine ochre_models ochre_text ochre_cpu ochre_gpu ochre_vulkan)
set_source_files_properties(first_use.cpp PROPERTIES COMPILE_DEFINITIONS OCHRE_VERSION="${PROJECT_VERSION}")
if(MINGW)
  # std::future uses two thread-local variables of libstdc++, which GCC has compiled that way.
  set_source_files_properties(scheduler.cpp PROPERTIES COMPILE_OPTIONS -femulated-tls)
endif()
