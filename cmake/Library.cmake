# The library. `tercel_objects` is all of it, with its insides visible to the tests; `tercel` is the shared library.

# Adds the sources under `folder` to `target`. In a unity build, each subfolder is one unit.
function(tercel_add_sources target folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "EXCEPT" "")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX ${arg_EXCEPT})
  endif()
  foreach(source IN LISTS sources)
    file(RELATIVE_PATH group ${PROJECT_SOURCE_DIR} ${source})
    cmake_path(GET group PARENT_PATH group)
    string(MAKE_C_IDENTIFIER ${group} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  target_sources(${target} PRIVATE ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TERCEL_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

set(generated ${PROJECT_BINARY_DIR}/generated)
file(GLOB_RECURSE schemas CONFIGURE_DEPENDS src/*.fbs)
foreach(schema IN LISTS schemas)
  cmake_path(GET schema STEM name)
  add_custom_command(OUTPUT ${generated}/${name}_generated.h DEPENDS ${schema}
                     COMMAND ${FLATC} --cpp --scoped-enums -o ${generated} ${schema})
  list(APPEND schema_headers ${generated}/${name}_generated.h)
endforeach()
add_custom_target(tercel_schemas DEPENDS ${schema_headers})

add_library(tercel_objects OBJECT)
add_dependencies(tercel_objects tercel_schemas)
tercel_add_sources(tercel_objects src EXCEPT "/src/cli/|/src/.*/modules/|/variant\\.cc$")
target_include_directories(tercel_objects PUBLIC include src)
target_include_directories(tercel_objects SYSTEM PUBLIC ${generated} ${PROTOZERO_INCLUDE} ${FLATBUFFERS_INCLUDE}
                                                        ${XXHASH_INCLUDE})
target_link_libraries(tercel_objects PUBLIC fmt::fmt Threads::Threads JPEG::JPEG PNG::PNG pugixml::pugixml
                                            nlohmann_json::nlohmann_json ${EXIF_LIBRARY} ${MINIZIP_LIBRARY})
target_compile_definitions(tercel_objects PRIVATE TERCEL_VERSION="${PROJECT_VERSION}")

add_library(tercel SHARED)
add_library(tercel::tercel ALIAS tercel)
target_link_libraries(tercel PRIVATE tercel_objects)
target_include_directories(tercel INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(tercel INTERFACE cxx_std_20)

add_executable(tercel_command)
tercel_add_sources(tercel_command src/cli)
target_include_directories(tercel_command PRIVATE src)
target_link_libraries(tercel_command PRIVATE tercel fmt::fmt nlohmann_json::nlohmann_json CLI11::CLI11)
set_target_properties(tercel_command PROPERTIES OUTPUT_NAME tercel)
