"""Runs the two sides of a benchmark as processes, and holds what they measured."""

import json
import os
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median, median_low
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


class BenchError(Exception):
    """A side failed, or the two did not compute the same thing."""


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_bytes: int
    log: str  # stderr

    def report(self) -> Any:
        """The JSON on the last line of output."""
        return json.loads(self.output.splitlines()[-1])


@dataclass(frozen=True)
class Bench:
    """The command line's choices, and a scratch folder."""

    folder: Path
    threads: int
    rounds: int
    steps: int | None
    warmup: int | None
    precision: str
    torch_mode: str
    torch_precision: str
    text: Path | None
    restaurants: Path | None
    tables: Path | None
    banking: Path | None

    def dew(self, tool: str, *arguments: object, output: Path | None = None) -> Finished:
        command = [ROOT / "build/bin" / f"dew-{tool}", *arguments, "--threads", self.threads, "--quiet"]
        return self.run(command, output)

    def train(self, *arguments: object) -> Finished:
        return self.dew("train", *arguments, "--set", f"train.precision={self.precision}")

    def peer(self, script: str, *arguments: object) -> Finished:
        return self.run([sys.executable, HERE / script, *arguments])

    def run(self, command: list[object], output: Path | None = None) -> Finished:
        """With `output`, stdout goes there and is not read."""
        words = [str(word) for word in command]
        pools = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"], str(self.threads))
        peak, captured = self.folder / "peak", self.folder / "stdout"
        with (output or captured).open("wb") as stdout:
            started = time.perf_counter()
            # GNU time, because the peak of a direct child would start from this process's own.
            result = subprocess.run(
                ["time", "--format=%M", f"--output={peak}", *words],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=subprocess.PIPE,
                env=os.environ | pools,
                check=False,
            )
            seconds = time.perf_counter() - started
        if result.returncode != 0:
            raise BenchError(f"{shlex.join(words)} failed:\n{result.stderr.decode(errors='replace')}")
        text = "" if output else captured.read_text(encoding="utf-8")
        return Finished(text, seconds, int(peak.read_text()) * 1024, result.stderr.decode(errors="replace"))


@dataclass(frozen=True)
class Sample:
    """One side's round. `facts` are what shows that the sides did the same work."""

    value: float
    peak_bytes: int
    facts: dict[str, float | str] = field(default_factory=dict)


@dataclass(frozen=True)
class Limit:
    """One round's measure of what bounds a workload."""

    name: str
    unit: str
    rate: float
    work: float  # in each unit of a workload's rate, or in the whole of a timed one


@dataclass(frozen=True)
class Comparison:
    """The rounds of dew and of one peer, which ran in turn."""

    workload: str
    unit: str  # "s" for a time; anything else is a rate
    peer_name: str
    dew: list[Sample]
    peer: list[Sample]
    limits: list[Limit] = field(default_factory=list)

    def limit(self) -> dict[str, Any] | None:
        """The share of it that dew uses."""
        if not self.limits:
            return None
        shares = [
            limit.work * (1 / dew.value if self.unit == "s" else dew.value) / limit.rate
            for dew, limit in zip(self.dew, self.limits, strict=True)
        ]
        first, rate = self.limits[0], median(limit.rate for limit in self.limits)
        return {"name": first.name, "unit": first.unit, "rate": rate, "share": median(shares)}

    def summary(self) -> dict[str, Any]:
        """A ratio over 1 means that dew is the faster, and a memory ratio under 1 that it is the smaller."""
        pairs = zip(self.dew, self.peer, strict=True)
        ratios = [
            peer.value / dew.value if self.unit == "s" else dew.value / peer.value for dew, peer in pairs
        ]
        ours, theirs = summarise(self.dew), summarise(self.peer)
        return {
            "workload": self.workload,
            "unit": self.unit,
            "ratio": median(ratios),
            "ratios": ratios,
            "memory_ratio": ours["peak_bytes"] / theirs["peak_bytes"] if theirs["peak_bytes"] else None,
            "dew": ours,
            "peer": {"name": self.peer_name, **theirs},
            "limit": self.limit(),
        }


def summarise(samples: list[Sample]) -> dict[str, Any]:
    return {
        "value": median(sample.value for sample in samples),
        # Not the largest, since a peer's first round may also hold its compiler.
        "peak_bytes": median_low(sample.peak_bytes for sample in samples),
        "facts": samples[-1].facts,
    }
