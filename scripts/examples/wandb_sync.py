#!/usr/bin/env python3
"""Sends a run to Weights & Biases, as `dew-ckpt sync` does to MLflow. It needs `pip install wandb`.

Usage: wandb_sync.py RUN [--project NAME] [--follow]

The SDK's own variables, such as WANDB_API_KEY and WANDB_MODE=offline, apply. Running it again, or after a
resume, sends only the steps that are new.
"""

import argparse
import base64
import html
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import wandb

SECONDS_BETWEEN_ROUNDS = 15


def read_lines(file: Path) -> Iterator[dict[str, Any]]:
    """A last line with no newline is still being written."""
    text = file.read_text(encoding="utf-8") if file.exists() else ""
    return (json.loads(line) for line in text.split("\n")[:-1] if line.strip())


def without_absolute_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_absolute_paths(inner) for key, inner in value.items()}
    return Path(value).name if isinstance(value, str) and value.startswith("/") else value


def dew_ckpt(*arguments: object) -> str:
    return subprocess.check_output(["dew-ckpt", *map(str, arguments)], encoding="utf-8")


def as_media(preview: dict[str, Any], scratch: Path) -> Any:
    if "png" not in preview:
        return wandb.Html(f"<pre>{html.escape(preview['prompt'] + preview['text'])}</pre>")
    file = scratch / f"{preview['step']}.png"
    file.write_bytes(base64.b64decode(preview["png"]))
    return wandb.Image(str(file))


def send_new_steps(folder: Path, run: Any, last_steps: dict[str, int], scratch: Path) -> None:
    """`last_steps` has the last one that was sent of each split, and of the previews."""
    for line in read_lines(folder / "metrics.jsonl"):
        split, step, _ = line.pop("split"), line.pop("step"), line.pop("time", None)
        if step > last_steps.get(split, -1):
            numbers = {
                f"{split}/{key}": value for key, value in line.items() if isinstance(value, int | float)
            }
            run.log({"step": step, **numbers})
            last_steps[split] = step
    by_step: dict[int, dict[str, Any]] = {}
    for preview in read_lines(folder / "previews.jsonl"):
        if preview["step"] > last_steps.get("previews", -1):
            media = by_step.setdefault(preview["step"], {})
            media[f"previews/{len(media)}"] = as_media(preview, scratch)
    for step, media in by_step.items():
        run.log({"step": step, **media})
        last_steps["previews"] = step


def main() -> None:
    parser = argparse.ArgumentParser(description="Sends a run of dew to Weights & Biases.")
    parser.add_argument("run", type=Path)
    parser.add_argument("--project", default="dew")
    parser.add_argument("--follow", action="store_true", help="go on for as long as the run does")
    arguments = parser.parse_args()
    folder = arguments.run
    record = json.loads((folder / "experiment.json").read_text(encoding="utf-8"))
    # The SDK would otherwise describe this machine and this script, not the run.
    settings = wandb.Settings(x_disable_stats=True, x_disable_meta=True, disable_git=True, console="off")
    run = wandb.init(
        project=arguments.project,
        id=record["run_id"],
        name=folder.resolve().name,
        resume="allow",
        settings=settings,
    )
    run.config.update(without_absolute_paths(record["config"]), allow_val_change=True)
    run.define_metric("*", step_metric="step")
    # Offline, no server can say what it has.
    kept = Path(run.settings.wandb_dir) / f"dew-{arguments.project}-{run.id}.json"
    last_steps = json.loads(
        kept.read_text() if run.offline and kept.exists() else run.summary.get("synced", "{}")
    )

    with tempfile.TemporaryDirectory() as scratch:
        while True:
            status = json.loads(dew_ckpt("compare", folder, "--json"))["status"]
            send_new_steps(folder, run, last_steps, Path(scratch))
            run.summary.update({"synced": json.dumps(last_steps), "status": status})
            if run.offline:
                kept.write_text(json.dumps(last_steps))
            if status != "running" or not arguments.follow:
                break
            time.sleep(SECONDS_BETWEEN_ROUNDS)
        run.summary["report"] = wandb.Html(dew_ckpt("report", folder, "-o", "-"), inject=False)
        run.finish(exit_code=int(status in ("failed", "killed")))


if __name__ == "__main__":
    main()
