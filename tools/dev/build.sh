# shellcheck shell=bash disable=SC2154
# Part of ./dev: configuring and building.

# Another compiler gets a folder of its own: CXX=g++ ./dev test
native=$root/build/native${CXX:+-${CXX##*/}}
warnings_are_errors=${CI:+ON}

# The build for pip finds its objects in this cache.
export CCACHE_DIR=${CCACHE_DIR:-$root/build/ccache} CCACHE_BASEDIR=${CCACHE_BASEDIR:-$root}
export CCACHE_SLOPPINESS=locale # Python sets LC_CTYPE where no locale is set

need_compiler() {
  local libraries
  mapfile -t libraries < <(library_packages)
  need_packages ca-certificates ccache clang-19 cmake g++ ninja-build python3 python3-venv "${libraries[@]}"
  need_python build
}

# configure FOLDER [CMake's arguments]
configure() {
  local folder=$1
  shift
  cmake -S "$root" -B "$folder" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DTERCEL_TESTS=ON \
    "-DTERCEL_WERROR=${warnings_are_errors:-OFF}" "$@" >/dev/null
}

configure_native() { configure "$@" -DTERCEL_PYTHON=ON "-DPython_EXECUTABLE=$venv/bin/python"; }

configure_aarch64() { configure "$@" --toolchain "$root/cmake/aarch64.toolchain.cmake"; }

# compile FOLDER [TARGET...]
compile() {
  # A compiler may take a gigabyte, which a small board does not have for each of its cores.
  local cores gigabytes
  cores=$(nproc)
  gigabytes=$(awk '/^MemTotal/ { print int($2 / 1000000) }' /proc/meminfo)
  ninja -C "$1" -j "${CMAKE_BUILD_PARALLEL_LEVEL:-$((gigabytes < 1 ? 1 : gigabytes < cores ? gigabytes : cores))}" \
    "${@:2}" >&2
}

# build_native [TARGET...]
build_native() {
  need_compiler
  say Building
  configure_native "$native"
  compile "$native" "$@"
}

build_product() { build_native tercel_command tercel_python; }

# Puts the build, and the tools' Python, first on the paths.
use_build() { export PATH=$native:$venv/bin:$PATH PYTHONPATH=$native/python:$root; }
