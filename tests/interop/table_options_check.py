"""Compares the cuts, calendar columns, end events, caps and hashes of table datasets with plain Python's."""

import csv
import json
import random
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import numpy

SPLITS = ["train", "val", "test"]
START = datetime(1968, 5, 1, tzinfo=UTC)
CUTS = [START + timedelta(days=days) for days in (900, 1000, 1100)]
MAX_LABELS, MIN_COUNT, BUCKETS = 40, 4, 1000
OTHER, MISSING, FIRST = 1, 2, 3


def make_sequences(rng):
    """Each is a list of (time, item, code, tag, number)."""
    sequences = {}
    for user in range(80):
        first = rng.randrange(1150 * 1440)
        minutes = sorted(rng.sample(range(first, first + 200 * 1440), rng.choice([1, 2, 3, 4, 30, 90])))
        sequences[user] = [
            (
                START + timedelta(minutes=minute),
                f"i{rng.randrange(rng.randrange(1, 300))}",
                rng.randrange(400),
                "".join(rng.choices("aé語", k=5)),
                rng.randrange(-(10**12), 10**12),
            )
            for minute in minutes
        ]
    return sequences


def write_table(path, sequences, rng):
    def local(time):
        return time.astimezone(timezone(timedelta(minutes=rng.choice([-480, 0, 330])))).isoformat()

    rows = [(user, local(time), *rest) for user, events in sequences.items() for time, *rest in events]
    rng.shuffle(rows)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("user", "time", "item", "code", "tag", "number"), *rows])


def hold_out_last(events):
    return [events[:-3], events[-3:-1], events[-1:]] if len(events) > 3 else [events, [], []]


def split_at(events):
    return [
        [event for event in events if sum(event[0] >= cut for cut in CUTS) == split] for split in range(3)
    ]


def check(folder, sequences, cut, flags):
    command = [Path(sys.argv[1]).resolve() / "dew-window", "table", "events.csv", "-o", "data"]
    common = f"--context 5 --id user --order time --calendar --max-labels item={MAX_LABELS}"
    labels = f"--min-count code={MIN_COUNT} --hash tag={BUCKETS} --hash number={BUCKETS}"
    words = f"{common} {labels} {flags}".split()
    done = subprocess.run([*command, *words], cwd=folder, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    manifest = json.loads((folder / "data/manifest.json").read_text(encoding="utf-8"))

    train = [event for events in sequences.values() for event in cut(events)[0]]
    items = dict(sorted(Counter(event[1] for event in train).most_common(MAX_LABELS)))
    codes = {code: n for code, n in sorted(Counter(event[2] for event in train).items()) if n >= MIN_COUNT}
    for column, kept in zip(manifest["columns"], (items, codes), strict=False):
        assert (column["labels"], column["counts"]) == (list(map(str, kept)), list(kept.values()))

    def encode(time, item, code, *hashed):
        ids = [
            FIRST + list(kept).index(label) if label in kept else OTHER
            for label, kept in ((item, items), (code, codes))
        ]
        ids += [FIRST + zlib.crc32(str(label).encode()) % BUCKETS for label in hashed]
        parts = (time.minute, time.hour, time.weekday(), time.day - 1, time.month - 1)
        return ids + [FIRST + part for part in parts] + [FIRST] * has_ends

    has_ends = "--end-event" in flags
    checked = 0
    for index, split in enumerate(SPLITS):
        expected, ends = [], []
        for events in sequences.values():
            if piece := cut(events)[index]:
                expected += [encode(*event) for event in piece]
                if has_ends and piece[-1] is events[-1]:
                    expected.append([MISSING] * 9 + [FIRST + 1])
                ends.append(len(expected))
        assert numpy.load(folder / f"data/{split}.ids.00000.npy").tolist() == expected
        assert numpy.load(folder / f"data/{split}.pieces.00000.npy")[:, 0].tolist() == ends
        assert not any(manifest["splits"][split]["missing"])
        checked += len(expected)
    return checked


def main():
    events = 0
    times = ",".join(cut.isoformat() for cut in CUTS)
    with tempfile.TemporaryDirectory() as name:
        for seed in range(3):
            rng = random.Random(seed)
            sequences = make_sequences(rng)
            write_table(Path(name) / "events.csv", sequences, rng)
            events += check(Path(name), sequences, hold_out_last, "--hold-out-last 2,1")
            events += check(Path(name), sequences, split_at, f"--split-at {times} --end-event")
    print(f"table options: {events} events match")


if __name__ == "__main__":
    main()
