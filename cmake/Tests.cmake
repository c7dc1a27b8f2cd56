# One GoogleTest program for everything under tests/.

add_executable(tercel_tests)
tercel_add_sources(tercel_tests tests EXCEPT "/tests/fuzz/")
target_include_directories(tercel_tests PRIVATE tests)
target_compile_options(tercel_tests PRIVATE -O1)
target_link_libraries(tercel_tests PRIVATE tercel_objects GTest::gmock GTest::gtest_main)

if(EXISTS ${PROJECT_SOURCE_DIR}/examples/CMakeLists.txt)
  add_subdirectory(examples)
endif()
