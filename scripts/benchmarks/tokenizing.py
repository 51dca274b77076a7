"""The tokenizer workloads: the whole dew-tokenize process beside the libraries' inner calls."""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import corpora
import limits
from harness import Bench, BenchError, Comparison, Sample, note
from tokenizer_peer import BYTE_OF, ENCODERS, LEARNERS, read_vocabulary

GPT2_REPOSITORY = "openai-community/gpt2"
BERT_REPOSITORY = "google-bert/bert-base-uncased"
VOCAB_SIZE = 32768
SPECIAL_TOKENS = 3  # dew's, which its size includes
# Each trainer breaks ties between equally frequent pairs in its own way.
LEAST_SHARED_TOKENS = 0.97
COMPRESSION_TOLERANCE = 0.005


def in_turn(
    workload: str,
    unit: str,
    bench: Bench,
    peers: Iterable[str],
    run_dew: Callable[[], Sample],
    run_peer: Callable[[str], tuple[str, Sample]],
) -> list[Comparison]:
    """`run_peer` returns the peer's name with its version, and its sample."""
    ours: list[Sample] = []
    theirs: dict[str, list[Sample]] = {}
    for number in range(1, bench.rounds + 1):
        ours.append(run_dew())
        for name, sample in map(run_peer, peers):
            theirs.setdefault(name, []).append(sample)
            note(f"  round {number}: dew {ours[-1].value:.1f}, {name} {sample.value:.1f} {unit}")
    return [Comparison(workload, unit, name, ours, samples) for name, samples in theirs.items()]


def download_tokenizer(repository: str) -> str:
    from huggingface_hub import hf_hub_download  # comes with tokenizers

    return str(hf_hub_download(repository, "tokenizer.json"))


def encode(workload: str, bench: Bench) -> list[Comparison]:
    return encode_with(workload, bench, download_tokenizer(GPT2_REPOSITORY), ENCODERS)


def encode_wordpiece(workload: str, bench: Bench) -> list[Comparison]:
    tokenizer = download_tokenizer(BERT_REPOSITORY)
    return encode_with(workload, bench, tokenizer, ["tokenizers"], "--allow-special")


def encode_sentencepiece(workload: str, bench: Bench) -> list[Comparison]:
    tokenizer = bench.peer("mistral_tokenizer.py").output.strip()
    # The corpus spells <s> here and there, which the peers take for the token.
    return encode_with(workload, bench, tokenizer, ["tokenizers", "gigatoken"], "--allow-special")


def encode_with(
    workload: str, bench: Bench, tokenizer: str, peers: Iterable[str], *flags: str
) -> list[Comparison]:
    documents = corpora.mixed()
    megabytes = sum(len(document.encode()) for document in documents) / 1e6
    corpus = corpora.write_jsonl(documents, bench.folder / "corpus.jsonl")
    ids = bench.folder / "ids.u16"

    def digest() -> str:
        return hashlib.sha256(ids.read_bytes()).hexdigest()

    def run_dew() -> Sample:
        options = ["--format", "u16", *flags]
        finished = bench.dew("tokenize", "encode", "-t", tokenizer, corpus, *options, output=ids)
        return Sample(megabytes / finished.seconds, finished.peak_bytes, {"ids_sha256": digest()[:16]})

    def run_peer(peer: str) -> tuple[str, Sample]:
        finished = bench.peer("tokenizer_peer.py", "encode", peer, corpus, tokenizer)
        report = finished.report()
        if report["sha256"] != digest():
            raise BenchError(f"dew and {peer} give different ids")
        sample = Sample(
            megabytes / report["seconds"], finished.peak_bytes, {"ids_sha256": report["sha256"][:16]}
        )
        return f"{peer} {report['version']}", sample

    comparisons = in_turn(workload, "MB/s", bench, peers, run_dew, run_peer)
    limit = limits.read_bandwidth(bench, 1e6, held=megabytes * 1e6)
    return [replace(comparison, limits=[limit] * bench.rounds) for comparison in comparisons]


def write_ranked(tokens: list[str], file: Path) -> Path:
    """A tokenizer.json from tokens in hex, in the order of their merges. Any two may merge to a third."""
    spelling = {byte: character for character, byte in BYTE_OF.items()}
    ids = {"".join(spelling[byte] for byte in bytes.fromhex(token)): id_ for id_, token in enumerate(tokens)}
    halves = [(token[:cut], token[cut:]) for token in ids for cut in range(1, len(token))]
    merges = [(left, right) for left, right in halves if left in ids and right in ids]
    model = {"type": "BPE", "vocab": ids, "merges": merges}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    file.write_text(json.dumps({"model": model, "pre_tokenizer": byte_level, "decoder": byte_level}))
    return file


def learn_bpe(workload: str, bench: Bench) -> list[Comparison]:
    corpus = corpora.write_jsonl(corpora.mixed(), bench.folder / "corpus.jsonl")
    tokenizer = bench.folder / "tok.json"

    def bytes_per_token(file: Path) -> float:
        counted = bench.dew("tokenize", "count", "-t", file, corpus, "--json")
        return float(counted.report()["bytes_per_token"])

    def run_dew() -> Sample:
        finished = bench.dew("tokenize", "train", corpus, "-o", tokenizer, "--vocab-size", VOCAB_SIZE)
        return Sample(finished.seconds, finished.peak_bytes, {"bytes_per_token": bytes_per_token(tokenizer)})

    def run_peer(peer: str) -> tuple[str, Sample]:
        finished = bench.peer("tokenizer_peer.py", "learn", peer, corpus, VOCAB_SIZE - SPECIAL_TOKENS)
        report = finished.report()
        tokens = {bytes.fromhex(token) for token in report["tokens"]}
        shared = len(tokens & read_vocabulary(tokenizer).keys()) / (VOCAB_SIZE - SPECIAL_TOKENS)
        if shared < LEAST_SHARED_TOKENS:
            raise BenchError(f"dew and {peer} share only {shared:.1%} of their tokens")
        theirs = bytes_per_token(write_ranked(report["tokens"], bench.folder / "peer.json"))
        if abs(bytes_per_token(tokenizer) / theirs - 1) > COMPRESSION_TOLERANCE:
            raise BenchError(f"dew's bytes per token are not within {COMPRESSION_TOLERANCE:.1%} of {peer}'s")
        facts: dict[str, float | str] = {"share_of_same_tokens": shared, "bytes_per_token": theirs}
        sample = Sample(report["seconds"], finished.peak_bytes, facts)
        return f"{peer} {report['version']}", sample

    return in_turn(workload, "s", bench, LEARNERS, run_dew, run_peer)
