# shellcheck shell=bash disable=SC2154
# Part of ./dev: tests and lint. Each function runs in the project's root.

export TERCEL_DATA=${TERCEL_DATA:-${root%/*}/shared/data}
export GTEST_BRIEF=${GTEST_BRIEF:-1}

test_cpp() {
  say "C++ tests"
  need_packages pocl-opencl-icd
  "$native/tercel_tests" "$@"
  (($# == 0)) || return 0
  say "Kernels on OpenCL"
  TERCEL_TEST_DEVICE=opencl "$native/tercel_tests" '--gtest_filter=CpuKernels.*:CpuLargeLayers.*:OpenCl*'
}

test_python() {
  need_python test
  [[ $(uname -m) != x86_64 ]] || need_packages qemu-user
  need_packages pocl-opencl-icd
  say "Python tests"
  (use_build && python -m pytest -q "$@")
}

# emulate EFFORT COMMAND...: runs that percentage of the kernels' random cases under an emulator.
emulate() {
  TERCEL_TEST_EFFORT=$1 "${@:2}" "$native/tercel_tests" '--gtest_filter=CpuKernels.*' | tee build/emulated.log
  grep -Eq 'PASSED +\] [1-9]' build/emulated.log || die "no test ran under ${*:2}"
}

need_emulators() {
  local packages=()
  grep -qw avx512_vnni /proc/cpuinfo || mapfile -t packages <tools/emulate/packages.txt
  need_packages qemu-user "${packages[@]}"
}

need_modules() {
  local packages
  mapfile -t packages < <(module_packages)
  need_packages "${packages[@]}"
}

need_everything() {
  need_compiler
  need_modules
  need_packages clang-format-19 clang-tidy-19 pkgconf pocl-opencl-icd shellcheck
  need_python lint # which includes the tests' packages
  [[ $(uname -m) == x86_64 ]] || return 0
  need_emulators
  need_sysroot
}

test_emulated() {
  [[ $(uname -m) == x86_64 ]] || return 0
  local cpu
  need_emulators
  for cpu in Nehalem qemu64; do # the first lacks AVX, and the second SSE4 too
    say "Kernels on an emulated $cpu"
    emulate 10 qemu-x86_64 -cpu "$cpu"
  done
  if grep -qw avx2 /proc/cpuinfo && ! grep -qw avx_vnni /proc/cpuinfo; then
    say "Kernels with emulated AVX-VNNI"
    TERCEL_TEST_VARIANTS=avx_vnni emulate 10 tools/emulate/x86 --avx-vnni
  fi
  if ! grep -qw avx512_vnni /proc/cpuinfo; then
    say "Kernels with emulated AVX-512"
    TERCEL_TEST_VARIANTS=avx512,avx512_vnni emulate 10 tools/emulate/x86
  fi
}

test_aarch64() {
  need_compiler
  need_sysroot
  say "Building for aarch64"
  configure_aarch64 build/aarch64
  compile build/aarch64 tercel_tests
  say "C++ tests on an emulated Cortex-A76 and Cortex-A53"
  printf '%s\n' cortex-a76 cortex-a53 |
    TERCEL_TEST_EFFORT=${TERCEL_TEST_EFFORT:-25} xargs -P 2 -I CPU qemu-aarch64 -L build/sysroot-aarch64 -cpu CPU build/aarch64/tercel_tests "$@"
}

test_install() {
  build_product
  need_packages pkgconf
  need_python test
  say "Installing with pip and with CMake"
  (use_build && python -m pytest -q -m install)
}

run_tests() {
  case ${1:-all} in
    all)
      need_modules
      build_native
      test_cpp "${@:2}"
      test_python
      test_emulated
      ;;
    cpp | emulated)
      build_native tercel_tests
      "test_$1" "${@:2}"
      ;;
    python)
      need_modules
      build_native
      test_python "${@:2}"
      ;;
    aarch64 | install) "test_$1" "${@:2}" ;;
    *) die "there are no tests called '$1'; see ./dev --help" ;;
  esac
}

cpp_sources() { find examples include python src tests tools -name '*.c' -o -name '*.cc' -o -name '*.h'; }

format_sources() {
  need_packages clang-format-19
  need_python lint
  cpp_sources | xargs clang-format-19 -i
  "$venv/bin/ruff" check --quiet --select I --fix
  "$venv/bin/ruff" format
}

# Prints clang-tidy's arguments for each unit that the build in FOLDER compiles, and whose path matches PATTERN.
list_units() {
  sed -n 's/^ *"file": "\(.*\)",\{0,1\}$/\1/p' "$1/compile_commands.json" | grep -E "$2" | grep -v "^$venv/" | sort -u |
    while read -r unit; do printf '%s\n' "-p=$1" "$unit"; done
}

# Each folder is checked as one unit, and the kernels for one variant of each architecture.
lint_cpp() {
  need_compiler
  need_modules
  need_packages clang-format-19 clang-tidy-19
  say clang-format
  cpp_sources | xargs clang-format-19 --dry-run --Werror || failed+=(clang-format)
  local folders=(build/lint) patterns=(.) i
  if [[ $(uname -m) == x86_64 ]]; then
    need_sysroot
    CXX=clang++-19 configure_native build/lint -DTERCEL_VARIANTS=avx512_vnni
    configure_aarch64 build/lint-aarch64 -DTERCEL_VARIANTS=neon_dot
    folders+=(build/lint-aarch64)
    patterns+=('/(variant|isa)\.cc$')
  else
    CXX=clang++-19 configure_native build/lint
  fi
  compile build/lint tercel_schemas
  say clang-tidy
  for i in "${!folders[@]}"; do list_units "${folders[i]}" "${patterns[i]}"; done |
    xargs -d '\n' -n 2 -P "$(nproc)" clang-tidy-19 --quiet --config-file=.clang-tidy 2>&1 | sed -u '/ generated\.$/d' ||
    failed+=(clang-tidy)
}

lint_python() {
  need_packages shellcheck
  need_python lint
  say "ruff, mypy and shellcheck"
  "$venv/bin/ruff" format --check || failed+=("ruff format")
  "$venv/bin/ruff" check || failed+=(ruff)
  "$venv/bin/mypy" || failed+=(mypy)
  shellcheck dev .ci/run tools/dev/*.sh || failed+=(shellcheck)
}

lint() {
  local failed=()
  case ${1:-all} in
    all)
      lint_python
      lint_cpp
      ;;
    cpp | python) "lint_$1" ;;
    *) die "there is no lint called '$1'; see ./dev --help" ;;
  esac
  ((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
}
