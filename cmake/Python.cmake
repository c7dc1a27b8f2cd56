# The Python package. The build leaves one that can be imported in <build folder>/python.

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/tercel)
nanobind_add_module(tercel_python NOMINSIZE NOSTRIP NB_DOMAIN tercel NB_SUPPRESS_WARNINGS)
tercel_add_sources(tercel_python python/native)
target_link_libraries(tercel_python PRIVATE tercel)
set_target_properties(tercel_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})

# Links, so that an edit to a Python file needs no build.
file(GLOB entries CONFIGURE_DEPENDS python/tercel/*)
list(FILTER entries EXCLUDE REGEX __pycache__)
file(MAKE_DIRECTORY ${package})
foreach(entry IN LISTS entries ITEMS ${PROJECT_BINARY_DIR}/tercel)
  cmake_path(GET entry FILENAME name)
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  set_target_properties(tercel_python tercel_command PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS tercel tercel_python tercel_command DESTINATION tercel)
endif()
