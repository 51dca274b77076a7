# shellcheck shell=bash
# What every script shares: installing packages, building, and making Python environments.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
cache=${DEW_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/dew}
jobs=${DEW_JOBS:-$(nproc)}

say() { printf '==> %s\n' "$*" >&2; }

fail() {
  printf '%s: error: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# Prints the comment that opens the calling script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

apt_get() {
  # apt waits for its own lock to install, but not to update the lists.
  local command=(flock --close /var/lib/apt env DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=300 "$@")
  ((EUID == 0)) || command=(sudo "${command[@]}")
  "${command[@]}" >&2
}

# Whether the active conda environment has the compiler and libraries of scripts/environment.yml.
in_conda_environment() { [[ -x ${CONDA_PREFIX:-/none}/bin/c++ && -d $CONDA_PREFIX/include/hwy ]]; }

# try_install PACKAGE...: installs those that are missing, and returns 1 where that fails.
try_install() {
  local package missing=()
  [[ -z ${DEW_NO_INSTALL:-} ]] && ! in_conda_environment && command -v apt-get >/dev/null || return 0
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  say "Installing with apt-get: ${missing[*]}"
  ((EUID == 0)) || command -v sudo >/dev/null || return 1
  local install=(install --no-install-recommends "${missing[@]}")
  if apt-get --simulate "${install[@]}" &>/dev/null && apt_get "${install[@]}"; then return 0; fi
  say "Updating the package lists"
  apt_get update || true # one unreachable source need not be the one that has these packages
  apt_get "${install[@]}"
}

install_packages() {
  try_install "$@" || fail "those packages could not be installed; install them as root, or set" \
    "DEW_NO_INSTALL=1 if you have them from elsewhere, or use the conda environment in scripts/environment.yml"
}

# configure FOLDER [CMAKE_OPTION...]
configure() {
  local folder=$root/$1 generator=()
  shift
  install_packages g++ cmake ninja-build pkg-config ccache catch2 libcli11-dev libfmt-dev libhwy-dev \
    libopenblas-pthread-dev libpcre2-dev libsimdjson-dev libssl-dev libtbb-dev libutf8proc-dev \
    libzstd-dev nlohmann-json3-dev zlib1g-dev libopenmpi-dev openmpi-bin libpng-dev libjpeg-dev \
    libwebp-dev libzip-dev libcurl4-openssl-dev libonnx-dev libprotobuf-dev
  if in_conda_environment && [[ -e $folder/CMakeCache.txt ]] &&
    ! grep -qF "=$CONDA_PREFIX/" "$folder/CMakeCache.txt"; then
    fail "$folder was configured outside this conda environment; delete it, and run this again"
  fi
  if [[ ! -e $folder/CMakeCache.txt ]] && command -v ninja >/dev/null; then generator=(-G Ninja); fi
  cmake -S "$root" -B "$folder" "${generator[@]}" --log-level=WARNING "$@" >/dev/null
}

# build FOLDER TARGET [CMAKE_OPTION...]
build() {
  configure "$1" "${@:3}"
  say "Building $2 in $1/"
  cmake --build "$root/$1" --target "$2" --parallel "$jobs" >&2
}

has_cuda_toolkit() { [[ -n ${CUDAToolkit_ROOT:-} || -x /usr/local/cuda/bin/nvcc ]] || command -v nvcc >/dev/null; }

# conda_cuda_toolkit VERSION: prints a cached folder with the parts of that CUDA Toolkit that dew needs.
conda_cuda_toolkit() (
  folder=$cache/cuda-$1
  mkdir -p "$cache"
  exec 3>"$folder.lock"
  flock 3
  if [[ ! -e $folder/complete ]]; then
    if [[ -n ${DEW_NO_INSTALL:-} ]] || ! command -v micromamba >/dev/null; then
      fail "the CUDA Toolkit $1 cannot be installed; have micromamba on PATH and DEW_NO_INSTALL unset"
    fi
    say "Installing the CUDA Toolkit $1 from conda-forge in $folder"
    rm -rf "$folder"
    micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge \
      "cuda-version=$1" cuda-nvcc-impl cuda-cudart-static libcublas-dev >&2 ||
      fail "the CUDA Toolkit $1 could not be installed from conda-forge"
    touch "$folder/complete"
  fi
  echo "$folder"
)

# Where there is no CUDA Toolkit, installs one and points CMake at it. Debian 12's is too old for C++20.
require_cuda_toolkit() {
  if has_cuda_toolkit; then return; fi
  CUDAToolkit_ROOT=$(conda_cuda_toolkit 13.0) ||
    fail "the CUDA kernels cannot be built or tested without nvcc; put the CUDA Toolkit (12 or later) on PATH"
  export CUDAToolkit_ROOT
}

# conda_environment FILE: prints the folder of a cached conda environment for what the file now holds.
conda_environment() (
  file=$1
  folder=$cache/conda/$(sha256sum <"$file" | cut -c1-12)
  mkdir -p "$cache/conda"
  exec 3>"$folder.lock"
  flock 3
  if [[ ! -e $folder/complete ]]; then
    tool=$(type -P micromamba mamba conda | head -n 1) || true
    if [[ -z $tool || -n ${DEW_NO_INSTALL:-} ]]; then
      fail "the conda environment cannot be made; have micromamba, mamba or conda on PATH and DEW_NO_INSTALL unset"
    fi
    say "Making the conda environment in $folder"
    rm -rf "$folder"
    "$tool" env create --yes --quiet --prefix "$folder" --file "$file" >&2 ||
      fail "the conda environment could not be made from conda-forge"
    touch "$folder/complete"
  fi
  echo "$folder"
)

# python_environment NAME MAKER FILE...: prints the Python of a cached environment. Where there is none for
# what the files now hold, `MAKER FOLDER` makes it.
python_environment() (
  folder=$cache/python/$1-$(cat "${@:3}" | sha256sum | cut -c1-12)
  mkdir -p "$cache/python"
  exec 3>"$folder.lock"
  flock 3
  if [[ ! -e $folder/complete || ! -x $folder/bin/python ]]; then
    say "Making a Python environment for $1 in $folder"
    rm -rf "$folder"
    "$2" "$folder" >&2 || fail "the Python environment for $1 could not be made"
    touch "$folder/complete"
  fi
  echo "$folder/bin/python"
)

# make_venv FOLDER PIP_ARGUMENT...
make_venv() {
  install_packages python3 python3-venv
  python3 -m venv "$1" && "$1/bin/python" -m pip install --quiet "${@:2}"
}

make_checks_environment() { make_venv "$1" -r "$root/scripts/checks/requirements.txt"; }

# Prints the folder of the checks' clang++ and clang-tidy.
clang_folder() {
  local prefix
  prefix=$(conda_environment "$root/scripts/checks/environment.yml") && echo "$prefix/bin"
}

# Prints a Python that has ruff and mypy.
checks_python() {
  if [[ -n ${DEW_CHECKS_PYTHON:-} ]]; then
    echo "$DEW_CHECKS_PYTHON"
  else
    python_environment checks make_checks_environment "$root/scripts/checks/requirements.txt"
  fi
}

# Prints a Python that has what tests/interop/ imports, with llama.cpp's programs beside it.
interop_python() {
  local prefix
  if [[ -n ${DEW_INTEROP_PYTHON:-} ]]; then
    echo "$DEW_INTEROP_PYTHON"
  else
    prefix=$(conda_environment "$root/tests/interop/environment.yml") && echo "$prefix/bin/python"
  fi
}
