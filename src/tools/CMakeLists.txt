ochre_layer(tools ochre_engine)
include(${PROJECT_SOURCE_DIR}/cmake/isa_grid.cmake)
