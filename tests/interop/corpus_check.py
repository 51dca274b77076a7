#!/usr/bin/env python3
"""Checks dew's ids against Hugging Face's on the whole encode corpus. Usage: corpus_check.py BIN_FOLDER

Hugging Face needs about a minute for each tokenizer, so a digest of its ids for each chunk is kept under
DEW_CACHE, named by all that decides them. dew's ids are made afresh every time.
"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from array import array
from pathlib import Path

import tokenizers
from huggingface_hub import hf_hub_download

sys.path.insert(0, str(Path(__file__).parents[2] / "scripts/benchmarks"))
import corpora
import mistral_tokenizer

MODELS = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
CHUNK_DOCUMENTS = 50


def cache_folder():
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dew"
    folder = Path(os.environ.get("DEW_CACHE") or usual) / "hugging-face-ids"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def expected_chunks(file, documents):
    """The count and the digest of each chunk's ids as u16."""
    peer = tokenizers.Tokenizer.from_file(file)
    identity = tokenizers.__version__.encode() + hashlib.sha256(Path(file).read_bytes()).digest()
    for first in range(0, len(documents), CHUNK_DOCUMENTS):
        chunk = documents[first : first + CHUNK_DOCUMENTS]
        entry = cache_folder() / hashlib.sha256(identity + json.dumps(chunk).encode()).hexdigest()
        if not entry.exists():
            ids = array("H")
            for encoding in peer.encode_batch_fast(chunk, add_special_tokens=False):
                ids.extend(encoding.ids)
            draft = entry.with_suffix(f".{os.getpid()}")
            draft.write_text(json.dumps([len(ids), hashlib.sha256(ids).hexdigest()]))
            draft.replace(entry)
        yield first, *json.loads(entry.read_text())


def compare(model, file, documents, corpus):
    expected = list(expected_chunks(file, documents))
    command = [Path(sys.argv[1]) / "dew-tokenize", "encode", "-t", file, corpus, "--allow-special"]
    ids = subprocess.run([*command, "--format", "u16"], check=True, capture_output=True).stdout
    at = 0
    for first, count, digest in expected:
        if hashlib.sha256(ids[at : at + 2 * count]).hexdigest() != digest:
            sys.exit(f"{model}: the ids differ in the {CHUNK_DOCUMENTS} documents from number {first} on")
        at += 2 * count
    if at != len(ids):
        sys.exit(f"{model}: dew gives {len(ids) // 2} ids, and Hugging Face {at // 2}")
    size = sum(len(text.encode()) for text in documents)
    print(f"{model}: the same {at // 2} ids for {len(documents)} documents, {size / 1e6:.1f} MB", flush=True)


def main():
    documents = [text.replace("\ufffd", "") for text in corpora.mixed()]  # what stood for invalid bytes
    with tempfile.TemporaryDirectory() as folder:
        corpus = corpora.write_jsonl(documents, Path(folder) / "corpus.jsonl")
        for model in MODELS:
            compare(model, hf_hub_download(model, "tokenizer.json"), documents, corpus)
        compare("Mistral 7B", str(mistral_tokenizer.sentencepiece()), documents, corpus)


if __name__ == "__main__":
    main()
