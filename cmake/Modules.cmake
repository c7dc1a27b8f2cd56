# Optional libraries, each behind a module that is loaded when it is used (see src/base/module.h). One is built if its
# library is installed. `./dev` installs the Debian packages that are named here.

find_package(PkgConfig QUIET)

# tercel_module(NAME FOLDER  NEEDS <pkg-config's names>  PACKAGES <Debian's>)
function(tercel_module name folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "NEEDS;PACKAGES")
  # In a cross-build, pkg-config would answer for the wrong machine unless it has been told of the right one.
  if(PKG_CONFIG_FOUND AND (NOT CMAKE_CROSSCOMPILING OR DEFINED ENV{PKG_CONFIG_LIBDIR}))
    pkg_check_modules(${name} QUIET IMPORTED_TARGET ${arg_NEEDS})
  endif()
  if(NOT ${name}_FOUND)
    list(JOIN arg_PACKAGES " " packages)
    message(STATUS "Building without ${name}. For that, first run: sudo apt-get install ${packages}")
    return()
  endif()
  set(target tercel-${name})
  add_library(${target} MODULE)
  tercel_add_sources(${target} ${folder})
  target_include_directories(${target} PRIVATE include src)
  target_compile_definitions(${target} PRIVATE TERCEL_VERSION="${PROJECT_VERSION}")
  target_link_libraries(${target} PRIVATE PkgConfig::${name} fmt::fmt Threads::Threads)
  target_link_options(${target} PRIVATE -Wl,--no-undefined -Wl,--as-needed)
  add_dependencies(tercel ${target})
  if(SKBUILD)
    install(TARGETS ${target} DESTINATION tercel)
  else()
    install(TARGETS ${target} DESTINATION ${CMAKE_INSTALL_LIBDIR})
  endif()
endfunction()

include(GNUInstallDirs)
target_link_libraries(tercel_objects PUBLIC ${CMAKE_DL_LIBS})

tercel_module(gstreamer src/capture/modules/gstreamer NEEDS gstreamer-app-1.0 gstreamer-video-1.0
              PACKAGES pkg-config libgstreamer-plugins-base1.0-dev)
tercel_module(aravis src/capture/modules/aravis NEEDS aravis-0.8>=0.8.26
              PACKAGES pkg-config libaravis-dev libusb-1.0-0-dev)
