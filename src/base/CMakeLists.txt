ochre_layer(base Threads::Threads ${CMAKE_DL_LIBS} APART)
if(WIN32)
  target_link_libraries(ochre_base PUBLIC ws2_32)
endif()
