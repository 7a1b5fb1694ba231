# Adds the files of assets/ to ochre_server.
block()
  set(type.html "text/html; charset=utf-8")
  set(type.css "text/css; charset=utf-8")
  set(type.js "text/javascript; charset=utf-8")
  set(type.svg "image/svg+xml")

  set(folder ${CMAKE_CURRENT_LIST_DIR}/assets)
  file(GLOB assets CONFIGURE_DEPENDS ${folder}/*.html ${folder}/*.css ${folder}/*.js ${folder}/*.svg)
  foreach(asset IN LISTS assets)
    cmake_path(GET asset FILENAME name)
    cmake_path(GET asset EXTENSION LAST_ONLY extension)
    string(MAKE_C_IDENTIFIER ${name} array)
    string(APPEND page_arrays "const unsigned char ${array}[] = {\n#embed \"${asset}\"\n};\n")
    string(APPEND page_entries "    {\"${name}\", \"${type${extension}}\", ${array}},\n")
  endforeach()

  set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_assets.cpp)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/embedded_assets.cpp.in ${embedded} @ONLY)
  target_sources(ochre_server PRIVATE ${embedded})
  set_source_files_properties(${embedded} PROPERTIES OBJECT_DEPENDS "${assets}" COMPILE_OPTIONS -Wno-c23-extensions
                                                     SKIP_PRECOMPILE_HEADERS ON)
endblock()
