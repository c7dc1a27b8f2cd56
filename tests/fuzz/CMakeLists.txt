# A libFuzzer program for each reader of files. `python -m tools.fuzz` builds and runs them.
# This instruments the whole library, so it needs a build folder of its own.

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "The fuzzers need clang. Run:\n  sudo apt-get install clang-19 libclang-rt-19-dev\n")
endif()

set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
target_compile_options(tercel_objects PUBLIC ${sanitizers} -fsanitize=fuzzer-no-link -O1 -gline-tables-only)
target_compile_definitions(tercel_objects PUBLIC _GLIBCXX_ASSERTIONS)
target_link_options(tercel_objects PUBLIC ${sanitizers})
foreach(variant IN LISTS TERCEL_VARIANTS)
  target_compile_options(tercel_${variant} PRIVATE -fsanitize=address)
endforeach()

add_library(fuzz_harness OBJECT harness.cc)
target_link_libraries(fuzz_harness PUBLIC tercel_objects)
foreach(name onnx tflite openvino native script picture npy)
  add_executable(fuzz_${name} ${name}.cc)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_harness tercel_objects)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer LINKER:--wrap=_Znwm,--wrap=posix_memalign)
endforeach()
