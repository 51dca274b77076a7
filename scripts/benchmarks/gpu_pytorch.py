"""gpu-check's stages that compare GPT-2 with PyTorch's, from the same weights on the same batch."""

import ctypes
import json
import subprocess
import sys
import time

from gpu_data import GPT2, large_shape
from gpu_session import Session, StageError, abridged, cause_in, gap, kill, require_within
from gpu_speed import LEARNING_RATE, tokens_per_second
from harness import HERE
from training import Section, gpt2_config, write_json

# Rounding differences grow from step to step, so only the first steps are compared.
COMPARED_STEPS = 6
TOLERANCES = {"cuda": {"loss": 2e-3, "grad_norm": 5e-2}, "cpu": {"loss": 1e-5, "grad_norm": 1e-3}}


def export_first_weights(session: Session) -> int:
    """dew's initial weights, through a step at a rate of zero. Returns their count."""
    config = gpt2_config(large_shape(session, GPT2), steps=1, lr=0)
    config["train"]["batch"] = 1  # PyTorch is compiling, and needs the memory
    file = write_json(config, session.work / "first.json")
    session.dew("train", file, "--data", "gpt2-data", "-o", "first", "--device", session.device)
    parameters = session.experiment("first")["parameters"]

    packed = session.build / "lib/libzstd.so.1"  # the machine may have no zstd of its own
    decompress = ctypes.CDLL(str(packed) if packed.exists() else packed.name).ZSTD_decompress
    decompress.argtypes = [ctypes.c_char_p, ctypes.c_size_t] * 2
    decompress.restype = ctypes.c_size_t
    stored = (session.work / "first/model.safetensors.zst").read_bytes()
    plain = ctypes.create_string_buffer(4 * parameters + 100_000_000)  # with the longest header
    size = decompress(plain, len(plain), stored, len(stored))
    if size > len(plain):
        raise StageError("libzstd cannot decompress dew's first weights")
    (session.work / "weights.safetensors").write_bytes(memoryview(plain)[:size])
    return parameters


class Peer:
    """One process of gpu_peer.py, which lives through three stages so that it compiles beside the others."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[str] | None = None

    def choose_attention(self, session: Session) -> str:
        shape = large_shape(session, GPT2)
        job = {
            "config": gpt2_config(shape, shape.warmup + shape.steps, LEARNING_RATE),
            "vocab_size": shape.vocab_size,
            "warmup": shape.warmup,
            "steps": shape.steps,
            "device": session.device,
        }
        with (session.work / "peer.txt").open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-B", HERE / "gpu_peer.py", write_json(job, session.work / "job.json")],
                cwd=session.work,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                text=True,
                start_new_session=True,
            )
        report = self.wait_for(session, "attention.json")
        times = ", ".join(f"{name} {value:.2f} ms" for name, value in report["milliseconds"].items())
        return f"PyTorch {report['version']} takes {report['chosen']} attention; a layer's passes: {times}"

    def compile(self, session: Session) -> str:
        try:
            ours = export_first_weights(session)
            theirs = self.wait_for(session, "compiled.json")["parameters"]
        except Exception:
            self.close()  # or it would use the GPU while dew is timed
            raise
        if ours != theirs:
            raise StageError(f"dew has {ours:,} parameters, and PyTorch {theirs:,}")
        return f"{ours:,} parameters on each side"

    def compare(self, session: Session) -> str:
        assert self.process and self.process.stdin
        print(file=self.process.stdin, flush=True)
        report = self.wait_for(session, "trained.json")
        self.close()

        shape, steps = large_shape(session, GPT2), session.steps("gpt2-large")
        ours = tokens_per_second(steps, shape)
        theirs = shape.steps * shape.batch * shape.context / report["seconds"]
        speeds = f"dew {ours:,.0f} tokens/s, torch.compile {theirs:,.0f}: {ours / theirs:.2f} times"
        rows = ["step  loss: dew    PyTorch  norm: dew    PyTorch"]
        for step, loss, norm in zip(steps, report["loss"], report["grad_norm"], strict=False):
            values = (step["loss"], loss, step["grad_norm"], norm)
            rows.append(f"{step['step']:4}" + "".join(f"{value:11.5f}" for value in values))
        (session.results / "pytorch.txt").write_text("\n".join(rows) + "\n")

        gaps = []
        for key, tolerance in TOLERANCES[session.device].items():
            worst = gap((step[key] for step in steps[:COMPARED_STEPS]), report[key][:COMPARED_STEPS])
            gaps.append(f"{key} within {require_within(tolerance, worst, f'{speeds}; but {key}'):.1e}")
        return f"{speeds}; over {COMPARED_STEPS} steps, {', '.join(gaps)}"

    def wait_for(self, session: Session, name: str) -> Section:
        assert self.process
        file = session.work / name
        while not file.exists() and self.process.poll() is None and not session.is_over():
            time.sleep(0.1)
        output = (session.work / "peer.txt").read_text(errors="replace")
        session.log(f"gpu_peer.py, until {name}:\n{abridged(output)}")
        if file.exists():
            return json.loads(file.read_text())
        ending = "ran out of time" if self.process.poll() is None else f"exited with {self.process.poll()}"
        self.close()
        raise StageError(f"PyTorch {ending}: {cause_in(output)}")

    def close(self) -> None:
        if self.process:
            kill(self.process)
            self.process = None
