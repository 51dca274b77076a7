#!/usr/bin/env bash
# Usage: tests/system/neon_check.sh [CATCH_OPTION...]
#
# Compiles the CPU kernels and the op harness for 64-bit Arm, and runs them under qemu-user. Needs Debian.
# It says nothing of speed, and little of Arm's weaker ordering of memory.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../../scripts/lib/common.sh"
[[ ${1:-} != --help ]] || { usage && exit; }
install_packages g++-aarch64-linux-gnu qemu-user ccache
folder=$root/build-neon
libraries=$folder/root/usr/lib/aarch64-linux-gnu

# Unpacks Arm's packages into the build folder, so the system needs no second architecture.
fetch_libraries() (
  mkdir -p "$folder/apt/partial" && cd "$folder/apt" && : >status
  options=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State::Lists=$PWD"
    -o "Dir::State::status=$PWD/status" -o "Dir::Cache=$PWD" -o APT::Sandbox::User="$(id -un)")
  apt-get "${options[@]}" update
  apt-get "${options[@]}" download catch2 libfmt-dev libhwy-dev libhwy1 libopenblas-pthread-dev libtbb-dev libtbb12 \
    libutf8proc-dev libutf8proc2 nlohmann-json3-dev
  for package in *.deb; do dpkg-deb --extract "$package" "$folder/root"; done
)

[[ -e $libraries/libutf8proc.so ]] || fetch_libraries
cd "$root"
kernels=(libcore/backend/cpu/{,units/}*.cpp tests/backend/reference/*.cpp
  tests/backend/{harness,op_case,unit_twins}.cpp)
others=(libcore/base/*.cpp libcore/backend/{,ops/}*.cpp libcore/backend/cuda/absent/*.cpp tests/support/main.cpp
  tests/backend/cases/*.cpp tests/backend/{ops_test,subjects,units_test}.cpp)
# Their unused functions call more of the library than is compiled here, so the linker must drop those.
partly_used=(libcore/io/file/{file,folder_lock,input_guard}.cpp tests/support/{paths,scratch,stderr}.cpp)
compiler=(ccache aarch64-linux-gnu-g++ -std=c++20 -ffp-contract=off -fno-math-errno -DNDEBUG -DFMT_HEADER_ONLY
  '-DDEW_VERSION=""' '-DDEW_SOURCE_DIR=""' '-DDEW_BIN_DIR=""' -Ilibcore -Itests
  -isystem "$folder/root/usr/include" -isystem "$folder/root/usr/include/aarch64-linux-gnu/openblas-pthread")

# compile OPTION SOURCE...
compile() {
  local source
  for source in "${@:2}"; do printf '%s\0' "$1" -c "$source" -o "$folder/objects/${source//\//_}.o"; done |
    xargs -0 -n 5 -P "$jobs" "${compiler[@]}"
}

say "Compiling for Arm"
rm -rf "$folder/objects" && mkdir "$folder/objects"
compile -O2 "${kernels[@]}"
compile -O0 "${others[@]}"
compile -ffunction-sections "${partly_used[@]}"
aarch64-linux-gnu-g++ "$folder"/objects/*.o -Wl,--gc-sections -L"$libraries" -lhwy -ltbb -lutf8proc \
  -o "$folder/op-tests"

op_tests() { qemu-aarch64 -cpu max -L /usr/aarch64-linux-gnu -E "LD_LIBRARY_PATH=$libraries" "$folder/op-tests" "$@"; }

# The harness passes without the units too, so look for them in a test that names every subject.
subjects=$(op_tests --success "a back end gives zeroed*") || fail "the back ends do not start: $subjects"
for unit in BFMMLA SDOT; do
  [[ $subjects == *", $unit)"* ]] || fail "$unit is not among the back ends under test"
done

say "Running the op harness"
op_tests "$@"
