"""What rounding costs in loss: training in bf16, and scoring with rounded weights and activations."""

from dataclasses import replace

import event_tables
import fashion
import slot_filling
from decoding import Model, download_model
from harness import Bench, Comparison, Sample
from training import Section, loss_sample, run_dew, window_shakespeare


def in_both_precisions(label: str, bench: Bench, config: str, train: Section) -> Comparison:
    """Each round has its own seed."""

    def losses(precision: str) -> list[Sample]:
        side, shortened = replace(bench, precision=precision), {"extends": config, "train": train}
        return [loss_sample(*run_dew(side, shortened, seed)) for seed in range(bench.rounds)]

    return Comparison(label, "thousandths of loss", "fp32", losses("bf16"), losses("fp32"))


def training(workload: str, bench: Bench) -> list[Comparison]:
    window_shakespeare(bench, 2048, "--context", 128)
    comparisons = [in_both_precisions(f"{workload}/tiny", bench, "tiny", {"steps": 300})]

    event_tables.window_helpdesk(bench)
    comparisons.append(in_both_precisions(f"{workload}/events", bench, "events", {"steps": 500}))

    event_tables.window_etth1(bench)
    comparisons.append(in_both_precisions(f"{workload}/forecast", bench, "forecast", {"steps": 200}))

    bench.dew("window", "images", fashion.FILES / "train-images-idx3-ubyte.gz", "-o", bench.folder / "data")
    for config, steps in {"supervised": 250, "diffusion": 120}.items():
        comparisons.append(in_both_precisions(f"{workload}/{config}", bench, config, {"steps": steps}))

    base = download_model()
    slot_filling.window_training_pairs(bench, base)
    train = {"steps": 25, "init_from": base}
    return [*comparisons, in_both_precisions(f"{workload}/lora", bench, "lora", train)]


def scoring(workload: str, bench: Bench) -> list[Comparison]:
    model = Model(bench)

    def perplexity(weights: str, activations: str) -> list[Sample]:
        options = ["--weights", weights, "--activations", activations, "--device", "cpu"]
        value = model.perplexity(model.folder, *options)
        return [Sample(value, 0, {"perplexity": value})]

    exact = perplexity("f32", "exact")
    return [
        Comparison(f"{workload}/{'/'.join(formats)}", "perplexity", "f32", perplexity(*formats), exact)
        for formats in (("bf16", "rounded"), ("q8", "exact"), ("q8", "rounded"))
    ]
