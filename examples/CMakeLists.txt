# Builds on its own against an installed Tercel, and as part of Tercel's tests.
cmake_minimum_required(VERSION 3.22)
project(tercel_examples LANGUAGES CXX)

if(NOT TARGET tercel::tercel)
  find_package(tercel REQUIRED)
endif()

foreach(example IN ITEMS classify pose watch)
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE tercel::tercel)
endforeach()

if(PROJECT_IS_TOP_LEVEL)  # Tercel's own build needs no C compiler
  enable_language(C)
  add_executable(classify_c classify.c)
  target_link_libraries(classify_c PRIVATE tercel::tercel)
endif()
