"""Whether encoding and windowing take time in step with the corpus, and memory that does not follow it."""

import shutil
from collections.abc import Callable
from pathlib import Path

import corpora
from harness import Bench, BenchError, Comparison, Finished, Sample, note
from tokenizing import GPT2_REPOSITORY, download_tokenizer

TIMES = 10
MOST_BYTES = 500_000_000
CONTEXT = 1024


def scale(workload: str, bench: Bench) -> list[Comparison]:
    """The ratio is of rates, so it is 1 where ten times the text takes ten times as long."""
    tokenizer = download_tokenizer(GPT2_REPOSITORY)
    small, large = bench.folder / "small.txt", bench.folder / "large.txt"
    text = "".join(corpora.mixed()).encode()
    small.write_bytes(text)
    with large.open("wb") as stream:  # one document, the hardest case for memory
        stream.writelines([text] * TIMES)

    def encode(corpus: Path) -> Finished:
        ids = bench.folder / "ids.u16"
        finished = bench.dew("tokenize", "encode", "-t", tokenizer, corpus, "--format", "u16", output=ids)
        ids.unlink()
        return finished

    def window(corpus: Path) -> Finished:
        dataset = bench.folder / "dataset"
        finished = bench.dew("window", "text", corpus, "-t", tokenizer, "--context", CONTEXT, "-o", dataset)
        shutil.rmtree(dataset)
        return finished

    def sample(run: Callable[[Path], Finished], corpus: Path) -> Sample:
        finished = run(corpus)
        note(f"  {run.__name__} {corpus.name}: {finished.seconds:.2f} s, {finished.peak_bytes / 1e6:.0f} MB")
        if finished.peak_bytes > MOST_BYTES:
            raise BenchError(f"{run.__name__} took more than {MOST_BYTES / 1e6:.0f} MB of memory")
        megabytes = corpus.stat().st_size / 1e6
        return Sample(megabytes / finished.seconds, finished.peak_bytes, {"seconds": finished.seconds})

    def compare(run: Callable[[Path], Finished]) -> Comparison:
        rounds = [(sample(run, large), sample(run, small)) for _ in range(bench.rounds)]
        on_large, on_small = map(list, zip(*rounds, strict=True))
        return Comparison(f"{workload} {run.__name__}", "MB/s", "dew on a tenth", on_large, on_small)

    return [compare(encode), compare(window)]
