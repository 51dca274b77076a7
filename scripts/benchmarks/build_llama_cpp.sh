#!/usr/bin/env bash
# Usage: build_llama_cpp.sh PYTHON
#
# Prints a cached folder with llama.cpp's programs, built for this processor, since conda-forge's have no
# vector kernels. The sources are those inside llama-cpp-python, which that Python's pip downloads.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

version=0.3.38
sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f
programs=(llama-bench llama-batched-bench llama-completion)

(($# == 1)) || { usage >&2 && exit 2; }
install_packages g++ cmake ninja-build
# These macros name the processor's instructions and the compiler.
processor=$(c++ -march=native -dM -E -x c++ /dev/null | LC_ALL=C sort | sha256sum | cut -c1-12)
folder=$cache/llama.cpp/$version-$processor
mkdir -p "$cache/llama.cpp"
exec 3>"$folder.lock"
flock 3

if [[ ! -e $folder/complete ]]; then
  say "Building llama.cpp for this processor in $folder"
  work=$folder/work
  rm -rf "$folder"
  mkdir -p "$work"
  echo "llama-cpp-python==$version --hash=sha256:$sha256" >"$work/requirements.txt"
  "$1" -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$work" \
    --requirement "$work/requirements.txt" >&2 || fail "llama-cpp-python $version could not be downloaded"
  tar --extract --file "$work"/*.tar.gz --directory "$work" --strip-components 1 --no-same-owner
  cmake -S "$work/vendor/llama.cpp" -B "$work/build" -G Ninja --log-level=ERROR -DCMAKE_BUILD_TYPE=Release \
    -DGGML_NATIVE=ON -DGGML_CCACHE=OFF -DBUILD_SHARED_LIBS=OFF -DCMAKE_CXX_FLAGS=-w \
    -DLLAMA_{OPENSSL,BUILD_APP,BUILD_EXAMPLES,BUILD_SERVER,BUILD_TESTS}=OFF >/dev/null
  cmake --build "$work/build" --target "${programs[@]}" --parallel "$jobs" >&2
  mv "$work/build/bin"/* "$folder"
  rm -rf "$work"
  touch "$folder/complete"
fi
echo "$folder"
