"""Runs the commands of gpu-check's stages: each within its stage's time, and each into the log."""

import contextlib
import json
import math
import os
import re
import shlex
import shutil
import signal
import site
import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from training import read_metrics

Item = TypeVar("Item")
Result = TypeVar("Result")

# Stages run side by side, and each process holds a core and a context on the GPU.
SLOTS = threading.Semaphore(len(os.sched_getaffinity(0)))
INTERRUPTED = threading.Event()

# Where a program names its fault, the most telling first. The last line is often only a count.
CAUSES = [
    r"^========= (?:Invalid|Error|Fatal|Race|Barrier|Program hit|Internal).*(?:\n========= +at .*)?",
    r"NCCL WARN .*",
    r"^(?:[\w-]+: )?error: .*",
    r"with messages?:\n(?:.+\n){1,4}",
    r"FAILED:\n.+",
    r"^[\w.]+(?:Error|Failed): .*",
]


class StageError(Exception):
    """A check did not hold. The message is one line; `output` is what a failed command printed."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


class UnavailableError(Exception):
    """The stage cannot run on this machine."""


def cuda_home() -> Path:
    return Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))


def cause_in(output: str) -> str:
    matches = (re.search(pattern, output, re.MULTILINE) for pattern in CAUSES)
    lines = [line for line in output.splitlines() if re.search(r"\w", line)]
    cause = " / ".join([match[0] for match in matches if match][:2]) or " ".join(lines[-2:])
    return " ".join(cause.replace("=========", "").split())[:400]


def abridged(text: str) -> str:
    """Keeps the log small enough to fetch."""
    return text if len(text) < 30_000 else f"{text[:15_000]}\n...\n{text[-5000:]}"


def kill(process: subprocess.Popen[str]) -> None:
    """With its children, such as compilers. mpirun's leave its group, so it gets time to end them."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            process.wait(timeout=3)


def refuse_warnings(stderr: str) -> None:
    """dew warns where it falls back from a kernel that gave a wrong result."""
    if warning := re.search(r"warning: .*", stderr):
        raise StageError(warning[0])


@dataclass(frozen=True)
class Session:
    device: str
    tiny: bool
    build: Path
    work: Path  # scratch, shared by the stages
    results: Path
    deadline: float  # of time.monotonic()

    def is_over(self) -> bool:
        return INTERRUPTED.is_set() or time.monotonic() >= self.deadline

    def run(
        self, command: list[object], variables: dict[str, str] | None = None, status: int = 0
    ) -> tuple[str, str]:
        """Returns stdout and stderr. Any exit status but `status` fails."""
        words = [str(word) for word in command]
        name = Path(words[0]).name
        if not shutil.which(words[0]):
            raise StageError(f"{name} is not installed")
        with SLOTS:
            if self.is_over():
                raise StageError(f"no time was left for {name}")
            started = time.monotonic()
            process = subprocess.Popen(
                words,
                cwd=self.work,
                env=os.environ | (variables or {}),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                errors="replace",
                start_new_session=True,
            )
            out, err, code = self.finish(process)
        ending = "ran out of time" if code is None else f"exited with {code}"
        seconds = time.monotonic() - started
        self.log(f"$ {shlex.join(words)}\n{abridged(out)}{abridged(err)}({ending} after {seconds:.1f} s)\n")
        if code != status:
            raise StageError(f"{name} {ending}: {cause_in(out + err)}", out + err)
        return out, err

    def finish(self, process: subprocess.Popen[str]) -> tuple[str, str, int | None]:
        """stdout, stderr, and the exit status unless time ran out."""
        while not self.is_over():
            with contextlib.suppress(subprocess.TimeoutExpired):
                return *process.communicate(timeout=0.5), process.returncode
        kill(process)
        try:
            return *process.communicate(timeout=2), None
        except subprocess.TimeoutExpired:  # a process that is stuck in the driver holds the pipes
            return "", "", None

    def library_path(self) -> str:
        """The pack's libraries, then wherever NVIDIA's may be: the toolkit, or PyTorch's wheels."""
        bases = [*site.getsitepackages(), site.getusersitepackages()]
        wheels = [folder for base in bases for folder in sorted(Path(base).glob("nvidia/*/lib"))]
        folders = [self.build / "lib", os.environ.get("LD_LIBRARY_PATH"), cuda_home() / "lib64", *wheels]
        return ":".join(str(folder) for folder in folders if folder)

    def run_built(
        self, command: list[object], variables: dict[str, str] | None = None, status: int = 0
    ) -> tuple[str, str]:
        """For dew's executables. PyTorch must not be given their libraries."""
        return self.run(command, {"LD_LIBRARY_PATH": self.library_path(), **(variables or {})}, status)

    def dew(self, tool: str, *arguments: object, under: Iterable[object] = (), status: int = 0) -> str:
        out, err = self.run_built([*under, self.build / "bin" / f"dew-{tool}", *arguments], status=status)
        refuse_warnings(err)
        return out

    def steps(self, run: str) -> list[dict[str, Any]]:
        """The metrics of each step of training."""
        return [line for line in read_metrics(self.work / run) if line["split"] == "train"]

    def experiment(self, run: str) -> dict[str, Any]:
        return json.loads((self.work / run / "experiment.json").read_text())

    def log(self, text: str) -> None:
        with (self.results / "log.txt").open("ab", buffering=0) as log:  # one write, so threads cannot mix
            log.write(f"{text}\n".encode())


def each(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Side by side. Every item is tried, and the error names all that failed, each with its cause."""
    listed = list(items)
    with ThreadPoolExecutor(len(listed)) as pool:
        futures = [pool.submit(work, item) for item in listed]
    failed: dict[str, list[str]] = {}
    for item, future in zip(listed, futures, strict=True):
        if isinstance(error := future.exception(), StageError):
            failed.setdefault(str(error), []).append(str(item))
    if failed:
        raise StageError("; ".join(f"{', '.join(names)}: {cause}" for cause, names in failed.items()))
    return [future.result() for future in futures]


def gap(actual: Iterable[float], expected: Iterable[float], scale: float | None = None) -> float:
    """The largest difference, as a share of `scale` or else of what was expected."""
    shares = [abs(ours - theirs) / (scale or theirs) for ours, theirs in zip(actual, expected, strict=True)]
    return math.nan if any(map(math.isnan, shares)) else max(shares)  # max can pass over a NaN


def require_within(tolerance: float, difference: float, what: str) -> float:
    if not difference <= tolerance:
        raise StageError(f"{what} is off by {difference:.1e}, and may be by {tolerance:.0e}")
    return difference
