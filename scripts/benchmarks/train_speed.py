"""The train workloads: tokens a second of a new model, in dew-train and in PyTorch."""

import json
from dataclasses import replace
from pathlib import Path

from harness import Bench, Comparison
from step_race import Race
from training import SHAPES, Section, Shape, gpt2_config, make_one_batch, run_dew


def recipe_config(shape: Shape, steps: int) -> Section:
    """dew's defaults, spelled out for the peer, but for the rates, the first weights, whose zeros would hide
    the blocks from the first loss and gradient, and Muon by heads, which torch.optim.Muon lacks."""
    config = gpt2_config(shape, steps, lr=0)
    sizes = {key: config["model"][key] for key in ("layers", "heads", "width", "context")}
    model = sizes | {"family": "llama", "ffn_width": 8 * shape.width // 3, "init": "gpt2"}
    rates = {"lr": 1e-3, "adamw_lr": 1e-4}
    optimizer = rates | {
        "kind": "muon",
        "momentum": 0.9,
        "per_head": False,
        "betas": [0.5, 0.99],
        "clip": 1.0,
    }
    return config | {"model": model, "optimizer": optimizer}


def export_first_weights(bench: Bench, config: Section) -> tuple[Path, int]:
    """dew's initial weights, through a step at a rate of zero, and its count of parameters."""
    still = {"optimizer": {"kind": "adamw", "lr": 0}, "train": config["train"] | {"steps": 1}}
    run_dew(replace(bench, precision="fp32"), config | still)
    model, weights = bench.folder / "run/model.safetensors.zst", bench.folder / "weights.safetensors"
    bench.run(["zstd", "--decompress", "--stdout", model], output=weights)
    return weights, json.loads((bench.folder / "run/experiment.json").read_text())["parameters"]


def prepare(bench: Bench, shape: Shape, config: Section) -> Race:
    windows = make_one_batch(bench, shape)
    weights, parameters = export_first_weights(bench, config)
    job = {"config": config, "vocab_size": shape.vocab_size, "windows": windows, "weights": str(weights)}
    return Race("torch_peer.py", job, parameters, tokens=shape.batch * shape.context, warmup=shape.warmup)


def with_chosen_steps(shape: Shape, bench: Bench) -> Shape:
    return replace(shape, warmup=bench.warmup or shape.warmup, steps=bench.steps or shape.steps)


def gpt2(workload: str, bench: Bench) -> list[Comparison]:
    shape = with_chosen_steps(SHAPES[workload], bench)
    race = prepare(bench, shape, gpt2_config(shape, shape.warmup + shape.steps, lr=1e-4))
    return [race.run(workload, bench)]


def default_recipe(workload: str, bench: Bench) -> list[Comparison]:
    """The sides' Muons need not have the same polynomial, so nothing is compared after the first update."""
    shape = with_chosen_steps(SHAPES["train-small"], bench)
    race = prepare(bench, shape, recipe_config(shape, shape.warmup + shape.steps))
    return [replace(race, last_compared_step=1).run(workload, bench)]
