# shellcheck shell=bash disable=SC2154
# Part of ./dev: Debian packages, Python packages, and the packages of another architecture.

venv=$root/build/venv

say() { printf '\n== %s (%d s)\n' "$*" "$SECONDS" >&2; }

die() {
  echo "./dev: $*" >&2
  exit 1
}

# The packages that CMake looks for.
library_packages() { sed -n 's/^ *tercel_needs(\([^ ]*\) .*/\1/p' "$root/cmake/Dependencies.cmake"; }

# Those of the optional modules, and what the modules and their tests need at run time.
module_packages() {
  sed -n 's/^ *PACKAGES \(.*\))$/\1/p' "$root/cmake/Modules.cmake" | tr ' ' '\n'
  printf '%s\n' gstreamer1.0-{libav,plugins-{bad,base,good}} libgstrtspserver-1.0-0 aravis-tools iproute2
}

# Installs those of the given Debian packages that are missing.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt here, so make sure that you have the equivalents of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "packages are missing. As root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  # One unreachable source fails the update, and need not be the one that has these packages.
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
    -o Acquire::Retries=3 -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 "${missing[@]}" >/dev/null
}

# Changes with the requirements, and with the versions installed: one tool's packages may replace another's.
python_state() { { cat "$root"/tools/requirements/*.txt && echo "$venv"/lib/*/site-packages/*.dist-info; } | sha256sum; }

# Installs tools/requirements/NAME.txt into build/venv, unless it is there already. Further arguments are pip's.
need_python() {
  local name=$1
  shift
  if [[ ! -x $venv/bin/pip ]]; then
    need_packages ca-certificates python3 python3-venv
    python3 -m venv --clear "$venv"
  fi
  [[ $(cat "$venv/$name.installed" 2>/dev/null) != "$(python_state)" ]] || return 0
  say "Checking the Python packages for $name"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile -r "$root/tools/requirements/$name.txt" "$@" >&2
  python_state >"$venv/$name.installed"
}

# Unpacks the libraries for 64-bit Arm into build/sysroot-aarch64, with an apt state of its own.
need_sysroot() {
  local sysroot=$root/build/sysroot-aarch64 apt=$root/build/apt-aarch64 packages options file
  need_packages lld-19 qemu-user
  mapfile -t packages < <(library_packages | grep -v -e '^python' -e '^flatbuffers-compiler$')
  packages+=("libstdc++-$(g++ -dumpversion)-dev")
  [[ $(cat "$sysroot/packages" 2>/dev/null) != "${packages[*]}" ]] || return 0
  say "Fetching the libraries for aarch64"
  rm -rf "$sysroot" "$apt"
  mkdir -p "$sysroot/usr/lib" "$apt"/{lists/partial,archives/partial,sources.list.d}
  touch "$apt/status" "$apt/sources.list"
  for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
    # Ubuntu keeps Arm's packages on another server.
    [[ ! -f $file ]] || sed -E 's#//[a-z0-9.-]*(archive|security)\.ubuntu\.com/ubuntu#//ports.ubuntu.com/ubuntu-ports#' \
      "$file" >"$apt/${file#/etc/apt/}"
  done
  options=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Acquire::Retries=3 -o Debug::NoLocking=1
    -o "APT::Sandbox::User=$(id -un)" -o "Dir::State=$apt" -o "Dir::State::status=$apt/status" -o "Dir::Cache=$apt"
    -o "Dir::Etc::SourceList=$apt/sources.list" -o "Dir::Etc::SourceParts=$apt/sources.list.d")
  apt-get "${options[@]}" update || true # as above
  apt-get "${options[@]}" install -y --download-only --no-install-recommends "${packages[@]}" >/dev/null
  ln -s usr/lib "$sysroot/lib"
  for file in "$apt"/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$file" | tar -x --keep-directory-symlink -C "$sysroot"
  done
  # An absolute link would lead out of the sysroot.
  find "$sysroot/usr/lib" -lname '/*' | while read -r file; do ln -sfnr "$sysroot$(readlink "$file")" "$file"; done
  rm -rf "$apt"
  echo "${packages[*]}" >"$sysroot/packages"
}
