#!/usr/bin/env bash
# Usage: pipelines.sh BOOK [TRAIN_OPTION...]
#
# The tools in shell pipelines, on one text file. It writes into the working folder, and needs jq and zstd.
set -euo pipefail
trap 'exit 130' INT # dew-train answers Ctrl-C with status 75, which the loop below would take for its time limit
book=$1
shift

echo "Paragraphs as compressed JSONL, which the tools read from a pipe:"
jq --raw-input --slurp --compact-output 'split("\n\n")[] | {text: .}' "$book" | zstd --quiet >corpus.jsonl.zst
dew-tokenize train --input-format jsonl -o tok.json --vocab-size 512 <corpus.jsonl.zst

echo "The five commonest ids:"
dew-tokenize encode -t tok.json corpus.jsonl.zst | tr ' ' '\n' | sort | uniq -c | sort -rn | sed -n 1,5p

echo "A dataset made by four processes, with the same bytes as one would give:"
seq 0 3 | xargs -P 4 -I {} dew-window text corpus.jsonl.zst -t tok.json --context 64 --shard {}/4 -o shards/{} --threads 1
dew-window merge shards/* -o data

echo "Training in slices of a minute. Status 75 means that the same command goes on:"
until echo '{"extends": "tiny"}' | dew-train - --data data -o run --time-limit 1m "$@"; do
  (($? == 75)) || exit 1
done
jq -r 'select(.split == "val") | "step \(.step): \(.loss)"' run/metrics.jsonl

echo "Prompts in, continuations out:"
printf '%s\n' The And | jq --raw-input --compact-output '{prompt: .}' |
  dew-sample generate run --prompts - --max-new-tokens 16 --json | jq .text
