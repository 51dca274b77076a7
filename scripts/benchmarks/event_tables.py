"""The shipped configs for tables on public data. Each figure is computed here from the rows of `predict`, and
checked against dew's own score where it has one."""

import csv
import gzip
import json
import math
import random
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean, median, pstdev, stdev

from harness import ROOT, Bench, BenchError, Comparison, Finished, Sample
from training import read_metrics, step_rates

HORIZON = 96
ETT_ROWS = (8640, 11520, 14400)  # where the three splits end


def data_file(bench: Bench, name: str) -> Path:
    assert bench.tables
    return bench.tables / name


def train(bench: Bench, config: str, *settings: object) -> Finished:
    data, run = bench.folder / "data", bench.folder / "run"
    return bench.train(ROOT / f"configs/{config}.json", "--data", data, "-o", run, *settings)


def test_scores(bench: Bench) -> dict[str, float]:
    arguments = [bench.folder / "run", "--data", bench.folder / "data", "--split", "test", "--json"]
    scores: dict[str, float] = json.loads(bench.dew("sample", "score", *arguments).output)
    return scores


def predict(bench: Bench, table: Path, *options: object) -> Path:
    rows = bench.folder / "predicted.csv"
    bench.dew("sample", "predict", bench.folder / "run", table, *options, output=rows)
    return rows


def require_same(name: str, ours: float, dews: float) -> None:
    if abs(ours - dews) > 1e-4:
        raise BenchError(f"{name} is {ours:.5f} from predict, and {dews:.5f} from score")


def write_items(users: dict[str, list[str]], path: Path) -> Path:
    rows = (f"{user},{at},{item}\n" for user, items in users.items() for at, item in enumerate(items))
    path.write_text("user,position,item\n" + "".join(rows))
    return path


def recommend(workload: str, bench: Bench) -> list[Comparison]:
    """Amazon Beauty: each user's last item, ranked among all that the user has not had."""
    lines = (line.split() for line in data_file(bench, "beauty.txt").read_text().splitlines())
    users = {words[0]: words[1:] for words in lines}
    layout = ["--context", 50, "--id", "user", "--order", "position", "--hold-out-last", "1,1"]
    bench.dew(
        "window", "table", write_items(users, bench.folder / "all.csv"), "-o", bench.folder / "data", *layout
    )
    trained = train(bench, "recommend")

    known = write_items({user: items[:-1] for user, items in users.items()}, bench.folder / "known.csv")
    with predict(bench, known, "--top", 10, "--exclude-seen").open() as file:
        ranks = [
            rank
            for row in csv.DictReader(file)
            for rank in range(1, 11)
            if row[f"item_top{rank}"] == users[row["user"]][-1]
        ]
    found = {"hit_rate_10": len(ranks), "ndcg_10": sum(1 / math.log2(rank + 1) for rank in ranks)}
    scores = test_scores(bench)
    comparisons = []
    for name, total in found.items():
        require_same(name, total / len(users), scores[f"{name}/item"])
        dew = Sample(
            1000 * total / len(users), trained.peak_bytes, {"training_seconds": round(trained.seconds)}
        )
        baseline = Sample(1000 * scores[f"baseline_{name}/item"], 0)
        comparisons.append(Comparison(workload, f"thousandths of {name}", "popularity", [dew], [baseline]))
    return comparisons


def many_labels(workload: str, bench: Bench) -> list[Comparison]:
    """Steps of `recommend` on a million labels, beside the same on 10,000."""
    steps, events, length = bench.steps or 200, 2_000_000, 20
    sides: dict[int, list[Sample]] = {1_000_000: [], 10_000: []}
    for labels in sides:
        items = [str(event % labels) for event in range(events)]
        random.Random(0).shuffle(items)
        table = write_items(
            {str(at): items[at : at + length] for at in range(0, events, length)}, bench.folder / "all.csv"
        )
        layout = ["--context", 50, "--id", "user", "--order", "position", "--ratios", "0.999,0.001"]
        bench.dew("window", "table", table, "-o", bench.folder / str(labels), *layout)
    for turn in range(bench.rounds):
        for labels, samples in sides.items():
            run = bench.folder / f"run-{labels}-{turn}"
            settings = ["--set", f"train.steps={steps}", "--set", f"eval.every={steps // 2}"]
            trained = bench.train(
                ROOT / "configs/recommend.json", "--data", bench.folder / str(labels), "-o", run, *settings
            )
            samples.append(Sample(median(step_rates(read_metrics(run))), trained.peak_bytes))
    return [Comparison(workload, "events/s", "10,000 labels", sides[1_000_000], sides[10_000])]


def window_etth1(bench: Bench) -> tuple[Path, list[dict[str, str]]]:
    """Returns the table that was windowed, and its rows."""
    lines = (
        gzip.decompress(data_file(bench, "etth1.csv.gz").read_bytes())
        .decode()
        .splitlines()[: ETT_ROWS[2] + 1]
    )
    table = bench.folder / "ett.csv"
    table.write_text("\n".join(lines))
    rows = list(csv.DictReader(lines))
    cuts = ",".join(rows[end]["date"] for end in ETT_ROWS[:2])
    layout = ["--context", 336, "--order", "date", "--calendar", "--split-at", cuts]
    bench.dew("window", "table", table, "-o", bench.folder / "data", *layout)
    return table, rows


def forecast(workload: str, bench: Bench) -> list[Comparison]:
    """ETTh1: every test origin with 96 steps after it, on columns scaled as in training."""
    table, rows = window_etth1(bench)
    trained = train(bench, "forecast")

    series = {name: [float(row[name]) for row in rows] for name in rows[0] if name != "date"}
    units = {name: stdev(values[: ETT_ROWS[0]]) for name, values in series.items()}
    errors, covered = [], []
    with predict(bench, table, "--all", "--steps", HORIZON, "--quantiles", "0.1,0.9").open() as file:
        for index, row in enumerate(csv.DictReader(file)):
            origin, step = index // HORIZON + 1, index % HORIZON
            if not ETT_ROWS[1] <= origin <= ETT_ROWS[2] - HORIZON:
                continue
            for name, values in series.items():
                errors.append(((float(row[name]) - values[origin + step]) / units[name]) ** 2)
                covered.append(
                    float(row[f"{name}_q0.1"]) <= values[origin + step] <= float(row[f"{name}_q0.9"])
                )
    scores = test_scores(bench)
    error, coverage = sum(errors) / len(errors), sum(covered) / len(covered)
    require_same("mse", error, scores["mse"])
    require_same("coverage_80", coverage, scores["coverage_80"])
    dew = Sample(
        1000 * error,
        trained.peak_bytes,
        {"coverage_80": coverage, "training_seconds": round(trained.seconds)},
    )
    return [
        Comparison(
            workload,
            "thousandths of mse",
            f"repeat {kind}",
            [dew],
            [Sample(1000 * scores[f"baseline_{kind}_mse"], 0)],
        )
        for kind in ("last", "seasonal")
    ]


def window_helpdesk(bench: Bench) -> Path:
    """Returns the log's file."""
    log = data_file(bench, "helpdesk.csv.gz")
    columns = ["--id", "case:concept:name", "--order", "time:timestamp", "--gap", "gap"]
    bench.dew("window", "table", log, "-o", bench.folder / "data", "--context", 16, *columns, "--end-event")
    return log


def roll_outs(workload: str, bench: Bench) -> list[Comparison]:
    """The Helpdesk log: a path from each case's first event, beside the cases themselves."""
    log = window_helpdesk(bench)
    trained = train(bench, "events")

    header, *lines = gzip.decompress(log.read_bytes()).decode().splitlines()
    cases = defaultdict(list)
    for line in lines:
        cases[line.split(",")[0]].append(line)
    starts = bench.folder / "starts.csv"
    starts.write_text("\n".join([header, *(events[0] for events in cases.values())]))
    with predict(bench, starts, "--steps", 100, "--count", 1).open() as file:
        drawn = [row for row in csv.DictReader(file) if row["end"] == "false"]
    if any(float(row["gap"]) < 0 for row in drawn):
        raise BenchError("a gap is negative")
    counts = Counter(row["case:concept:name"] for row in drawn)
    sides = ([1 + counts[case] for case in cases], [len(events) for events in cases.values()])
    dew, data = (
        Sample(mean(lengths), peak, {"mean": mean(lengths), "deviation": pstdev(lengths)})
        for lengths, peak in zip(sides, (trained.peak_bytes, 0), strict=True)
    )
    return [Comparison(workload, "events in a case", "the log", [dew], [data])]
