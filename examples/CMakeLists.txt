# Builds on its own against an installed Tercel, and as part of Tercel's tests.
cmake_minimum_required(VERSION 3.22)
project(tercel_examples LANGUAGES CXX)

if(NOT TARGET tercel::tercel)
  find_package(tercel REQUIRED)
endif()

add_executable(classify classify.cc)
target_link_libraries(classify PRIVATE tercel::tercel)
