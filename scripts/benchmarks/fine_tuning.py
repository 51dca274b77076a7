"""The LoRA workloads: SmolLM2-135M-Instruct, adapted with configs/lora.json on generated conversations."""

import json
from pathlib import Path

import conversations
from agreement import BF16_ADAPTER
from decoding import download_model
from harness import ROOT, Bench, BenchError, Comparison, Sample, note
from llama_peer import llama_program
from step_race import Race
from training import Section, run_dew

CONFIG = ROOT / "configs/lora.json"
CONTEXT = 512
MOST_REPLY_TOKENS = 40
LEAST_LEARNT = 90  # percent of the held-out replies
MOST_BEFORE = 10


def make_data(bench: Bench, base: str, pairs: list[tuple[str, str]], *options: object) -> Path:
    talks, data = conversations.write(pairs, bench.folder / "talks.jsonl"), bench.folder / "data"
    bench.dew("window", "chat", talks, "-t", base, "-o", data, "--context", CONTEXT, *options)
    return data


def make_one_window(bench: Bench, base: str) -> Section:
    """Writes a dataset of as many conversations as one window takes, and returns it with their positions."""
    pairs, _ = conversations.generate()
    for count in range(10, 0, -1):
        data = make_data(bench, base, pairs[:count], "--ratios", 1)
        shown = bench.dew("window", "show", data, "--json", "--count", 2).output.splitlines()
        if len(shown) == 1:
            break
    window = json.loads(shown[0])
    positions = [0]
    for before, weight in zip(window["weights"][:-1], window["weights"][1:], strict=True):
        positions.append(0 if before > weight else positions[-1] + 1)  # each ends with its one reply
    return window | {"positions": positions}


def speed_config(base: str, steps: int, lr: float) -> Section:
    return {
        "extends": str(CONFIG),
        "optimizer": {"lr": lr, "betas": [0.9, 0.99], "clip": 1},
        "schedule": {"kind": "constant", "warmup": 0},
        "train": {"init_from": base, "steps": steps, "batch": 1, "log_every": 1},
        "checkpoint": {"keep_best": 0},
    }


def speed(workload: str, bench: Bench) -> list[Comparison]:
    """Tokens a second, from the same adapter on the same window of packed conversations."""
    warmup, steps = bench.warmup or 1, bench.steps or 4
    base, adapter = download_model(), bench.folder / "adapter"
    window = make_one_window(bench, base)
    run_dew(bench, speed_config(base, steps=1, lr=0))
    bench.dew("ckpt", "export", bench.folder / "run", "--format", "peft", "-o", adapter)
    parameters = bench.dew("ckpt", "info", f"{bench.folder}/run:latest", "--json").report()["parameters"]
    config = speed_config(base, warmup + steps, lr=1e-4)
    job = window | {"config": config, "base": base, "adapter": str(adapter)}
    race = Race(
        "peft_peer.py", job, parameters, tokens=len(window["ids"]) - 1, warmup=warmup, in_bf16=BF16_ADAPTER
    )
    return [race.run(workload, bench)]


def percent_in_format(replies: list[str]) -> float:
    return 100 * sum(bool(conversations.FORMAT.fullmatch(reply.strip())) for reply in replies) / len(replies)


def ask_dew(bench: Bench, model: str | Path, questions: list[str]) -> tuple[list[str], int]:
    """The replies, and the peak memory."""
    file = conversations.write([(question,) for question in questions], bench.folder / "questions.jsonl")
    options = ["--messages", file, "--greedy", "--max-new-tokens", MOST_REPLY_TOKENS, "--device", "cpu"]
    finished = bench.dew("sample", "chat", model, *options)
    return [json.loads(line)["text"] for line in finished.output.splitlines()], finished.peak_bytes


def ask_llama(bench: Bench, gguf: Path, questions: list[str]) -> tuple[list[str], int]:
    """The template and the end of a turn come from the file alone."""
    command: list[object] = [llama_program("llama-completion"), "-m", gguf, "-t", bench.threads, "-c", 256]
    command += ["--jinja", "--single-turn", "--temp", 0, "-n", MOST_REPLY_TOKENS]
    runs = [bench.run([*command, "--no-display-prompt", "--no-warmup", "-p", one]) for one in questions]
    replies = [run.output.strip().removesuffix("[end of text]") for run in runs]
    return replies, max(run.peak_bytes for run in runs)


def reply_format(workload: str, bench: Bench) -> list[Comparison]:
    """How many held-out questions get a reply in the taught format. One round, since nothing varies."""
    base, run, gguf = download_model(), bench.folder / "run", bench.folder / "assistant.gguf"
    pairs, questions = conversations.generate()
    data = make_data(bench, base, pairs)
    trained = bench.train(CONFIG, "--data", data, "--set", f"train.init_from={base}", "-o", run)
    bench.dew("ckpt", "export", run, "--format", "gguf", "-o", gguf)

    before = percent_in_format(ask_dew(bench, base, questions)[0])
    ours, our_peak = ask_dew(bench, run, questions)
    theirs, their_peak = ask_llama(bench, gguf, questions)
    for question, reply in zip(questions, ours, strict=True):
        note(f"  {question} {reply!r}")
    same = sum(one.strip() == other.strip() for one, other in zip(ours, theirs, strict=True))
    facts: dict[str, float | str] = {"questions": len(questions), "percent_before": before}
    dew = Sample(percent_in_format(ours), our_peak, facts | {"training_seconds": round(trained.seconds)})
    llama = Sample(percent_in_format(theirs), their_peak, {"same_replies": same})
    if before > MOST_BEFORE or min(dew.value, llama.value) < LEAST_LEARNT:
        raise BenchError(
            f"{before:.0f}% of the replies had the format before, and after training {dew.value:.0f}% "
            f"in dew and {llama.value:.0f}% in llama.cpp"
        )
    return [Comparison(workload, "percent in format", "llama.cpp", [dew], [llama])]
