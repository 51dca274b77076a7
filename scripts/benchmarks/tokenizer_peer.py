"""The peers' side of the tokenizer workloads.

Usage: tokenizer_peer.py encode PEER CORPUS_JSONL TOKENIZER_JSON
       tokenizer_peer.py learn PEER CORPUS_JSONL VOCAB_SIZE

Prints one JSON object. Only the library's own work is timed: the text is in memory and the tokenizer loaded.
Each library is imported where it is used, so that a process's memory is one peer's.
"""

import hashlib
import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from os import environ
from pathlib import Path
from typing import Any

GPT2_PATTERN = r"""'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"""

# A tokenizer.json spells each byte as one visible character.
VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
HIDDEN = [byte for byte in range(0x100) if byte not in VISIBLE]
BYTE_OF = {chr(byte): byte for byte in VISIBLE} | {
    chr(0x100 + rank): byte for rank, byte in enumerate(HIDDEN)
}


def token_bytes(spelling: str) -> bytes:
    return bytes(BYTE_OF[character] for character in spelling)


def read_vocabulary(tokenizer: Path) -> dict[bytes, int]:
    vocabulary = json.loads(tokenizer.read_text(encoding="utf-8"))["model"]["vocab"]
    return {token_bytes(spelling): number for spelling, number in vocabulary.items()}


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def encode_tiktoken(documents: list[str], file: Path) -> tuple[Any, float]:
    import tiktoken

    ranks = read_vocabulary(file)
    encoding = tiktoken.Encoding("gpt2", pat_str=GPT2_PATTERN, mergeable_ranks=ranks, special_tokens={})
    with ThreadPoolExecutor(int(environ["RAYON_NUM_THREADS"])) as pool:
        return timed(lambda: list(pool.map(encoding.encode_to_numpy, documents)))


def encode_tokenizers(documents: list[str], file: Path) -> tuple[Any, float]:
    import numpy
    import tokenizers

    encode = partial(tokenizers.Tokenizer.from_file(str(file)).encode_batch_fast, add_special_tokens=False)
    # Its results are large, so only a few exist at a time.
    batches = [documents[first : first + 64] for first in range(0, len(documents), 64)]
    return timed(lambda: [numpy.array(one.ids, numpy.uint16) for batch in batches for one in encode(batch)])


def encode_gigatoken(documents: list[str], file: Path) -> tuple[Any, float]:
    import gigatoken

    tokenizer = gigatoken.Tokenizer.from_json(file.read_bytes())
    texts = [document.encode() for document in documents]
    tokenizer.encode_batch([b"a", b"b"])  # the first call imports more modules
    return timed(lambda: tokenizer.encode_batch(texts))


def learn_tokenizers(documents: list[str], size: int) -> tuple[list[bytes], float]:
    import tokenizers

    tokenizer = tokenizers.ByteLevelBPETokenizer()
    _, seconds = timed(lambda: tokenizer.train_from_iterator(documents, size, show_progress=False))
    ids = tokenizer.get_vocab()
    return [token_bytes(spelling) for spelling in sorted(ids, key=ids.get)], seconds


def learn_rustbpe(documents: list[str], size: int) -> tuple[list[bytes], float]:
    import rustbpe

    tokenizer = rustbpe.Tokenizer()
    _, seconds = timed(lambda: tokenizer.train_from_iterator(iter(documents), size, pattern=GPT2_PATTERN))
    return [bytes(token) for token, _ in tokenizer.get_mergeable_ranks()], seconds


def learn_gigatoken(documents: list[str], size: int) -> tuple[list[bytes], float]:
    import gigatoken

    separator = b"<|endoftext|>"
    text = separator.join(document.encode() for document in documents)
    (vocabulary, _), seconds = timed(lambda: gigatoken.train_bpe(text, size, [], separator=separator))
    return [token for _, token in sorted(vocabulary.items())], seconds


ENCODERS = {"tiktoken": encode_tiktoken, "tokenizers": encode_tokenizers, "gigatoken": encode_gigatoken}
LEARNERS = {"tokenizers": learn_tokenizers, "rustbpe": learn_rustbpe, "gigatoken": learn_gigatoken}


def main() -> None:
    import numpy

    task, peer, corpus, argument = sys.argv[1:]
    with Path(corpus).open(encoding="utf-8") as lines:
        documents = [json.loads(line)["text"] for line in lines]
    report: dict[str, Any] = {"version": version(peer)}
    if task == "encode":
        rows, report["seconds"] = ENCODERS[peer](documents, Path(argument))
        ids = b"".join(numpy.asarray(row).astype("<u2").tobytes() for row in rows)
        report["sha256"] = hashlib.sha256(ids).hexdigest()
    else:
        tokens, report["seconds"] = LEARNERS[peer](documents, int(argument))
        report["tokens"] = [token.hex() for token in tokens]
    print(json.dumps(report))


if __name__ == "__main__":
    main()
