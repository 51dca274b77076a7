"""Finds a peer's fastest settings in the rounds that measure it."""

from collections.abc import Callable, Iterable
from statistics import median
from typing import Generic, TypeVar

from harness import Sample

Settings = TypeVar("Settings")

# Of the leader's rate. Settings so near it stay, lest one unlucky round choose badly for the peer.
CLOSE = 0.85


class Contenders(Generic[Settings]):
    def __init__(self, all_settings: Iterable[Settings], run: Callable[[Settings], Sample]) -> None:
        """`run` measures a rate."""
        self.run = run
        self.samples: dict[Settings, list[Sample]] = {settings: [] for settings in all_settings}

    def rate(self, settings: Settings) -> float:
        return median(sample.value for sample in self.samples[settings])

    def run_round(self) -> str:
        """Returns the round's rates, in words."""
        for settings, own in self.samples.items():
            own.append(self.run(settings))
        rates = ", ".join(f"{own[-1].value:.1f} ({settings})" for settings, own in self.samples.items())
        least = CLOSE * max(map(self.rate, self.samples))
        self.samples = {key: own for key, own in self.samples.items() if self.rate(key) >= least}
        return rates

    def fastest(self) -> tuple[Settings, list[Sample]]:
        """With its sample of every round."""
        best = max(self.samples, key=self.rate)
        return best, self.samples[best]
