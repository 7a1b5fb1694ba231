ochre_test(jinja ochre_text)

# The Python tests in this folder run it.
add_executable(jinja_driver driver/main.cpp)
ochre_test_code(jinja_driver)
target_link_libraries(jinja_driver PRIVATE ochre_text)
