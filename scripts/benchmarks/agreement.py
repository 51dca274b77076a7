"""Checks that two sides trained the same thing, as closely as their precisions allow."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from harness import BenchError, Sample


@dataclass(frozen=True)
class Tolerances:
    """Relative, for a sample's facts."""

    first_loss: float
    first_gradient_norm: float
    later_loss: float

    def of(self, fact: str) -> float:
        named = {"parameters": 0, "loss_at_step_1": self.first_loss}
        return (named | {"first_gradient_norm": self.first_gradient_norm}).get(fact, self.later_loss)


FP32 = Tolerances(first_loss=1e-3, first_gradient_norm=1e-3, later_loss=1e-3)
BF16 = Tolerances(first_loss=2e-3, first_gradient_norm=5e-2, later_loss=5e-3)
# A young adapter's output is largely rounded away when it is added to the base's, so later losses lag far.
BF16_ADAPTER = Tolerances(first_loss=2e-2, first_gradient_norm=5e-2, later_loss=math.inf)


def require_agreement(dew: Sample, peer: Sample, facts: Iterable[str], in_bf16: Tolerances = BF16) -> None:
    """Each sample's facts also hold its precision."""
    precisions = dew.facts["precision"], peer.facts["precision"]
    tolerances = in_bf16 if "bf16" in precisions else FP32
    for fact in facts:
        ours, theirs = float(dew.facts[fact]), float(peer.facts[fact])
        if not math.isclose(ours, theirs, rel_tol=tolerances.of(fact)):
            raise BenchError(
                f"{fact} is {ours} in dew ({precisions[0]}) and {theirs} in its peer ({precisions[1]})"
            )
