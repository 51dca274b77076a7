#!/usr/bin/env python3
"""Checks `dew-ckpt sync` against MLflow's own server, and the script for W&B against its SDK, offline.

Usage: trackers_check.py BIN_FOLDER
"""

import collections
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

os.environ |= {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
}

from mlflow import MlflowClient, set_tracking_uri
from wandb.proto import wandb_internal_pb2
from wandb.sdk.internal.datastore import DataStore

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(sys.argv[1]).resolve()
CONFIG = {
    "model": {"layers": 1, "width": 32},
    "schedule": {"kind": "constant"},
    "train": {"batch": 2, "log_every": 1},
    "eval": {"every": 100, "windows": 0, "prompts": ["<b>The"], "preview_tokens": 4},
    "checkpoint": {"every": 100, "keep_last": 9},
}


def dew(tool, *arguments):
    return subprocess.check_output([BIN / f"dew-{tool}", *map(str, arguments), "--quiet"], text=True)


def require(holds, complaint):
    if not holds:
        sys.exit(complaint)


def training(run, steps):
    options = ["--data", "data", "-o", run, "--threads", "1", "--set", f"train.steps={steps}"]
    return [BIN / "dew-train", "config.json", *options, "--quiet"]


def logged(run):
    series = collections.defaultdict(list)
    for line in map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines()):
        for key in line.keys() - {"step", "time", "split"}:
            series[f"{line['split']}/{key}"].append((line["step"], line[key]))
    return series


@contextlib.contextmanager
def mlflow_server():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    options = ["--backend-store-uri", "sqlite:///mlflow.db", "--host", "127.0.0.1", "--port", str(port)]
    with Path("server.log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "mlflow", "server", *options, "--workers", "1"],
            stdout=log,
            stderr=log,
            env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
            start_new_session=True,
        )
    try:
        for _ in range(600):
            with contextlib.suppress(OSError), urllib.request.urlopen(f"{url}/health"):
                break
            require(server.poll() is None, Path("server.log").read_text())
            time.sleep(0.3)
        yield url
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def require_same_steps(found, run, tracker):
    """The throughput of a step that a resume repeats differs."""
    wanted = logged(run)
    require(found.keys() == wanted.keys(), f"{tracker} has {sorted(found)}")
    for key, points in wanted.items():
        column = 1 if key.endswith(("tokens_per_s", "tflops")) else 2
        same = [point[:column] for point in sorted(found[key])] == [point[:column] for point in points]
        require(same, f"{tracker} differs in {key}: {len(found[key])} points for {len(points)}")


def lose_last_steps():
    """As after a kill: the resume logs steps 101 to 200 again."""
    Path("run/model.safetensors.zst").unlink()
    Path("run/checkpoints/step-000200.safetensors.zst").unlink()


def check_mlflow(url):
    set_tracking_uri(url)
    client = MlflowClient(url)

    def sync(*arguments):
        return json.loads(dew("ckpt", "sync", *arguments, "--mlflow", url, "--experiment", "a b&c", "--json"))

    def check(run, run_id):
        keys = client.get_run(run_id).data.metrics
        found = {
            key: [(one.step, one.value) for one in client.get_metric_history(run_id, key)] for key in keys
        }
        require_same_steps(found, run, "MLflow")
        require(client.get_run(run_id).info.status == "FINISHED", "the run is not finished there")

    subprocess.run(training("run", 200), check=True)
    first = sync(Path("run").resolve())
    run_id = first["mlflow_run_id"]
    require(first["new_metrics"] > 1000, "the run should need several batches")
    check("run", run_id)
    require(sync("run") == first | {"run": "run", "new_metrics": 0}, "a second sync sent something")
    lose_last_steps()
    subprocess.run(training("run", 300), check=True)
    require(sync("run")["mlflow_run_id"] == run_id, "a resume made another run")
    check("run", run_id)

    run = client.get_run(run_id)
    require(
        run.data.params["model.width"] == "32" and run.data.params["train.steps"] == "200", "wrong params"
    )
    require(run.data.tags["dew.now.train.steps"] == "300", "the new budget is missing")
    previews = [one.path for one in client.list_artifacts(run_id, "previews")]
    require(
        previews == [f"previews/step-000{step}-0.txt" for step in (100, 200, 300)], f"previews: {previews}"
    )
    artifacts = Path(client.download_artifacts(run_id, "", tempfile.mkdtemp(dir=".")))
    require((artifacts / previews[0]).read_text().startswith("<b>The"), "a preview lacks its prompt")
    require(
        (artifacts / "report.html").read_text() == dew("ckpt", "report", "run", "-o", "-"), "another report"
    )
    require(str(Path.cwd()) not in str(run.data) + run.info.run_name, "an absolute path was sent")

    with Path("run/metrics.jsonl").open("a") as file:
        for split in ("caf\u00e9 @ 1", "../a//b/", "x" * 300):
            print(json.dumps({"step": 300, "time": 1, "split": split, "loss": 1}), file=file)
    require(sync("run")["new_metrics"] == 3, "keys that MLflow forbids were lost")

    job = subprocess.Popen(training("live", 10**6))
    while not Path("live/checkpoints").exists():
        require(job.poll() is None, "the run ended")
        time.sleep(0.01)
    job.send_signal(signal.SIGSTOP)
    live_id = sync("live")["mlflow_run_id"]
    require(client.get_run(live_id).info.status == "RUNNING", "the run is not running there")
    options = ["--mlflow", url, "--experiment", "a b&c", "--follow", "--interval", "1", "--quiet"]
    follower = subprocess.Popen([BIN / "dew-ckpt", "sync", "live", *options], stdout=subprocess.DEVNULL)
    time.sleep(1.5)
    require(follower.poll() is None, "--follow ended before the run did")
    job.terminate()
    job.send_signal(signal.SIGCONT)
    require(job.wait() == 75 and follower.wait() == 0, "--follow did not end with the run")
    stopped = client.get_run(live_id)
    require(stopped.info.status == "KILLED" and stopped.data.tags["dew.reason"] == "SIGTERM", "wrong status")
    require(len(client.search_runs([run.info.experiment_id])) == 2, "a run is there twice")


def wandb_history():
    found = collections.defaultdict(list)
    for file in Path("wandb").glob("offline-run-*/*.wandb"):
        store = DataStore()
        store.open_for_scan(str(file))
        while (data := store.scan_data()) is not None:
            items = wandb_internal_pb2.Record.FromString(data).history.item
            row = {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}
            for key in (key for key in row if "/" in key):
                found[key].append((row["step"], row[key]))
    return found


def check_wandb():
    def sync():
        places = dict.fromkeys(
            ["WANDB_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"], str(Path.cwd())
        )
        variables = os.environ | places | {"PATH": f"{BIN}:{os.environ['PATH']}", "WANDB_SILENT": "true"}
        subprocess.run(
            [sys.executable, ROOT / "scripts/examples/wandb_sync.py", "run"], env=variables, check=True
        )

    Path("run").rename("synced")
    subprocess.run(training("run", 200), check=True)
    sync()
    lose_last_steps()
    subprocess.run(training("run", 300), check=True)
    sync()
    history = wandb_history()
    require({step for step, _ in history.pop("previews/0")} == {100, 200, 300}, "W&B lacks previews")
    require_same_steps(history, "run", "W&B")


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    Path("config.json").write_text(json.dumps(CONFIG))
    corpus = ROOT / "tests/data/bytebpe/corpus.txt"
    dew("tokenize", "train", corpus, "-o", "tok.json", "--vocab-size", 300)
    dew("window", "text", corpus, "-t", "tok.json", "-o", "data", "--context", 16)
    with mlflow_server() as address:
        check_mlflow(address)
    check_wandb()
    print("MLflow and W&B hold each step once")
