#!/usr/bin/env python3
"""Checks GGUF's block formats against llama.cpp, in both directions. Usage: gguf_check.py BIN_FOLDER"""

import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import numpy
from export_check import GPT2, LLAMA, PROMPT, Workshop
from model_peers import LlamaCpp, dew, dew_ids, require

WIDE_LLAMA = LLAMA | {"width": 256, "head_dim": 8, "ffn_width": 256, "tie_embeddings": False}
# Between them they meet each rule of the mixes: by layer, for a tied head, for 80 layers, and each fallback.
EXPORTS = {
    "llama": (WIDE_LLAMA | {"layers": 9}, "q4_0 q4_k_m q6_k"),
    "gpt2": (GPT2 | {"layers": 3, "width": 256, "ffn_width": 96, "tie_embeddings": True}, "q4_0 q4_k_m q6_k"),
    "narrow llama": (
        LLAMA | {"layers": 80, "width": 32, "heads": 2, "kv_heads": 1, "ffn_width": 40},
        "q4_k_m",
    ),
}
READABLE = {"F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"}


def llama(program, *arguments):
    command = [Path(sys.prefix) / f"bin/llama-{program}", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, check=False)
    require(done.returncode == 0, f"llama-{program} failed: {done.stderr[-1000:]}")


def quantized(workshop, file, dtype):
    path = workshop.new_path(".gguf")
    llama("quantize", file, path, dtype, 1)
    return path


class Contents:
    def __init__(self, file):
        reader = gguf.GGUFReader(file)
        self.file_type = reader.fields["general.file_type"].contents()
        self.types = {tensor.name: tensor.tensor_type.name for tensor in reader.tensors}
        self.values = {
            tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in reader.tensors
        }

    def squared_error(self, exact, kind):
        names = [name for name, own in self.types.items() if own == kind]
        return sum(float(numpy.square(self.values[name] - exact.values[name]).sum()) for name in names)


def check_exports(workshop, name, model, dtypes):
    file = workshop.export(model, "gguf")
    exact = Contents(file)
    for dtype in dtypes.split():
        exported = workshop.export(model, "gguf", "--dtype", dtype)
        ours, theirs = Contents(exported), Contents(quantized(workshop, file, dtype))
        require(ours.file_type == theirs.file_type, f"{name} as {dtype}: the file type is {ours.file_type}")
        unlike = sorted(ours.types.items() ^ theirs.types.items())
        require(not unlike, f"{name} as {dtype}: the types differ from llama-quantize's: {unlike[:6]}")
        ratios = {
            kind: round(ours.squared_error(exact, kind) / theirs.squared_error(exact, kind), 3)
            for kind in sorted(set(ours.types.values()) - {"F32"})
        }
        require(max(ratios.values()) <= 1, f"{name} as {dtype}: worse than llama-quantize: {ratios}")
        logits = LlamaCpp(exported).logits(dew_ids(model, PROMPT)[:2])
        require(numpy.isfinite(logits).all(), f"{name} as {dtype}: llama.cpp's logits are not finite")
        print(f"{name} as {dtype}: llama-quantize's types, and these shares of its squared error: {ratios}")


def read_by_dew(workshop, file):
    imported = workshop.new_path(".safetensors")
    dew("ckpt", "import", file, "-o", imported)
    return Contents(workshop.export(imported, "gguf")).values


def check_reading(workshop):
    file = workshop.export(workshop.random(WIDE_LLAMA), "gguf")
    seen = set()
    for dtype in ["f16", "bf16", "q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "q4_k_m", "q5_k_m"]:
        whole, stem = quantized(workshop, file, dtype), workshop.new_path()
        llama("gguf-split", "--split", "--split-max-tensors", 8, whole, stem)
        wanted, ours = Contents(whole), read_by_dew(workshop, f"{stem}-00002-of-00003.gguf")
        for name, values in wanted.values.items():
            require(ours[name].tobytes() == values.tobytes(), f"{dtype}: {name} decodes unlike gguf")
        seen.update(wanted.types.values())
    require(seen == READABLE, f"these types were not met: {READABLE - seen}")
    print(f"{len(seen)} types, split in three, decode to the bits that gguf gives")


def main():
    with tempfile.TemporaryDirectory() as folder:
        workshop = Workshop(Path(folder))
        for name, (settings, dtypes) in EXPORTS.items():
            check_exports(workshop, name, workshop.random(settings), dtypes)
        check_reading(workshop)


if __name__ == "__main__":
    main()
