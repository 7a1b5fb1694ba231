add_library(ochre_test_support STATIC files.cpp models.cpp)
ochre_test_code(ochre_test_support)
target_link_libraries(ochre_test_support PUBLIC ochre_models GTest::gtest)

add_library(ochre_conformance OBJECT conformance.cpp)
ochre_test_code(ochre_conformance)
target_link_libraries(ochre_conformance PUBLIC ochre_test_support)
