# Run at build time: joins the files CODES in BUNDLE.zst, and lists the offset and size of each in BUNDLE.places.
set(offset 0)
set(places "")
foreach(code IN LISTS CODES)
  file(SIZE ${code} bytes)
  string(APPEND places "{${offset}, ${bytes}},\n")
  math(EXPR offset "${offset} + ${bytes}")
endforeach()
execute_process(COMMAND ${CMAKE_COMMAND} -E cat ${CODES}
                COMMAND ${ZSTD} -17 --long=24 --stream-size=${offset} --quiet --force -o ${BUNDLE}.zst
                COMMAND_ERROR_IS_FATAL ANY)
file(WRITE ${BUNDLE}.places "${places}")
