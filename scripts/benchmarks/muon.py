"""Muon's default coefficients beside the original ones: a step's speed, and the loss that each reaches."""

from math import sqrt
from statistics import mean, median, stdev

from harness import Bench, Comparison, Sample
from training import (
    BYTE_VOCABULARY,
    CHARACTER_LAYOUT,
    SHAPES,
    Section,
    loss_sample,
    make_one_batch,
    run_dew,
    step_rates,
    window_shakespeare,
)

SEEDS = 8


def step_rate(bench: Bench, optimizer: Section) -> Sample:
    shape = SHAPES["train-small"]
    config = {
        "model": {"layers": shape.layers, "heads": shape.heads, "width": shape.width},
        "optimizer": optimizer,
        "train": {"steps": shape.warmup + shape.steps, "batch": shape.batch, "log_every": 1},
    }
    finished, lines = run_dew(bench, config)
    return Sample(median(step_rates(lines, shape.warmup)), finished.peak_bytes)


def losses(bench: Bench, optimizer: Section) -> list[Sample]:
    config = {"extends": "shakespeare-char", "optimizer": optimizer}
    samples = [loss_sample(*run_dew(bench, config, seed)) for seed in range(SEEDS)]
    values = [sample.value / 1000 for sample in samples]
    samples[-1].facts.update(mean_loss=mean(values), standard_error=stdev(values) / sqrt(SEEDS))
    return samples


def against_original(workload: str, bench: Bench) -> list[Comparison]:
    original = {"coefficients": "original"}
    make_one_batch(bench, SHAPES["train-small"])
    rounds = [(step_rate(bench, {}), step_rate(bench, original)) for _ in range(bench.rounds)]
    speed = Comparison(f"{workload}/speed", "tokens/s", "original", *map(list, zip(*rounds, strict=True)))

    window_shakespeare(bench, BYTE_VOCABULARY, *CHARACTER_LAYOUT)
    sides = losses(bench, {}), losses(bench, original)
    return [speed, Comparison(f"{workload}/loss", "thousandths of loss", "original", *sides)]
