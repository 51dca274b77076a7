"""gpu-check's stages that try the kernels: the op harness, and compute-sanitizer."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from gpu_data import small_run
from gpu_session import Session, StageError, UnavailableError, cuda_home, each
from harness import ROOT

BUFFERS_TEST = "a back end gives zeroed aligned buffers and runs ops and transfers in order"
# cuBLAS's kernels take long, and are not ours to fix.
OWN_KERNELS = ["--kernel-name", "kns=dew"]


@contextmanager
def compute_sanitizer(session: Session, tool: str) -> Iterator[list[object]]:
    """Gives the words that go before a command."""
    program = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:{cuda_home() / 'bin'}")
    if session.device == "cpu" or not program:
        raise UnavailableError("it needs a GPU and compute-sanitizer")
    # dew checks its own calls, and NVIDIA's libraries probe the driver with some that may fail.
    options = ["--report-api-errors", "no"] if tool == "memcheck" else []
    try:
        yield [program, "--tool", tool, "--error-exitcode", 1, "--print-limit", 20, *options]
    except StageError as error:
        if "Device not supported" in error.output:
            raise UnavailableError("compute-sanitizer does not support this device") from error
        raise


def harness_parts() -> list[str]:
    """Each gets a process, since a fault in one kernel spoils the rest of its process."""
    families = re.findall(r'\{"(\w+)", add_\w+\}', (ROOT / "tests/backend/cases/cases.h").read_text())
    if not families:
        raise StageError("the harness lists no family of ops")
    return [*families, "buffers"]


def run_harness(session: Session, part: str, under: list[object]) -> int:
    """Returns the count of checks."""
    selection = [BUFFERS_TEST] if part == "buffers" else ["every op agrees with*", "-c", part]
    command = [*under, session.build / "tests/unit-tests", *selection]
    out, _ = session.run_built(command, {"DEW_TEST_DEVICE": session.device})
    # A lone assertion is the harness's own, that the device is there.
    passed = re.search(r"All tests passed \((\d+) assertions", out)
    if not passed:
        raise StageError("no case ran")
    return int(passed[1])


def ops(session: Session) -> str:
    counts = each(lambda part: run_harness(session, part, []), harness_parts())
    return f"{sum(counts)} checks of {len(counts) - 1} families of ops, and of buffers and transfers"


def ops_memcheck(session: Session) -> str:
    def check(part: str) -> int:
        with compute_sanitizer(session, "memcheck") as under:
            return run_harness(session, part, [*under, *OWN_KERNELS])

    return f"memcheck finds nothing in {sum(each(check, harness_parts()))} checks"


def sanitizer(session: Session) -> str:
    def check(name: str) -> None:
        tool, model, precision = name.split("-")
        weights = "bf16" if precision == "bf16" else "f32"
        generation = ["--weights", weights, "--prompt", "abc", "--max-new-tokens", 8, "--ignore-eos"]
        with compute_sanitizer(session, tool) as under:
            under += [] if tool == "memcheck" else OWN_KERNELS
            arguments = small_run(model, name, session.device, precision)
            session.dew("train", *arguments, "--set", "train.steps=2", under=under)
            session.dew("sample", "generate", name, "--device", session.device, *generation, under=under)

    tools = ["racecheck", "memcheck", "synccheck"]
    each(check, [f"{tool}-{run}" for tool in tools for run in ("llama-bf16", "gpt2-bf16", "llama-fp32")])
    return f"{', '.join(tools)} find nothing in training or generation"
