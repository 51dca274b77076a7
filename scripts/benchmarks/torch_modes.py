"""The ways in which PyTorch can train, and which of them are worth trying on this processor."""

from dataclasses import dataclass
from pathlib import Path

from harness import Bench, Finished, note

# Products are most of a step, so at this cost bf16 cannot win by moving less memory.
HOPELESS_SLOWDOWN = 2


@dataclass(frozen=True)
class Mode:
    precision: str  # fp32, or bf16 by autocast
    execution: str  # eager or compiled

    @staticmethod
    def parse(name: str) -> "Mode":
        return Mode(*name.split())

    def __str__(self) -> str:
        return f"{self.precision} {self.execution}"

    @property
    def bf16(self) -> bool:
        return self.precision == "bf16"

    @property
    def compiled(self) -> bool:
        return self.execution == "compiled"

    def run(self, bench: Bench, script: str, job: Path) -> Finished:
        return bench.peer(script, job, self)


def precisions_to_try(bench: Bench) -> list[str]:
    if bench.torch_precision != "best":
        return [bench.torch_precision]
    slowdown = bench.peer("torch_probe.py").report()
    if slowdown < HOPELESS_SLOWDOWN:
        return ["fp32", "bf16"]
    note(f"  PyTorch is not tried in bf16, in which its products take {slowdown:.1f} times as long")
    return ["fp32"]


def modes_to_try(bench: Bench) -> list[Mode]:
    executions = ["eager", "compiled"] if bench.torch_mode == "best" else [bench.torch_mode]
    return [Mode(precision, execution) for precision in precisions_to_try(bench) for execution in executions]
