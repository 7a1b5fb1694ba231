add_library(vulkan_double SHARED double/loader.cpp)
target_include_directories(vulkan_double SYSTEM PRIVATE ${VULKAN_HEADERS})
target_link_libraries(vulkan_double PRIVATE ${CMAKE_DL_LIBS})

add_executable(vulkan_test conformance_test.cpp limits_test.cpp)
ochre_test_code(vulkan_test)
target_link_libraries(vulkan_test PRIVATE ochre_vulkan ochre_cpu ochre_conformance GTest::gtest_main)
add_dependencies(vulkan_test vulkan_double)

# Further arguments are variables. Any word from the validation layers is a failure.
function(add_lavapipe_test name filter)
  add_test(NAME vulkan_${name}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/on_lavapipe.sh $<TARGET_FILE:vulkan_test> --gtest_filter=${filter})
  set_tests_properties(vulkan_${name} PROPERTIES SKIP_RETURN_CODE 77 FAIL_REGULAR_EXPRESSION "Validation "
                       ENVIRONMENT "XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR};${ARGN}")
endfunction()

# Lavapipe takes seconds to compile each format's shaders for subgroups of 8, and half a minute for those of 16.
# The latter get a card's workgroups, and pass activations through shared memory. They have no cooperative matrices,
# so their native prompts take integer dot products.
set(wide LP_NATIVE_VECTOR_WIDTH=512)
if(OCHRE_FULL_TESTS)
  add_lavapipe_test(native */native)
  add_lavapipe_test(portable_formats *Gated*/portable)
  add_lavapipe_test(portable */portable ${wide} VULKAN_TEST_FORMATS=Q1_0,Q6_K,IQ3_S)
  add_lavapipe_test(dots *Gated*/native:*Whole*/native:*Chunking/native ${wide} VULKAN_TEST_FORMATS=Q2_K,Q4_K,Q6_K,MXFP4)
else()
  add_lavapipe_test(native */native VULKAN_TEST_FORMATS=Q1_0,Q4_K,IQ3_S,MXFP4)
  add_lavapipe_test(portable *Gated*/portable ${wide} VULKAN_TEST_FORMATS=Q1_0)
  add_lavapipe_test(dots *Gated*/native ${wide} VULKAN_TEST_FORMATS=Q4_K)
endif()
add_lavapipe_test(limits Limits.* OCHRE_VULKAN_LIBRARY=$<TARGET_FILE:vulkan_double> VULKAN_DOUBLE_MIB=9)

add_executable(compile_shaders programs/compile_shaders.cpp)
ochre_test_code(compile_shaders)
target_link_libraries(compile_shaders PRIVATE ochre_vulkan)
