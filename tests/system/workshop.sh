# shellcheck shell=bash
# What the checks in this folder share. Each takes a build folder, and works in a temporary one.
# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/lib/common.sh"

[[ $# == 1 && -x $1/bin/dew-train ]] || { usage >&2 && exit 2; }
build_folder=$(realpath "$1")
work=$(mktemp -d)
clean_up() { :; }
trap 'clean_up; rm -rf "$work"' EXIT
cd "$work" || exit 1
cp "$root/tests/data/bytebpe/corpus.txt" book.txt
export PATH=$build_folder/bin:$PATH CUDA_VISIBLE_DEVICES=
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1

make_dataset() {
  dew-tokenize train book.txt -o tok.json --vocab-size 300 --quiet
  dew-window text book.txt -t tok.json -o data --context 32 --quiet
}

# wait_until SECONDS COMMAND...
wait_until() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < deadline)) || fail "waited $1 s in vain for: ${*:2}"
    sleep 0.2
  done
}
