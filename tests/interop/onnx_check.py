"""Exports models of tables, and compares ONNX Runtime on the raw table with `dew-sample predict`.

The side of ONNX Runtime knows only the file and its metadata.
"""

import csv
import datetime
import itertools
import json
import math
import random
import re
import subprocess
import sys
import tempfile
import zlib
from collections import Counter, defaultdict
from pathlib import Path

import numpy
import onnx
import onnxruntime

ROOT = Path(__file__).resolve().parents[2]
TOLERANCE = 1e-4
QUANTILES = [0.1, 0.5, 0.97]

EVENTS = "events.csv --context 8 --id user --order time --gap gap"
DATASETS = {
    "plain": EVENTS,
    "derived": f"{EVENTS} --calendar --end-event --hash action=5 --max-labels item=12",
    "series": "events.csv --context 11 --max-target-offset 5 --id user --order time --calendar",
}
SMALL = {"layers": 2, "width": 24, "heads": 2, "ffn_width": 32}
LONGROPE = {"kind": "longrope", "original_context": 4, "short_factor": [1, 2, 3], "long_factor": [2, 5, 9]}
YARN = {"kind": "yarn", "factor": 2, "original_context": 4}
# The dataset, and the settings of the model and of the objective.
CASES = {
    "causal": ("plain", {}, {"kind": "causal"}),
    "point estimates": ("plain", {"family": "gpt2"}, {"kind": "causal", "real_loss": "squared"}),
    "final_value": (
        "plain",
        {"heads": 4, "kv_heads": 2, "window": 3, "layer_types": ["sliding", "full"], "window_rope_theta": 50}
        | {"norm_placement": "sandwich", "activation": "geglu", "attention_cap": 0.5, "attention_scale": 0.7},
        {"kind": "final_value", "inputs": ["action", "reading"], "joint": False},
    ),
    "next_occurrence": (
        "plain",
        {"rope_dim": 6, "rope_scaling": LONGROPE, "parallel_residual": True, "activation": "gelu_erf"}
        | {"norm": "layer", "bias": True, "embedding_scale": 2, "residual_scale": 0.5},
        {"kind": "next_occurrence", "column": "action", "values": ["buy"], "targets": ["item", "amount"]},
    ),
    "masked": (
        "plain",
        {"position": "learned", "window": 3, "norm_placement": "post", "activation": "tanh"},
        {"kind": "masked", "rate": 0.3},
    ),
    "ranking": (
        "plain",
        {"qk_norm_over": "projection", "norm_placement": "branch", "activation": "reglu", "kv_heads": 1}
        | {"rope_layers": [False, True], "rope_scaling": YARN},
        {
            "kind": "ranking",
            "inputs": ["item"],
            "max_dense_labels": 4,
            "negatives": 8,
            "exclude_seen": ["item"],
        },
    ),
    "derived columns": ("derived", {"activation": "relu"}, {"kind": "causal", "tied": ["item"]}),
    "documented": (
        "plain",
        {"position": "none", "activation": "sigmoid", "context": 5},
        {"kind": "causal", "inputs": ["action", "amount"], "targets": ["action", "amount"]},
    ),
    "forecast": ("series", {}, {"kind": "forecast", "patch": 3, "targets": ["amount", "reading"]}),
    "forecast of one": (
        "series",
        {"family": "gpt2", "activation": "silu"},
        {
            "kind": "forecast",
            "patch": 11,
            "horizon": 8,
            "targets": ["reading"],
            "inputs": ["amount", "reading"],
        },
    ),
}


def dew(folder, tool, *words):
    command = [Path(sys.argv[1]).resolve() / f"dew-{tool}", *map(str, words), "--threads", "1"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout


def write_events(path, seed, lengths, items):
    """`reading` is far from zero for its spread, and `lengths` takes the name of an input of the file."""
    rng = random.Random(seed)
    with path.open("w", newline="", encoding="utf-8") as stream:
        table = csv.writer(stream)
        table.writerow(["user", "time", "action", "item", "lengths", "amount", "reading"])
        for user, length in enumerate(lengths):
            time = datetime.datetime(2024, 1, 1) + datetime.timedelta(hours=rng.randrange(9000))
            item = rng.randrange(items)
            for _ in range(length):
                time += datetime.timedelta(seconds=int(rng.lognormvariate(6, 3)))
                item = (item + rng.choice([1, 1, 7])) % items
                action = rng.choice(["view", "buy", "retour é"])
                amount = round(rng.lognormvariate(4 if action == "buy" else 0, 1), 1)
                flag = "true" if action == "buy" else "false"
                cells = [action, item, flag, amount, rng.gauss(1e9 + item, 5)]
                table.writerow([user, time.isoformat(), *("" if rng.random() < 0.08 else x for x in cells)])


def train(folder, name):
    data, model, objective = CASES[name]
    config = {"model": SMALL | model, "objective": objective, "train": {"steps": 40, "batch": 8}}
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
    dew(folder, "train", "config.json", "--data", data, "-o", name)
    return name


def with_noise(folder, run):
    """A short run leaves many weights too near their start to show a fault, such as biases of 0."""
    path = folder / f"{run}.safetensors"
    dew(folder, "ckpt", "copy", run, "-o", path)
    start = 8 + int.from_bytes(path.read_bytes()[:8], "little")
    weights = numpy.memmap(path, numpy.float32, offset=start)
    weights += numpy.random.default_rng(1).normal(0, 0.15, weights.size)
    weights.flush()
    return path


def moment(text):
    return datetime.datetime.fromisoformat(text).replace(tzinfo=datetime.UTC)


class Exported:
    def __init__(self, folder, run, *options):
        dew(folder, "ckpt", "export", run, "--format", "onnx", "-o", "model.onnx", *options)
        onnx.checker.check_model(folder / "model.onnx", full_check=True)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession(folder / "model.onnx", settings)
        self.about = json.loads(self.session.get_modelmeta().custom_metadata_map["dew"])
        self.columns = {column["name"]: column for column in self.about["columns"]}
        self.order = self.about["order"]["name"]

    def sequences(self, path):
        found = defaultdict(list)
        with path.open(newline="", encoding="utf-8") as stream:
            for row in csv.DictReader(stream):
                found[row[self.about["id"]["name"]]].append(row)
        return {name: sorted(rows, key=lambda row: moment(row[self.order])) for name, rows in found.items()}

    def encode(self, column, rows):
        times = [moment(row[self.order]) for row in rows]
        if column.get("gap"):
            return numpy.diff([time.timestamp() for time in times], prepend=math.nan)
        if part := column.get("calendar"):
            cells = [str(time.isoweekday() if part == "weekday" else getattr(time, part)) for time in times]
        else:
            cells = [row[column["name"]] for row in rows]
        if column["type"] == "real":
            return [float(cell or "nan") for cell in cells]
        if column.get("hash") == "crc32":
            return [3 + zlib.crc32(cell.encode()) % column["buckets"] if cell else 2 for cell in cells]
        ids = {"": 2} | {label: 3 + index for index, label in enumerate(column["labels"])}
        return [ids.get(cell, 1) for cell in cells]

    def feed(self, batch, spare=0):
        """What follows a sequence is junk, which must not matter."""
        lengths = numpy.array([len(rows) for rows in batch])
        inputs = {self.about["lengths"]: lengths}
        for name, port in self.about["inputs"].items():
            junk = math.inf if self.columns[name]["type"] == "real" else 10**12
            inputs[port] = numpy.full((len(batch), lengths.max() + spare), junk)
            for cells, rows in zip(inputs[port], batch, strict=True):
                cells[: len(rows)] = self.encode(self.columns[name], rows)
        return inputs

    def run(self, inputs):
        """Returns the outputs by column and role."""
        names = [output.name for output in self.session.get_outputs()]
        results = dict(zip(names, self.session.run(None, inputs), strict=True))
        return {
            name: {role: results[port] for role, port in ports.items()}
            for name, ports in self.about["outputs"].items()
        }

    def label(self, name, label_id):
        """As dew writes it in JSON."""
        column = self.columns[name]
        label = column["labels"][label_id - 3] if label_id >= 3 else None
        return label if label is None or column["type"] == "text" else json.loads(label)

    def distance(self, name, values, written):
        """In deviations, or on a log scale as a share of the value. A gap may be rounded either way."""
        column, written = self.columns[name], numpy.array(written, float)
        assert (numpy.isnan(values) == numpy.isnan(written)).all(), (name, values, written)
        log = self.about["objective"]["log_scales"].get(name)
        size = numpy.abs(written) + log["knee"] if log else column["std"]
        slack = self.about["order"].get("resolution", 1) if log and column.get("gap") else 0
        return numpy.nan_to_num((numpy.abs(values - written) - slack) / size).max(initial=0)

    def quantile(self, name, mixture, share):
        """By bisection, from the formula in the docs."""
        low, high = -1e12, 1e12
        for _ in range(90):
            middle = (low + high) / 2
            masses = (1 + numpy.tanh((middle - mixture["locations"]) / mixture["scales"] / 2)) / 2
            is_below = (mixture["weights"] * masses).sum(-1, keepdims=True) < share
            low, high = numpy.where(is_below, middle, low), numpy.where(is_below, high, middle)
        objective, values = self.about["objective"], low[..., 0]
        if log := objective["log_scales"].get(name):
            values = numpy.minimum(log["knee"] * numpy.sinh(values), log["highest"])
        return numpy.maximum(values, objective["lowest"].get(name, -math.inf))


def predict(folder, model, run, table, *options):
    """dew's rows for each sequence: one, or one for each step or path."""
    rows = defaultdict(list)
    for row in map(json.loads, dew(folder, "sample", "predict", run, table, "--json", *options).splitlines()):
        rows[str(row[model.about["id"]["name"]])].append(row)
    return rows


def cells_of(written, key):
    return numpy.array([[row[key] for row in rows] for rows in written], float)


def differences(model, outputs, written):
    for name, roles in outputs.items():
        column = model.columns[name]
        if column["type"] != "real":
            expected = numpy.hstack([cells_of(written, f"{name}={label}") for label in column["labels"]])
            yield numpy.abs(roles["probabilities"] - expected).max()
            assert [model.label(name, id) for id in roles["prediction"]] == [
                rows[0][name] for rows in written
            ]
            continue
        yield model.distance(name, roles["prediction"].reshape(len(written), -1), cells_of(written, name))
        for share in QUANTILES if "weights" in roles else []:
            values = model.quantile(name, roles, share).reshape(len(written), -1)
            yield model.distance(name, values, cells_of(written, f"{name}_q{share}"))


def spread(model, outputs):
    """How much the outputs differ between sequences."""
    return max(
        roles["probabilities"].std(0).max()
        if "probabilities" in roles
        else numpy.nanstd(roles["prediction"], 0).max() / model.columns[name]["std"]
        for name, roles in outputs.items()
    )


def describing_options(model):
    roles = set(itertools.chain(*model.about["outputs"].values()))
    quantiles = ["--quantiles", ",".join(map(str, QUANTILES))]
    return ["--probabilities"] * ("probabilities" in roles) + quantiles * ("weights" in roles)


def compare(folder, run, table, *options):
    """Returns the largest difference, over batches of several sizes and lengths."""
    model = Exported(folder, run, *options)
    written = predict(folder, model, run, table, *describing_options(model), *options)
    sequences = model.sequences(table)
    assert written.keys() == sequences.keys()
    names, found = list(sequences), []
    for size, spare in [(1, 0), (4, 2), (len(names), 0)]:
        for batch in itertools.batched(names, size):
            outputs = model.run(model.feed([sequences[name] for name in batch], spare))
            found += differences(model, outputs, [written[name] for name in batch])
    assert numpy.max(found) < TOLERANCE, f"{run}: ONNX Runtime differs from dew by {numpy.max(found)}"
    assert spread(model, outputs) > 100 * TOLERANCE, f"{run}: ignores its inputs, so it shows nothing"
    return max(found)


def check_draws(folder, table):
    """Events that are drawn whole have dew's joint distribution, and NaN draws nothing."""
    count, run = 4000, "causal"
    greedy, model = Exported(folder, run), Exported(folder, run, "--draws")
    name, rows = next(iter(model.sequences(table).items()))
    inputs = {port: numpy.repeat(cells, count, 0) for port, cells in model.feed([rows]).items()}
    uniform = numpy.random.default_rng(1).random((count, len(model.about["outputs"])))
    uniform[0] = math.nan
    drawn = {
        column: roles["prediction"] for column, roles in model.run(inputs | {"uniform": uniform}).items()
    }
    for column, roles in greedy.run(greedy.feed([rows])).items():
        numpy.testing.assert_allclose(drawn[column][0], roles["prediction"][0], rtol=1e-5)

    with (folder / "one.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([rows[0].keys(), *(row.values() for row in rows)])
    paths = predict(folder, model, run, "one.csv", "--count", count, "--temperature", 1)[name]
    theirs = Counter((row["action"], row["lengths"], row["amount"] > 10) for row in paths)
    ours = Counter(
        (model.label("action", action), model.label("lengths", flag), amount > 10)
        for action, flag, amount in zip(drawn["action"], drawn["lengths"], drawn["amount"], strict=True)
    )
    assert (ours - theirs).total() < 0.05 * count, (ours, theirs)
    assert sum(times for (action, flag, _), times in ours.items() if flag == (action == "buy")) > 0.8 * count
    assert drawn["gap"].min() >= 0
    assert (drawn["gap"] % model.about["order"]["resolution"] == 0).all()


def check_end_event(folder, table):
    model = Exported(folder, "derived columns", "--draws")
    rows = next(iter(model.sequences(table).values()))
    uniform = numpy.zeros((2, len(model.about["outputs"])))
    uniform[1] = 1
    outputs = model.run(model.feed([rows, rows]) | {"uniform": uniform})
    assert [model.label("end", id) for id in outputs["end"]["prediction"]] == [False, True]
    assert outputs["item"]["prediction"].tolist() == [3, 2]
    assert numpy.isnan(outputs["amount"]["prediction"]).tolist() == [False, True]


def check_forecast_quantiles(folder, table):
    model = Exported(folder, "forecast", "--draws")
    written = predict(folder, model, "forecast", table, "--quantiles", "0.1,0.9")
    sequences = model.sequences(table)
    outputs = model.run(model.feed(sequences.values()) | {"uniform": [[0.1, 0.9]] * len(sequences)})
    for name, share in [("amount", 0.1), ("reading", 0.9)]:
        expected = cells_of([written[one] for one in sequences], f"{name}_q{share}")
        assert model.distance(name, outputs[name]["prediction"], expected) < TOLERANCE


def check_documented(folder):
    """The page's example, and what it says is an error."""
    model = Exported(folder, "documented")
    page = (ROOT / "docs/onnx.md").read_text(encoding="utf-8")
    example = re.search(r"## Tables\n.*?```python\n(.*?)```", page, re.DOTALL)
    said = subprocess.run(
        [sys.executable, "-c", example[1]], cwd=folder, capture_output=True, text=True, check=True
    )
    assert not said.stderr, said.stderr
    assert re.fullmatch(r"((view|buy|retour é) 0\.\d+ \d+\.\d+\n){2}", said.stdout), said.stdout

    for label_id, length in [(-1, 1), (6, 1), (3, 2)]:
        try:
            model.run({"action": [[label_id]], "amount": [[1.0]], "lengths": [length]})
        except Exception as error:  # the runtime's errors have no common base
            assert re.search("out of (data bounds|range)", str(error), re.IGNORECASE), error
        else:
            raise AssertionError(f"the id {label_id} with a length of {length} is no error")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_events(folder / "events.csv", seed=1, lengths=[2, 2, 3, 9, 20, 30] * 10, items=20)
        table = folder / "new.csv"
        write_events(table, seed=2, lengths=[*range(1, 14), 30, 200, 2], items=23)
        for data, options in DATASETS.items():
            dew(folder, "window", "table", *options.split(), "-o", data)
        found = {case: compare(folder, with_noise(folder, train(folder, case)), table) for case in CASES}
        found["ranking with seen items"] = compare(folder, "ranking.safetensors", table, "--include-seen")
        release = ROOT / "tests/data/releases/0.1"
        found["release 0.1"] = compare(folder, release / "runs/table", release / "events.csv")
        check_draws(folder, table)
        check_end_event(folder, table)
        check_forecast_quantiles(folder, table)
        check_documented(folder)
    for case, difference in found.items():
        print(f"ONNX Runtime, {case}: within {difference:.1e} of dew")


if __name__ == "__main__":
    main()
