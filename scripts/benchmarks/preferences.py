"""The DPO workloads: SmolLM2-135M-Instruct learns to prefer the first sentence of its own replies."""

import json
import re
from pathlib import Path

import conversations
from agreement import BF16_ADAPTER
from decoding import download_model
from harness import ROOT, Bench, BenchError, Comparison, Sample, note
from step_race import Race
from training import Section, run_dew

CONFIG = ROOT / "configs/dpo.json"
MOST_REPLY_TOKENS = 64
MOST_BEFORE, LEAST_AFTER = 50, 90  # percent of the held-out replies
PAIRS_IN_A_STEP = 4  # the default for this much data
EPOCHS = 2  # the default
NO_SFT = "without sft_weight"  # shows why the default has it, and need not reach the bar

TOPICS = (
    "volcanoes,photosynthesis,the Roman Empire,black holes,chess,coffee,vaccines,jazz,the Amazon river,"
    "inflation,penguins,electricity,the Moon,bicycles,democracy,bread,earthquakes,the internet,honey bees,"
    "Shakespeare,tides,glaciers,antibiotics,the piano,deserts,football,recycling,dinosaurs,rainbows,sleep,"
    "the Pacific Ocean,wind turbines,libraries,olive oil,bridges,whales,the Olympic Games,magnets,tea,maps"
)
WORDINGS = ["Tell me about {}.", "What should I know about {}?", "Explain {} to me."]
HELD_OUT_TOPICS = (
    "coral reefs,the French Revolution,gravity,opera,chocolate,satellites,wolves,taxes,the Sahara,gardening,"
    "steam engines,the human heart,Mars,basketball,lightning,paper,elephants,photography,rice,submarines"
)
HELD_OUT_WORDINGS = ["Describe {}.", "I am curious about {}. Can you help?", "What is interesting about {}?"]

SENTENCE = re.compile(r"[^\n]*?[a-z)\"]{2}[.!?](?=\s|$)")


def questions(topics: str, wordings: list[str]) -> list[str]:
    return [wording.format(topic) for topic in topics.split(",") for wording in wordings]


def is_one_sentence(text: str) -> bool:
    return SENTENCE.findall(text) == [text] and len(text.split()) >= 5


def ask(bench: Bench, model: str | Path, asked: list[str]) -> list[Section]:
    file = conversations.write([(question,) for question in asked], bench.folder / "questions.jsonl")
    options = ["--messages", file, "--greedy", "--max-new-tokens", MOST_REPLY_TOKENS]
    return [json.loads(line) for line in bench.dew("sample", "chat", model, *options).output.splitlines()]


def make_pairs(bench: Bench, base: str, asked: list[str]) -> list[Section]:
    """The rejected reply is the model's own, up to its last whole sentence."""
    pairs = []
    for question, reply in zip(asked, ask(bench, base, asked), strict=True):
        sentences = list(SENTENCE.finditer(reply["text"]))
        if len(sentences) < 2 or not is_one_sentence(reply["text"][: sentences[0].end()]):
            continue
        sides = {"chosen": sentences[0], "rejected": sentences[-1]}
        pair = {
            key: [{"role": "assistant", "content": reply["text"][: last.end()]}]
            for key, last in sides.items()
        }
        pairs.append({"prompt": [{"role": "user", "content": question}], **pair})
    return pairs


def make_data(bench: Bench, base: str, pairs: list[Section], *options: object) -> Path:
    file, data = bench.folder / "pairs.jsonl", bench.folder / "data"
    file.write_text("".join(json.dumps(pair) + "\n" for pair in pairs), encoding="utf-8")
    bench.dew("window", "preferences", file, "-t", base, "-o", data, *options)
    return data


def percent_preferred(bench: Bench, model: str | Path) -> float:
    """Of the held-out questions: the reply is one whole sentence of five words or more, and then ends."""
    replies = ask(bench, model, questions(HELD_OUT_TOPICS, HELD_OUT_WORDINGS))
    for reply in replies[:6]:
        note(f"  {reply['text']!r}")
    ended = [reply["text"].strip() for reply in replies if reply["finish_reason"] == "stop"]
    return 100 * sum(map(is_one_sentence, ended)) / len(replies)


def behaviour(workload: str, bench: Bench) -> list[Comparison]:
    base = download_model()
    pairs = make_pairs(bench, base, questions(TOPICS, WORDINGS))
    data = make_data(bench, base, pairs)
    before = Sample(percent_preferred(bench, base), 0)
    comparisons = []
    variants = {"lora": [], "full": ["--set", "train.lora=null"], NO_SFT: ["--set", "objective.sft_weight=0"]}
    for name, options in variants.items():
        run = bench.folder / name
        trained = bench.train(CONFIG, "--data", data, "--base", base, "-o", run, *options)
        validation = json.loads((run / "experiment.json").read_text())["final_metrics"]["val"]
        facts = {
            "pairs": len(pairs),
            "percent_before": before.value,
            "val_reward_accuracy": validation["reward_accuracy"],
        }
        after = Sample(percent_preferred(bench, run), trained.peak_bytes, facts)
        if before.value >= MOST_BEFORE or (after.value <= LEAST_AFTER and name != NO_SFT):
            raise BenchError(
                f"{name}: {before.value:.0f}% of the replies were as preferred, then {after.value:.0f}%"
            )
        comparisons.append(
            Comparison(
                f"{workload}/{name}", "percent preferred", "the bar", [after], [Sample(LEAST_AFTER, 0)]
            )
        )
    return comparisons


def speed_config(base: str, steps: int, lr: float, length: int) -> Section:
    pack = {"length": length, "conversations": PAIRS_IN_A_STEP}
    return {
        "extends": str(CONFIG),
        "objective": {"sft_weight": 0},  # as TRL's default is
        "optimizer": {"lr": lr, "betas": [0.9, 0.99], "clip": 1},
        "schedule": {"kind": "constant", "warmup": 0},
        "train": {"init_from": base, "steps": steps, "batch": 1, "log_every": 1, "pack": pack},
        "checkpoint": {"keep_best": 0},
    }


def speed(workload: str, bench: Bench) -> list[Comparison]:
    """From the same adapter on the same pairs. Both sides' rates count a pair's prompt once."""
    warmup, steps = bench.warmup or 1, bench.steps or 4
    base, adapter = download_model(), bench.folder / "adapter"
    pairs = make_pairs(bench, base, questions(TOPICS, WORDINGS)[: 2 * PAIRS_IN_A_STEP])[:PAIRS_IN_A_STEP]
    make_data(bench, base, pairs, "--ratios", 1)
    tokens = run_dew(bench, speed_config(base, steps=1, lr=0, length=512))[1][0]["tokens"]
    bench.dew("ckpt", "export", bench.folder / "run", "--format", "peft", "-o", adapter)
    parameters = bench.dew("ckpt", "info", f"{bench.folder}/run:latest", "--json").report()["parameters"]
    # The default packing leaves about a tenth of each window empty.
    config = speed_config(base, warmup + steps, lr=1e-5, length=round(tokens / 0.9))
    job = {"config": config, "base": base, "adapter": str(adapter), "pairs": pairs, "epochs": EPOCHS}
    race = Race("trl_peer.py", job, parameters, tokens=tokens, warmup=warmup, in_bf16=BF16_ADAPTER)
    return [race.run(workload, bench)]
