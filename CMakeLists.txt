cmake_minimum_required(VERSION 3.22)

# Kernels from clang are about half as fast again as those from g++, so it is preferred where nobody has chosen.
if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX} AND NOT CMAKE_TOOLCHAIN_FILE)
  find_program(CMAKE_CXX_COMPILER NAMES clang++-19 clang++-20 clang++-18 clang++ c++)
endif()

project(tercel VERSION 0.1.0 DESCRIPTION "An edge-inference compiler and runtime" LANGUAGES CXX)

option(TERCEL_TESTS "Build the tests" OFF)
option(TERCEL_PYTHON "Build the Python package" OFF)
option(TERCEL_FUZZ "Build the fuzzers (with clang; see python -m tools.fuzz)" OFF)
option(TERCEL_WERROR "Treat warnings as errors" OFF)
option(TERCEL_UNITY "Compile each folder as one file: much faster from scratch, slower after a small edit" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Integer results must be the same bytes everywhere, so no multiply and add may be fused unless the source says so.
add_compile_options(-ffp-contract=off -fno-math-errno -ffunction-sections -fdata-sections)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-psabi $<$<BOOL:${TERCEL_WERROR}>:-Werror>)
add_link_options(-Wl,--gc-sections)

include(cmake/Dependencies.cmake)
include(cmake/Library.cmake)
include(cmake/Variants.cmake)

if(NOT SKBUILD)
  include(cmake/Install.cmake)
endif()
if(TERCEL_PYTHON)
  include(cmake/Python.cmake)
endif()
if(TERCEL_TESTS)
  include(cmake/Tests.cmake)
endif()
if(TERCEL_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
