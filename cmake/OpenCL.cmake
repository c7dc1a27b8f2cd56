# The OpenCL kernels are compiled on the device, so their text goes into the library.

file(GLOB kernel_files CONFIGURE_DEPENDS src/backends/opencl/kernels/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_files})
set(kernel_texts "")
foreach(kernel_file IN LISTS kernel_files)
  cmake_path(GET kernel_file STEM name)
  file(READ ${kernel_file} text)
  string(APPEND kernel_texts "inline constexpr const char* ${name} = R\"text(${text})text\";\n")
endforeach()
file(CONFIGURE OUTPUT ${generated}/opencl_kernels.h @ONLY
     CONTENT "#pragma once\nnamespace tercel::opencl::text {\n@kernel_texts@}\n")
target_include_directories(tercel_objects SYSTEM PUBLIC ${OPENCL_INCLUDE})
target_link_libraries(tercel_objects PUBLIC ${CMAKE_DL_LIBS})
