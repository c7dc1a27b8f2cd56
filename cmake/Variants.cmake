# The kernels, compiled once for each instruction set. src/simd/isa.cc must test for every feature that is enabled here.

set(portable_flags -DHWY_COMPILE_ONLY_EMU128 -DHWY_BROKEN_EMU128=0)
set(portable_target HWY_EMU128)
set(sse4_flags -mssse3 -msse4.1 -msse4.2 -mpopcnt)
set(sse4_target HWY_SSE4)
set(avx2_flags ${sse4_flags} -mavx2 -mfma -mbmi -mbmi2 -mf16c)
set(avx2_target HWY_AVX2)
set(avx_vnni_flags ${avx2_flags} -mavxvnni)
set(avx_vnni_target HWY_AVX2)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
set(avx512_target HWY_AVX3)
set(avx512_vnni_flags ${avx512_flags} -mavx512vnni)
set(avx512_vnni_target HWY_AVX3)
set(neon_dot_flags -march=armv8.2-a+dotprod)
set(neon_dot_target HWY_NEON)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  set(all_variants portable sse4 avx2 avx_vnni avx512 avx512_vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  set(all_variants portable neon_dot)
else()
  set(all_variants portable)
endif()
set(TERCEL_VARIANTS ${all_variants} CACHE STRING "The instruction sets to compile kernels for")

foreach(variant IN LISTS TERCEL_VARIANTS)
  add_library(tercel_${variant} STATIC src/backends/cpu/kernels/variant.cc)
  target_include_directories(tercel_${variant} PRIVATE include src)
  target_include_directories(tercel_${variant} SYSTEM PRIVATE ${HIGHWAY_INCLUDE})
  target_compile_definitions(tercel_${variant} PRIVATE TERCEL_VARIANT=${variant} HWY_DISABLE_PCLMUL_AES
                             TERCEL_HIGHWAY_TARGET=${${variant}_target})
  if(NOT variant STREQUAL portable)
    target_compile_definitions(tercel_${variant} PRIVATE HWY_COMPILE_ONLY_STATIC)
  endif()
  # Optimized in every build: an inline function that is left out of line could be shared with another variant.
  target_compile_options(tercel_${variant} PRIVATE ${${variant}_flags} -O2)
  # g++ does not see that the last part of a row is shorter than a vector.
  target_compile_options(tercel_${variant} PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-Wno-array-bounds;-Wno-stringop-overflow>")
  target_link_libraries(tercel_objects PUBLIC tercel_${variant})
  string(APPEND variant_list "TERCEL_EACH(${variant})")
endforeach()
set_property(SOURCE src/backends/cpu/kernels/table.cc src/simd/isa.cc
             PROPERTY COMPILE_DEFINITIONS "TERCEL_VARIANTS=${variant_list}")
