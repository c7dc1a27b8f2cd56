# `cmake --install`: the library, its headers, the command, and what find_package(tercel) and pkg-config need.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set_target_properties(tercel PROPERTIES VERSION ${PROJECT_VERSION}
                                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tercel_command PROPERTIES INSTALL_RPATH $ORIGIN/${to_libraries})

install(TARGETS tercel EXPORT tercel)
install(TARGETS tercel_command)
install(DIRECTORY include/ TYPE INCLUDE)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tercel)
install(EXPORT tercel NAMESPACE tercel:: FILE tercel-config.cmake DESTINATION ${config_folder})
write_basic_package_version_file(tercel-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tercel-config-version.cmake DESTINATION ${config_folder})

# Its paths are relative to itself, so that the prefix may be chosen when installing, or moved afterwards.
file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE /$ "" pc_to_prefix ${pc_to_prefix})
file(RELATIVE_PATH pc_libdir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tercel.pc.in tercel.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tercel.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
