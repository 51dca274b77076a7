"""The embed workload: all of BANKING77 through MiniLM, beside sentence-transformers and ONNX Runtime."""

import json
from functools import partial
from pathlib import Path

from banking import fetch_minilm, read_split
from contenders import Contenders
from harness import Bench, BenchError, Comparison, Sample, note

BATCHES = [32, 128]
# dew's options, the peers that have that precision, and how far from f32's vectors each side may be.
PRECISIONS = {
    "f32": ([], ["sentence-transformers", "onnxruntime"], 1e-4),
    "bf16": (["--weights", "bf16", "--activations", "rounded"], ["sentence-transformers"], 0.05),
    "int8": (["--weights", "q8", "--activations", "rounded"], ["onnxruntime"], 0.6),
}


class Corpus:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.model = fetch_minilm(bench)
        texts = [text for split in ("train", "test") for text, _ in read_split(bench, split)]
        self.count = len(texts)
        self.file = bench.folder / "texts.jsonl"
        self.file.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        self.exact = bench.folder / "exact.npy"
        bench.dew("sample", "embed", self.model, self.file, "-o", self.exact)

    def distance(self, vectors: Path, tolerance: float) -> float:
        """The largest distance from a text's exact vector, which has a length of 1."""
        import numpy as np

        distance = float(np.linalg.norm(np.load(vectors) - np.load(self.exact), axis=1).max())
        if not distance <= tolerance:
            raise BenchError(f"{vectors.name}: a vector is {distance:.2g} from dew's exact one")
        return distance

    def dew(self, precision: str) -> Sample:
        options, _, tolerance = PRECISIONS[precision]
        vectors = self.bench.folder / "dew.npy"
        finished = self.bench.dew("sample", "embed", self.model, self.file, "-o", vectors, *options)
        facts: dict[str, float | str] = {"distance": self.distance(vectors, tolerance)}
        return Sample(self.count / finished.seconds, finished.peak_bytes, facts)

    def peer(self, precision: str, settings: tuple[str, int]) -> Sample:
        vectors = self.bench.folder / "peer.npy"
        finished = self.bench.peer("embedding_peer.py", self.model, self.file, vectors, precision, *settings)
        report = finished.report()
        facts = {"distance": self.distance(vectors, PRECISIONS[precision][2]), "version": report["version"]}
        return Sample(self.count / report["seconds"], finished.peak_bytes, facts)


def speed(workload: str, bench: Bench) -> list[Comparison]:
    corpus = Corpus(bench)
    comparisons = []
    for precision, (_, programs, _) in PRECISIONS.items():
        all_settings = [(program, batch) for program in programs for batch in BATCHES]
        peers = Contenders(all_settings, partial(corpus.peer, precision))
        ours = []
        for _ in range(bench.rounds):
            ours.append(corpus.dew(precision))
            note(f"  {precision}: dew {ours[-1].value:.1f}; {peers.run_round()}")
        (program, batch), theirs = peers.fastest()
        name = f"{program}, batches of {batch}"
        comparisons.append(Comparison(f"{workload}/{precision}", "texts/s", name, ours, theirs))
    return comparisons
