"""Runs dew and its peers in turn on the same threads, checks that they compute the same thing, and prints
the median of the rounds' ratios. A ratio over 1 means that dew is the faster. Run it on a quiet machine."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import auto_check
import banking
import constrained
import corpora
import decoding
import distillation
import embedding
import event_tables
import fashion
import fine_tuning
import fine_tuning_rates
import flights
import muon
import preferences
import quantised_lora
import ranks
import restaurants
import rounding
import saving
import scaling
import searching
import slot_filling
import time_to_loss
import tokenizing
import train_speed
import windowing
from harness import Bench, BenchError, Comparison, note
from training import SHAPES


@dataclass(frozen=True)
class Workload:
    run: Callable[[str, Bench], list[Comparison]]
    packages: list[str]  # Debian's, which hold its corpus


WORKLOADS = {
    **{name: Workload(train_speed.gpt2, corpora.DICTIONARY_PACKAGES) for name in SHAPES},
    "train-recipe": Workload(train_speed.default_recipe, corpora.DICTIONARY_PACKAGES),
    "time-to-loss": Workload(time_to_loss.shakespeare, []),
    "muon": Workload(muon.against_original, corpora.DICTIONARY_PACKAGES),
    "rounding": Workload(rounding.training, [fashion.PACKAGE]),
    "rounding-scores": Workload(rounding.scoring, corpora.TUTORIAL_PACKAGES),
    "search": Workload(searching.against_random, []),
    "budget": Workload(searching.on_time, []),
    **{name: Workload(auto_check.against_hand_set, corpora.UNSEEN_PACKAGES) for name in auto_check.BUDGETS},
    "ranks": Workload(ranks.two_replicas, corpora.DICTIONARY_PACKAGES),
    "fsdp": Workload(ranks.two_shards, corpora.DICTIONARY_PACKAGES),
    "fsdp-memory": Workload(ranks.four_shards, corpora.DICTIONARY_PACKAGES),
    "save-stall": Workload(saving.save_stall, corpora.DICTIONARY_PACKAGES),
    "lora": Workload(fine_tuning.speed, []),
    "lora-format": Workload(fine_tuning.reply_format, []),
    "slot-filling": Workload(slot_filling.default_fine_tunes, []),
    "rates-chat": Workload(fine_tuning_rates.chat, []),
    "rates-text": Workload(fine_tuning_rates.text, []),
    "rates-labels": Workload(fine_tuning_rates.labels, []),
    "rates-images": Workload(fine_tuning_rates.images, [fashion.PACKAGE]),
    "restaurants": Workload(restaurants.whole_test_set, []),
    "dpo": Workload(preferences.speed, []),
    "dpo-behaviour": Workload(preferences.behaviour, []),
    "distill": Workload(distillation.against_plain_training, []),
    "lora-q4": Workload(quantised_lora.learn, []),
    "lora-q4-speed": Workload(quantised_lora.speed, []),
    "lora-8b": Workload(quantised_lora.memory_at_8b, corpora.TUTORIAL_PACKAGES),
    "encode": Workload(tokenizing.encode, corpora.MIXED_PACKAGES),
    "encode-sentencepiece": Workload(tokenizing.encode_sentencepiece, corpora.MIXED_PACKAGES),
    "encode-wordpiece": Workload(tokenizing.encode_wordpiece, corpora.MIXED_PACKAGES),
    "learn-bpe": Workload(tokenizing.learn_bpe, corpora.MIXED_PACKAGES),
    "scale": Workload(scaling.scale, corpora.MIXED_PACKAGES),
    "window-table": Workload(windowing.window_table, []),
    "flights": Workload(flights.next_destination, []),
    "recommend": Workload(event_tables.recommend, []),
    "many-labels": Workload(event_tables.many_labels, []),
    "forecast": Workload(event_tables.forecast, []),
    "roll-outs": Workload(event_tables.roll_outs, []),
    "fashion": Workload(fashion.three_objectives, [fashion.PACKAGE]),
    "fashion-dinov2": Workload(fashion.from_dinov2, [fashion.PACKAGE]),
    "embed": Workload(embedding.speed, []),
    "classify": Workload(banking.classify, []),
    "embedder": Workload(banking.embedder, []),
    "decision": Workload(banking.decision, []),
    "decode": Workload(decoding.decode, corpora.TUTORIAL_PACKAGES),
    "decode-q4": Workload(decoding.decode_q4, corpora.TUTORIAL_PACKAGES),
    "prefill": Workload(decoding.prefill, []),
    "decode-batch": Workload(decoding.decode_batch, []),
    "decode-constrained": Workload(constrained.run, []),
}

# The options that name data which no package holds, with the workloads that need each.
NEEDED_FILES = {
    "text": (
        "the tinyshakespeare text of karpathy/char-rnn",
        ["time-to-loss", "distill", "search", "budget", "muon", "rounding", "rates-text"],
    ),
    "restaurants": (
        "a folder with Restaurants-8k's train.json and test.json",
        ["slot-filling", "restaurants", "lora-q4", "lora-q4-speed", "rounding", "rates-chat"],
    ),
    "tables": (
        "a folder with beauty.txt, etth1.csv.gz and helpdesk.csv.gz",
        ["recommend", "forecast", "roll-outs", "rounding"],
    ),
    "banking": (
        "a folder with BANKING77's train.csv and test.csv",
        ["embed", "classify", "embedder", "decision", "rates-labels"],
    ),
}


def count(word: str) -> int:
    if int(word) < 1:
        raise argparse.ArgumentTypeError(f"{word} is less than 1")
    return int(word)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(WORKLOADS)} (default: all)")
    add("--rounds", type=count, default=3, metavar="N", help="turns that each side takes (default: 3)")
    add("--steps", type=count, metavar="N", help="timed steps; in time-to-loss, those of nanoGPT's recipe")
    add("--warmup", type=count, metavar="N", help="steps before the timed ones in the train workloads")
    add("--threads", type=count, default=len(os.sched_getaffinity(0)), metavar="N", help="for every side")
    precisions, tried = ["fp32", "bf16"], "best (the default) takes the faster"
    add("--precision", choices=["auto", *precisions], default="auto", help="of dew-train (default: auto)")
    add("--torch-precision", choices=["best", *precisions], default="best", help=tried)
    add("--torch-mode", choices=["best", "eager", "compiled"], default="best", help=tried)
    for option, (what, users) in NEEDED_FILES.items():
        add(f"--{option}", type=Path, metavar="PATH", help=f"{what}, for {', '.join(users)}")
    add("--json", action="store_true", help="print one object for each comparison")
    add("--list-packages", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()

    for name in options.workloads:
        if name not in WORKLOADS:
            parser.error(f"unknown workload '{name}'; choose from {', '.join(WORKLOADS)}")
    chosen = options.workloads
    options.workloads = list(chosen or WORKLOADS)
    for option, (what, users) in NEEDED_FILES.items():
        path = getattr(options, option)
        if path and not path.exists():
            parser.error(f"--{option}: {path} does not exist")
        for name in [name for name in users if name in options.workloads and not path]:
            if chosen:
                parser.error(f"{name} needs --{option}: {what}")
            options.workloads.remove(name)
            if not options.list_packages:
                note(f"{name} is left out: it needs --{option}")
    return options


def describe_side(name: str, side: dict[str, Any], unit: str) -> str:
    facts = [
        f"{key} {round(fact, 4) if isinstance(fact, float) else fact}" for key, fact in side["facts"].items()
    ]
    return ", ".join(
        [f"  {name}: {side['value']:,.1f} {unit}", f"peak {side['peak_bytes'] / 1e6:,.0f} MB", *facts]
    )


def describe(summary: dict[str, Any]) -> str:
    rounds = ", ".join(f"{ratio:.3f}" for ratio in summary["ratios"])
    method = f"rounds: {rounds}; threads: {summary['threads']}"
    lines = [
        f"{summary['workload']}: ratio {summary['ratio']:.2f} ({method})",
        describe_side("dew", summary["dew"], summary["unit"]),
        describe_side(summary["peer"]["name"], summary["peer"], summary["unit"]),
    ]
    if summary["memory_ratio"]:
        lines.append(f"  dew takes {summary['memory_ratio']:.2f} times the memory")
    if limit := summary["limit"]:
        lines.append(
            f"  dew uses {limit['share']:.0%} of the {limit['name']}, {limit['rate']:.1f} {limit['unit']}"
        )
    return "\n".join(lines)


def run_workload(name: str, options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory(prefix="dew-bench-") as folder:
        bench = Bench(
            folder=Path(folder),
            threads=options.threads,
            rounds=options.rounds,
            steps=options.steps,
            warmup=options.warmup,
            precision=options.precision,
            torch_mode=options.torch_mode,
            torch_precision=options.torch_precision,
            text=options.text,
            restaurants=options.restaurants,
            tables=options.tables,
            banking=options.banking,
        )
        for comparison in WORKLOADS[name].run(name, bench):
            summary = comparison.summary() | {"threads": options.threads}
            print(json.dumps(summary) if options.json else describe(summary), flush=True)


def main() -> int:
    options = parse_options()
    if options.list_packages:
        print(*sorted({package for name in options.workloads for package in WORKLOADS[name].packages}))
        return 0
    status = 0
    for name in options.workloads:
        note(f"==> {name}")
        try:
            run_workload(name, options)
        except (BenchError, OSError) as error:
            note(f"bench: error: {name}: {error}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
