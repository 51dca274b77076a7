"""The run mode of scripts/gpu-check: every stage, whatever became of the others, then a summary."""

import argparse
import sys
import tarfile
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path

import gpu_data
import gpu_kernels
import gpu_ranks
import gpu_sampling
import gpu_speed
import gpu_training
from gpu_pytorch import Peer
from gpu_session import INTERRUPTED, Session, StageError, UnavailableError
from harness import ROOT, note

ARCHIVE = ROOT / "build.tar.xz"
RESULTS = ["summary.txt", "log.txt", "profile.txt", "pytorch.txt", "trace-gpt2.json", "trace-llama.json"]
PASSED, FAILED, SKIPPED = "passed", "FAILED", "SKIPPED"
SKIPPED_STATUS = 77


@dataclass(frozen=True)
class Stage:
    name: str
    work: Callable[[Session], str]  # returns a line for the summary, or raises
    needs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Round:
    """Stages that run side by side."""

    seconds: int
    stages: list[Stage]


@dataclass(frozen=True)
class Outcome:
    verdict: str
    seconds: float
    detail: str


PEER = Peer()
SMALL, LARGE = ("data",), ("large-data",)
# A stage that measures time has the GPU to itself.
ROUNDS = [
    Round(
        70,
        [
            Stage("data", gpu_data.small),
            Stage("large-data", gpu_data.large),
            Stage("torch-attention", PEER.choose_attention),
        ],
    ),
    Round(
        240,
        [  # the slowest first, so that they get cores first
            Stage("torch-compile", PEER.compile, ("torch-attention", *LARGE)),
            Stage("sanitizer", gpu_kernels.sanitizer, SMALL),
            Stage("ranks", gpu_ranks.ranks, SMALL),
            Stage("training", gpu_training.training, SMALL),
            Stage("graphs", gpu_training.graphs, SMALL),
            Stage("resume", gpu_training.resume, SMALL),
            Stage("lora", gpu_training.lora, SMALL),
            Stage("table", gpu_training.table),
            Stage("images", gpu_training.images),
            Stage("sampling", gpu_sampling.sampling, SMALL),
            Stage("ops", gpu_kernels.ops),
            Stage("ops-memcheck", gpu_kernels.ops_memcheck),
        ],
    ),
    Round(50, [Stage("speed-gpt2", gpu_speed.gpt2, LARGE)]),
    Round(30, [Stage("pytorch", PEER.compare, ("torch-compile", "speed-gpt2"))]),
    Round(60, [Stage("speed-llama", gpu_speed.llama, LARGE)]),
]
STAGES = {stage.name: stage for one in ROUNDS for stage in one.stages}


def parse_arguments() -> argparse.Namespace:
    names = ", ".join(STAGES)
    parser = argparse.ArgumentParser(prog="scripts/gpu-check run", description="Checks the CUDA back end.")
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"out of {names}; all by default")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"], help="cpu rehearses the stages")
    parser.add_argument("--tiny", action="store_true", help="tiny models in place of the full-size ones")
    parser.add_argument("--output", type=Path, default=Path("gpu-check-results"), metavar="FOLDER")
    arguments = parser.parse_args()
    if unknown := set(arguments.stages) - set(STAGES):
        parser.error(f"{', '.join(sorted(unknown))}: the stages are {names}")
    if not ARCHIVE.exists() and not (ROOT / "build/tests/unit-tests").exists():
        parser.exit(1, f"{ROOT} holds no build; `scripts/gpu-check pack` makes one\n")
    try:
        arguments.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.exit(1, f"{error}\n")
    return arguments


def find_build(work: Path) -> Path:
    """A pack is unpacked into scratch, so that it stays small enough to copy."""
    if not ARCHIVE.exists():
        return ROOT / "build"
    with tarfile.open(ARCHIVE, "r|xz") as archive:
        archive.extractall(work, filter="data")
    return work / "build"


def with_needs(names: list[str]) -> set[str]:
    return set(names).union(*(with_needs(list(STAGES[name].needs)) for name in names))


def attempt(stage: Stage, session: Session, earlier: dict[str, Outcome]) -> Outcome:
    started = time.monotonic()
    try:
        if unmet := [name for name in stage.needs if earlier[name].verdict != PASSED]:
            raise UnavailableError(f"it needs {' and '.join(unmet)}")
        verdict, detail = PASSED, stage.work(session)
    except UnavailableError as error:
        verdict, detail = SKIPPED, str(error)
    except StageError as error:
        verdict, detail = FAILED, str(error)
    except Exception as error:  # such as an output that cannot be read: the other stages must still run
        session.log(traceback.format_exc())
        verdict, detail = FAILED, repr(error)
    return Outcome(verdict, time.monotonic() - started, detail)


def describe_machine(session: Session) -> str:
    if session.device == "cpu":
        return "the CPU, as a rehearsal"
    try:
        query = "--query-gpu=name,memory.total,power.limit,driver_version"
        return session.run(["nvidia-smi", query, "--format=csv,noheader"])[0].strip()
    except StageError:
        return "a machine where nvidia-smi shows no GPU"


def summarise(machine: str, wanted: set[str], outcomes: dict[str, Outcome]) -> str:
    lines = [f"gpu-check on {machine}"]
    for name in STAGES:
        if outcome := outcomes.get(name):
            lines.append(f"{name:<15} {outcome.verdict:<7} {outcome.seconds:4.0f} s  {outcome.detail}")
    groups = {
        "failed": [name for name, outcome in outcomes.items() if outcome.verdict == FAILED],
        "skipped, and so not proven": [
            name for name, outcome in outcomes.items() if outcome.verdict == SKIPPED
        ],
        "not finished": sorted(wanted - outcomes.keys()),
    }
    passed = sum(outcome.verdict == PASSED for outcome in outcomes.values())
    others = [f"{label}: {', '.join(names)}" for label, names in groups.items() if names]
    return "\n".join([*lines, "; ".join([f"{passed} of {len(wanted)} stages passed", *others]), ""])


def run_stages(session: Session, wanted: set[str]) -> dict[str, Outcome]:
    """Writes the summary after each stage, for a run that is cut short."""
    machine = describe_machine(replace(session, deadline=time.monotonic() + 10))
    outcomes: dict[str, Outcome] = {}
    with ThreadPoolExecutor(len(STAGES)) as pool:
        try:
            for one in ROUNDS:
                timed = replace(session, deadline=time.monotonic() + one.seconds)
                stages = [stage for stage in one.stages if stage.name in wanted]
                futures = {pool.submit(attempt, stage, timed, outcomes): stage.name for stage in stages}
                for future in as_completed(futures):
                    name = futures[future]
                    outcomes[name] = future.result()
                    note(f"{name}: {outcomes[name].verdict}")
                    (session.results / "summary.txt").write_text(summarise(machine, wanted, outcomes))
                peer_needs = [outcomes[name] for name in with_needs(["pytorch"]) if name in outcomes]
                if "torch-compile" not in wanted or any(need.verdict != PASSED for need in peer_needs):
                    PEER.close()  # it must not hold the GPU while dew is timed
        finally:
            INTERRUPTED.set()
    return outcomes


def main() -> int:
    arguments = parse_arguments()
    results = arguments.output.resolve()
    for name in RESULTS:
        (results / name).unlink(missing_ok=True)
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch:
        work = Path(scratch)
        session = Session(arguments.device, arguments.tiny, find_build(work), work, results, started)
        try:
            outcomes = run_stages(session, with_needs(arguments.stages or list(STAGES)))
        finally:
            PEER.close()

    for name in ("profile.txt", "summary.txt"):
        if (results / name).exists():
            print((results / name).read_text(), end="")
    print(f"It took {time.monotonic() - started:.0f} s. The results are in {results}")
    verdicts = {outcome.verdict for outcome in outcomes.values()}
    return 1 if FAILED in verdicts else SKIPPED_STATUS if SKIPPED in verdicts else 0


if __name__ == "__main__":
    sys.exit(main())
