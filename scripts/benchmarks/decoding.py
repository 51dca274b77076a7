"""The sampler's workloads: SmolLM2-135M-Instruct in dew-sample and, exported by dew, in llama.cpp.

Each side reports its own rate, which leaves out loading. dew's includes choosing the tokens.
"""

import json
import os
import random
import re
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import corpora
import limits
from harness import Bench, BenchError, Comparison, Limit, Sample, note

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
PARAMETERS = 134_515_008
BLOCK_PARAMETERS = PARAMETERS - 49_152 * 576  # of a prompt, only the last token meets the head
NEW_TOKENS = 64
PROMPT_TOKENS = 256
TOGETHER = 8
REPEATS = 2  # in each round
CHECK_PROMPT = "The first three planets from the Sun are"
SCORED_CHARACTERS = 16_000
MOST_PERPLEXITY_GAIN = 0.01


@dataclass(frozen=True)
class Format:
    name: str
    gguf_type: str
    weight_bytes: float  # in dew, for each parameter
    same_tokens: int  # that both sides must write; they round 8-bit weights differently


F32 = Format("f32", "f32", 4, 32)
Q8 = Format("q8", "q8_0", 1 + 2 / 64, 6)


def llama_program(name: str) -> str:
    """A build of the user's own comes first: conda-forge's has no AVX kernels, and leans on MKL."""
    folder = os.environ.get("DEW_BENCH_LLAMA") or Path(sys.executable).parent
    found = shutil.which(name, path=folder)
    if not found:
        raise BenchError(f"{folder} has no {name}; set DEW_BENCH_LLAMA to the folder of llama.cpp's programs")
    return found


class Contest:
    """One weight format in both programs, checked to write the same text."""

    def __init__(self, bench: Bench, weights: Format) -> None:
        from huggingface_hub import snapshot_download  # comes with tokenizers

        self.bench = bench
        self.weights = weights
        self.model = snapshot_download(REPOSITORY, allow_patterns=["*.json", "model.safetensors"])
        self.gguf = bench.folder / f"{weights.gguf_type}.gguf"
        bench.dew(
            "ckpt", "export", self.model, "--format", "gguf", "--dtype", weights.gguf_type, "-o", self.gguf
        )
        self.peer = f"llama.cpp ({self.check_text()})"

    def sample_options(self, weights: Format) -> list[str]:
        return [self.model, "--weights", weights.name, "--device", "cpu"]

    def check_text(self) -> str:
        """Returns the widest instructions that llama.cpp says it was built for."""
        count = self.weights.same_tokens
        options = ["--prompt", CHECK_PROMPT, "--greedy", "--max-new-tokens", count]
        ours = self.bench.dew("sample", "generate", *self.sample_options(self.weights), *options).output
        command: list[object] = [llama_program("llama-completion"), "-m", self.gguf, "-p", CHECK_PROMPT]
        command += ["-n", count, "-t", self.bench.threads, "-c", 256, "--temp", 0, "-no-cnv"]
        command += ["--no-display-prompt", "-fa", "off", "-ctk", "f32", "-ctv", "f32"]
        finished = self.bench.run(command)
        theirs = finished.output
        if not ours.strip() or ours.strip() != theirs.strip():
            raise BenchError(f"in {self.weights.name}, dew writes {ours!r} but llama.cpp {theirs!r}")
        built_for = re.findall(r"\b(AVX2|AVX512|NEON) = 1", finished.log)
        return max(built_for, default="no AVX")

    def perplexity_facts(self) -> dict[str, float | str]:
        text = self.bench.folder / "scored.txt"
        text.write_text(corpora.tutorial()[:SCORED_CHARACTERS], encoding="utf-8")
        exact, rounded = (
            self.bench.dew("sample", "score", *self.sample_options(weights), text, "--json").report()
            for weights in (F32, self.weights)
        )
        ratio = rounded["perplexity"] / exact["perplexity"]
        if ratio > 1 + MOST_PERPLEXITY_GAIN:
            raise BenchError(f"the perplexity in {self.weights.name} is {ratio:.4f} times that in f32")
        return {"perplexity": rounded["perplexity"], "perplexity_over_f32": ratio}

    def dew(self, phase: str, together: int = 1) -> Sample:
        length, new_tokens = (PROMPT_TOKENS, 1) if phase == "prefill" else (1, 1 + NEW_TOKENS)
        ids = random.Random(0).sample(range(100, 40_000), REPEATS * together * length)  # no prefix is shared
        prompts = self.bench.folder / "prompts.jsonl"
        lines = [json.dumps({"prompt": ids[first : first + length]}) for first in range(0, len(ids), length)]
        prompts.write_text("\n".join(lines) + "\n", encoding="utf-8")
        options = ["--prompts", prompts, "--batch", together, "--max-new-tokens", new_tokens]
        options += ["--greedy", "--ignore-eos", "--stats"]
        finished = self.bench.dew("sample", "generate", *self.sample_options(self.weights), *options)
        stats = json.loads(finished.log.splitlines()[-1])
        wanted = len(lines) * (PROMPT_TOKENS if phase == "prefill" else NEW_TOKENS)
        if stats[f"{phase}_tokens"] != wanted:
            raise BenchError(f"dew timed {stats[f'{phase}_tokens']} tokens, not {wanted}")
        return Sample(stats[f"{phase}_tokens_per_s"], finished.peak_bytes)

    def llama(self, phase: str, settings: str) -> Sample:
        sizes = ["-p", PROMPT_TOKENS, "-n", 0] if phase == "prefill" else ["-p", 0, "-n", NEW_TOKENS]
        command: list[object] = [llama_program("llama-bench"), "-m", self.gguf, "-t", self.bench.threads]
        finished = self.bench.run([*command, *sizes, "-r", REPEATS, "-o", "jsonl", *settings.split()])
        report = finished.report()
        return Sample(
            report["avg_ts"], finished.peak_bytes, {"build": report["build_commit"], "settings": settings}
        )

    def llama_together(self, settings: str) -> Sample:
        command: list[object] = [llama_program("llama-batched-bench"), "-m", self.gguf, "-c", 2048]
        command += ["-t", self.bench.threads, "-npp", 1, "-ntg", NEW_TOKENS, "-npl", TOGETHER]
        finished = self.bench.run([*command, "--output-format", "jsonl", *settings.split()])
        report = json.loads(next(line for line in finished.output.splitlines() if line.startswith("{")))
        return Sample(report["speed_tg"], finished.peak_bytes, {"settings": settings})

    def limit(self, phase: str, together: int = 1) -> Limit:
        if phase == "prefill":
            return limits.fma_peak(self.bench, 2 * BLOCK_PARAMETERS)
        size = PARAMETERS * self.weights.weight_bytes
        return limits.read_bandwidth(self.bench, size / together, held=size)


def at_its_best(run: Callable[[str], Sample], choices: list[str]) -> Callable[[], Sample]:
    """Tries them all in every round, so that one unlucky trial cannot choose badly for the peer."""
    return lambda: max(map(run, choices), key=lambda sample: sample.value)


def in_turn(
    workload: str,
    bench: Bench,
    dew: Callable[[], Sample],
    peers: dict[str, Callable[[], Sample]],
    limit: Callable[[], Limit],
) -> list[Comparison]:
    sides = {"dew": dew, **peers}
    samples: dict[str, list[Sample]] = {name: [] for name in sides}
    ceilings = []
    for number in range(1, bench.rounds + 1):
        ceilings.append(limit())
        for name, run in sides.items():
            samples[name].append(run())
        rates = ", ".join(f"{name} {own[-1].value:.1f}" for name, own in samples.items())
        note(f"  round {number}: {rates}")
    return [Comparison(workload, "tokens/s", name, samples["dew"], samples[name], ceilings) for name in peers]


def one_format(phase: str, bench: Bench, weights: Format) -> list[Comparison]:
    contest = Contest(bench, weights)
    choices = ["-fa 0", "-fa 1"]
    peers = {contest.peer: at_its_best(lambda settings: contest.llama(phase, settings), choices)}
    comparisons = in_turn(
        f"{phase} {weights.name}", bench, lambda: contest.dew(phase), peers, lambda: contest.limit(phase)
    )
    if phase == "decode" and weights != F32:
        comparisons[0].dew[-1].facts.update(contest.perplexity_facts())
    return comparisons


def one_request(workload: str, bench: Bench) -> list[Comparison]:
    """`workload` is a phase: decode or prefill."""
    return [comparison for weights in (F32, Q8) for comparison in one_format(workload, bench, weights)]


def decode_batch(workload: str, bench: Bench) -> list[Comparison]:
    contest = Contest(bench, F32)
    peers = {
        "dew with one request": lambda: contest.dew("decode"),
        contest.peer: at_its_best(contest.llama_together, ["-fa off", "-fa on"]),
    }
    return in_turn(
        f"{workload} f32",
        bench,
        lambda: contest.dew("decode", TOGETHER),
        peers,
        lambda: contest.limit("decode", TOGETHER),
    )
