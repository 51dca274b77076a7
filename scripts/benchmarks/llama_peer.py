"""llama.cpp's side of the sampler's workloads: its programs, and its best settings for a model's file."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from harness import HERE, Bench, BenchError, Sample

# The instructions that decide its speed, as it names them.
KERNELS = r"\b(AVX2|AVX512|AVX_VNNI|AVX512_VNNI|AVX512_BF16|AMX_INT8|NEON|DOTPROD|MATMUL_INT8|SVE) = 1"
LEAST_GAIN = 1.03  # for a setting to replace the default, so that noise seldom does
MOST_MEMORY_UNMAPPED = 0.95  # of the mapped run's, for reading the file to count as a saving


@cache
def llama_folder() -> str:
    if own := os.environ.get("DEW_BENCH_LLAMA"):
        return own
    command = [str(HERE / "build_llama_cpp.sh"), sys.executable]
    built = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if built.returncode != 0:
        raise BenchError("llama.cpp could not be built; set DEW_BENCH_LLAMA to a folder of its programs")
    return built.stdout.strip()


def llama_program(name: str) -> str:
    found = shutil.which(name, path=llama_folder())
    if not found:
        raise BenchError(f"{llama_folder()} has no {name}")
    return found


@dataclass(frozen=True)
class Settings:
    gguf: Path  # named after its format
    flash_attention: bool
    cache_type: str = "f16"
    micro_batch: int = 512
    mapped: bool = True

    def __str__(self) -> str:
        return " ".join([self.gguf.stem, *self.options()])

    def options(self) -> list[str]:
        flash, cached = "on" if self.flash_attention else "off", self.cache_type
        loading = [] if self.mapped else ["-lm", "none"]
        return ["-fa", flash, "-ctk", cached, "-ctv", cached, "-ub", str(self.micro_batch), *loading]

    def command(self, program: str, bench: Bench) -> list[object]:
        return [llama_program(program), "-m", self.gguf, "-t", bench.threads, *self.options()]


def greedy_text(bench: Bench, gguf: Path, prompt: str, count: int) -> tuple[str, str]:
    """With the instructions that llama.cpp says it was built for."""
    command = Settings(gguf, flash_attention=False, cache_type="f32").command("llama-completion", bench)
    command += ["-p", prompt, "-n", count, "-c", 256, "--temp", 0, "-no-cnv", "--no-display-prompt"]
    finished = bench.run(command)
    return finished.output, " ".join(dict.fromkeys(re.findall(KERNELS, finished.log))) or "no vector kernels"


def measure(bench: Bench, settings: Settings, *sizes: object) -> Sample:
    """`sizes` are llama-bench's options for one test."""
    finished = bench.run([*settings.command("llama-bench", bench), *sizes, "-o", "jsonl"])
    report = finished.report()
    return Sample(report["avg_ts"], finished.peak_bytes, {"build": report["build_commit"]})


def measure_together(bench: Bench, settings: Settings, requests: int, new_tokens: int) -> Sample:
    sizes = ["-c", 256 * requests, "-npp", 1, "-ntg", new_tokens, "-npl", requests]
    finished = bench.run(
        [*settings.command("llama-batched-bench", bench), *sizes, "--output-format", "jsonl"]
    )
    report = json.loads(next(line for line in finished.output.splitlines() if line.startswith("{")))
    return Sample(report["speed_tg"], finished.peak_bytes)


def tune(
    bench: Bench, gguf: Path, trial: Callable[[Settings], Sample], micro_batches: list[int]
) -> dict[Settings, float]:
    """The best settings with flash attention and without, and their rates in the trial."""
    tried = cache(trial)

    def best_of(default: Settings, others: list[Settings]) -> Settings:
        best = max([default, *others], key=lambda settings: tried(settings).value)
        return best if tried(best).value > LEAST_GAIN * tried(default).value else default

    start = Settings(gguf, flash_attention=False)
    if "--load-mode" in bench.run([llama_program("llama-bench"), "--help"]).output:
        # Where it repacks the weights, a mapped file is counted beside the copy.
        unmapped = replace(start, mapped=False)
        is_smaller = tried(unmapped).peak_bytes < MOST_MEMORY_UNMAPPED * tried(start).peak_bytes
        start = unmapped if is_smaller else best_of(start, [unmapped])

    tuned = {}
    for best in (start, replace(start, flash_attention=True)):
        best = best_of(best, [replace(best, cache_type="bf16")])  # llama-bench takes no f32
        best = best_of(best, [replace(best, micro_batch=size) for size in micro_batches])
        tuned[best] = tried(best).value
    return tuned
