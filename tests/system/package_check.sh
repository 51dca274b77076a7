#!/usr/bin/env bash
# Usage: tests/system/package_check.sh BUILD_FOLDER
#
# Unpacks the .deb and the tarball outside the checkout, and uses them as someone with no sources would.
set -euo pipefail
# shellcheck source=tests/system/workshop.sh
source "$(dirname "$0")/workshop.sh"
install_packages dpkg-dev file jq make man-db zstd

say "Packing"
cpack --config "$build_folder/CPackConfig.cmake" -G 'DEB;TGZ' -B packages >/dev/null
dpkg-deb --field packages/dew_*.deb Depends | grep libopenmpi >/dev/null || fail "the .deb does not ask for MPI"
dpkg-deb --field packages/dew_*.deb Depends | grep libcurl >/dev/null || fail "the .deb does not ask for libcurl"
dpkg-deb --field packages/dew_*.deb Depends | grep libonnx >/dev/null || fail "the .deb does not ask for ONNX"
dpkg-deb --extract packages/dew_*.deb deb
mkdir tar && tar -xf packages/dew-*.tar.gz -C tar --strip-components 1
diff -r deb/usr tar || fail "the two packages hold other files"
prefix=$work/deb/usr
PATH=$prefix/bin:${PATH#*:}
small=(--set model.width=32 --set train.steps=40 --set train.batch=4)

say "Man pages and completion"
for tool in dew-{tokenize,window,train,sample,ckpt}; do
  MANWIDTH=120 man --warnings -M "$prefix/share/man" "$tool" >page 2>warnings
  [[ ! -s warnings ]] || fail "$tool's man page: $(cat warnings)"
  for option in $("$tool" --help | grep -oE -- '--[a-z][a-z-]+' | sort -u); do
    grep -q -- "$option" page || fail "$tool's man page lacks $option"
  done
  # shellcheck source=/dev/null
  source "$prefix/share/bash-completion/completions/$tool"
done
completes() {
  local expected=$1
  COMP_WORDS=("${@:2}") COMP_CWORD=$(($# - 2)) COMPREPLY=()
  "_${2//-/_}" "$2"
  [[ ${COMPREPLY[*]} == "$expected" ]] || fail "'${*:2}' completes to '${COMPREPLY[*]}', not '$expected'"
}
completes merge dew-window me
completes --shard dew-window text --sh
completes position dew-window text --split-by p
completes tiny dew-train ti

say "The example pipelines, then two ranks"
mkdir pipes
(cd pipes && "$prefix/share/dew/examples/pipelines.sh" ../book.txt "${small[@]}" >said 2>&1) ||
  fail "pipelines.sh: $(tail -n 3 pipes/said)"
mpirun -n 2 dew-train tiny --data pipes/data -o ranks --quiet "${small[@]}"
[[ $(jq .hardware.ranks ranks/experiment.json) == 2 ]] || fail "the ranks did not join"

say "The example Makefile"
sweep=(make -s -j 2 -f "$prefix/share/dew/examples/Makefile" CORPUS=../book.txt VOCAB_SIZE=300 CONTEXT=32
  "OPTIONS=${small[*]} --set train.steps=300 --set train.log_every=1")
mkdir whole broken
"${sweep[@]}" -C whole >whole/said 2>&1 || fail "make: $(tail -n 3 whole/said)"
[[ -s whole/samples.txt ]] || fail "make wrote no samples"
"${sweep[@]}" -C whole --question || fail "a second make has work to do"
# As a terminal's Ctrl-C or a scheduler would, this signals the whole group.
setsid "${sweep[@]}" -C broken >broken/said 2>&1 &
group=$!
until [[ -s broken/runs/2/metrics.jsonl ]]; do
  kill -0 "$group" || fail "make: $(tail -n 3 broken/said)"
  sleep 0.01
done
kill -TERM -- "-$group"
wait "$group" && fail "make was not interrupted"
"${sweep[@]}" -C broken >broken/said 2>&1 || fail "make: $(tail -n 3 broken/said)"
grep -q 'resuming runs/2' broken/said || fail "the interrupted trial did not resume"
cmp {whole,broken}/samples.txt
dew-ckpt diff {whole,broken}/best.safetensors.zst
cp whole/samples.txt first-samples.txt
"${sweep[@]}" -C whole "PROMPT=It's a \"new\" prompt" >whole/said 2>&1 || fail "make: $(tail -n 3 whole/said)"
if cmp -s whole/samples.txt first-samples.txt; then fail "a new prompt gave the old samples"; fi
"${sweep[@]}" -C whole clean
echo '{"extends": "tiny", "sweep": {"grid": {"optimizer.lr": [3e38, 0.02]}}}' >whole/wild.json
"${sweep[@]}" -C whole CONFIG=wild.json >whole/said 2>&1 || fail "make: $(tail -n 3 whole/said)"
grep -q 'training diverged' whole/said || fail "no trial diverged"
dew-ckpt diff whole/best.safetensors.zst whole/runs/1
say "The packages work"
