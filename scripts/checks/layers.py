"""Checks libcore's includes against the layer table, and that only task/ tests the kind of data.

Usage: layers.py FILE...
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from includes import ROOT, includes_of

LIBCORE = ROOT / "libcore"

# A layer may include those beside it here, and whatever they may include.
LAYERS: dict[str, list[str]] = {
    "base": [],
    "io": ["base"],
    "http": ["base"],
    "tokenizer": ["io"],
    "chat": ["tokenizer"],
    "constraint": ["tokenizer"],
    "data": ["chat"],
    "backend": ["base"],
    "backend/cpu": ["backend"],
    "backend/cuda": ["backend"],
    "comm": ["backend"],
    "graph": ["backend"],
    "model": ["graph", "io"],
    "objective": ["model", "data"],
    "checkpoint": ["model", "data"],
    "interop": ["checkpoint"],
    "hub": ["interop", "http"],
    "infer": ["objective", "interop", "constraint"],
    "tracking": ["interop"],
    "mlflow": ["tracking", "http"],
    "task": ["infer", "tracking"],
    "train": ["task", "comm"],
}

# Build and lint time depend on these staying out of libcore's headers.
HEAVY_HEADER = re.compile(r"CLI/|nlohmann/json\.hpp|(oneapi/)?tbb[/.]|simdjson")

KIND_TEST = re.compile(r"get_if<(Tokenizer|TableSchema|ItemSchema)>|dynamic_cast<[\w ]*(Dataset|Split)\*>")
MAY_TEST_KIND = (LIBCORE / "task", LIBCORE / "data" / "codec.cpp", ROOT / "tests")

# A source's way to its host twin, which only the tests' build takes.
HOST_SHIM = ROOT / "tests" / "cuda_shim"


def layer_of(file: Path) -> str | None:
    return max((layer for layer in LAYERS if file.is_relative_to(LIBCORE / layer)), key=len, default=None)


def reachable_from(layer: str) -> set[str]:
    return {layer}.union(*(reachable_from(below) for below in LAYERS[layer]))


def faults_in(file: Path) -> Iterator[str]:
    name = file.relative_to(ROOT)
    layer = layer_of(file)
    if layer is None:
        yield f"{name}: its folder is not in the layer table of scripts/checks/layers.py"
        return
    for include in includes_of(file):
        target = include.find([file.parent, LIBCORE, ROOT / "tools", ROOT / "tests"])
        is_twin = target and target.is_relative_to(HOST_SHIM) and file.suffix == ".cuh"
        if target and not is_twin and layer_of(target) not in reachable_from(layer):
            yield f"{name}:{include.line}: the {layer} layer may not include {include.name}"
        if file.suffix in (".h", ".cuh") and HEAVY_HEADER.match(include.name):
            yield f"{name}:{include.line}: {include.name} is too heavy for a libcore header"


def kind_tests_in(file: Path) -> Iterator[str]:
    if any(file.is_relative_to(place) for place in MAY_TEST_KIND):
        return
    for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
        if KIND_TEST.search(line):
            yield f"{file.relative_to(ROOT)}:{number}: this tests the kind of data; ask its Task instead"


def main() -> int:
    files = [Path(word).resolve() for word in sys.argv[1:]]
    faults = [fault for file in files if file.is_relative_to(LIBCORE) for fault in faults_in(file)]
    faults += [fault for file in files for fault in kind_tests_in(file)]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
