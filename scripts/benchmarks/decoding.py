"""The sampler's workloads: SmolLM2-135M-Instruct in dew-sample and, exported by dew, in llama.cpp.

Each side reports its own rate, which leaves out loading. dew's includes choosing the tokens.
"""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import corpora
import limits
import llama_peer
from contenders import Contenders
from harness import Bench, BenchError, Comparison, Limit, Sample, note
from llama_peer import Settings

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
PARAMETERS = 134_515_008
BLOCK_PARAMETERS = PARAMETERS - 49_152 * 576  # of a prompt, only the last token meets the head
# llama.cpp allocates a cache in multiples of this. One request fills it, so that memory compares fairly.
CONTEXT = 256
PROMPTS = 2  # in each round of prefill
TRIAL_TOKENS = 24  # of decoding
LEAST_IN_TRIAL = 0.7  # of the best rate there, for settings to be measured in full
TOGETHER = 8
TOKENS_TOGETHER = 64
CHECK_PROMPT = "The first three planets from the Sun are"
SCORED_CHARACTERS = 16_000
MOST_PERPLEXITY_GAIN = 0.01


@dataclass(frozen=True)
class Format:
    name: str
    gguf_types: tuple[str, ...]  # its own, and then those of no lower quality
    arithmetic: str
    weight_bytes: float  # in dew, for each parameter
    same_tokens: int  # that both sides must write; they round differently in the smaller formats


F32 = Format("f32", ("f32",), "f32", 4, 32)
BF16 = Format("bf16", ("bf16", "f16", *F32.gguf_types), "bf16", 2, 6)
Q8 = Format("q8", ("q8_0", *BF16.gguf_types), "int8", 1 + 2 / 64, 6)
Q4_PARAMETERS = BLOCK_PARAMETERS - 30 * 960 * 576  # all but q, k and v
Q4 = Format(
    "q4", ("q4_0",), "int8", Q8.weight_bytes - (Q8.weight_bytes - 5 / 8) * Q4_PARAMETERS / PARAMETERS, 3
)


def download_model(repository: str = REPOSITORY) -> str:
    from huggingface_hub import snapshot_download  # comes with tokenizers

    return str(snapshot_download(repository, allow_patterns=["*.json", "model.safetensors"]))


class Model:
    """The model in dew's formats and in llama.cpp's."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.folder = download_model()

    def gguf(self, kind: str) -> Path:
        file = self.bench.folder / f"{kind}.gguf"
        if not file.exists():
            self.bench.dew("ckpt", "export", self.folder, "--format", "gguf", "--dtype", kind, "-o", file)
        return file

    def options(self, weights: Format) -> list[str]:
        return [self.folder, "--weights", weights.name, "--device", "cpu"]

    def peer_name(self, weights: Format, settings: Settings) -> str:
        """Fails unless llama.cpp writes dew's text from that file."""
        count = weights.same_tokens
        options = ["--prompt", CHECK_PROMPT, "--greedy", "--max-new-tokens", count]
        # Two roundings to 4 bits write different texts, so there dew reads the peer's file.
        model = [str(settings.gguf), "--device", "cpu"] if weights == Q4 else self.options(weights)
        ours = self.bench.dew("sample", "generate", *model, *options).output
        theirs, kernels = llama_peer.greedy_text(self.bench, settings.gguf, CHECK_PROMPT, count)
        if not ours.strip() or ours.strip() != theirs.strip():
            raise BenchError(
                f"dew writes {ours!r} in {weights.name}, but llama.cpp {theirs!r} in {settings.gguf.stem}"
            )
        return f"llama.cpp ({kernels}), {settings}"

    def perplexity(self, *options: object) -> float:
        text = self.bench.folder / "scored.txt"
        text.write_text(corpora.tutorial()[:SCORED_CHARACTERS], encoding="utf-8")
        return self.bench.dew("sample", "score", *options, text, "--json").report()["perplexity"]

    @cached_property
    def exact_perplexity(self) -> float:
        return self.perplexity(*self.options(F32))

    def q4_perplexity_facts(self) -> dict[str, float]:
        """dew's has rounded activations, as in decoding. The Q4_0 file's is spared them."""
        ours = self.perplexity(*self.options(Q4), "--activations", "rounded")
        theirs = self.perplexity(self.gguf("q4_0"), "--weights", "f32", "--device", "cpu")
        if ours > theirs:
            raise BenchError(f"the perplexity in q4 is {ours:.3f}, and in Q4_0 only {theirs:.3f}")
        return {"perplexity": ours, "of_q4_0": theirs, "of_f32": self.exact_perplexity}

    def perplexity_facts(self, weights: Format) -> dict[str, float]:
        if weights == Q4:
            return self.q4_perplexity_facts()
        rounded = self.perplexity(*self.options(weights))
        ratio = rounded / self.exact_perplexity
        if ratio > 1 + MOST_PERPLEXITY_GAIN:
            raise BenchError(f"the perplexity in {weights.name} is {ratio:.4f} times that in f32")
        return {"perplexity": rounded, "perplexity_over_f32": ratio}

    def generate(self, weights: Format, phase: str, tokens: int, requests: int, together: int = 1) -> Sample:
        """dew's rate in the phase, for that many tokens of each request."""
        length, new_tokens = (tokens, 1) if phase == "prefill" else (1, 1 + tokens)
        ids = random.Random(0).sample(range(100, 40_000), requests * length)  # no prefix is shared
        prompts = self.bench.folder / "prompts.jsonl"
        lines = [json.dumps({"prompt": ids[first : first + length]}) for first in range(0, len(ids), length)]
        prompts.write_text("\n".join(lines) + "\n", encoding="utf-8")
        options = ["--prompts", prompts, "--batch", together, "--cache-tokens", together * CONTEXT]
        options += ["--max-new-tokens", new_tokens, "--greedy", "--ignore-eos", "--stats"]
        finished = self.bench.dew("sample", "generate", *self.options(weights), *options)
        stats = json.loads(finished.log.splitlines()[-1])
        if stats[f"{phase}_tokens"] != requests * tokens:
            raise BenchError(f"dew timed {stats[f'{phase}_tokens']} tokens, not {requests * tokens}")
        return Sample(stats[f"{phase}_tokens_per_s"], finished.peak_bytes)


def read_limit(bench: Bench, weights: Format, together: int = 1) -> Limit:
    size = PARAMETERS * weights.weight_bytes
    return limits.read_bandwidth(bench, size / together, held=size)


def in_turn(
    workload: str,
    model: Model,
    weights: Format,
    dew: Callable[[], Sample],
    peer: Contenders[Settings],
    limit: Callable[[], Limit],
) -> Comparison:
    ours, ceilings = [], []
    for number in range(1, model.bench.rounds + 1):
        ceilings.append(limit())
        ours.append(dew())
        note(f"  {weights.name}, round {number}: dew {ours[-1].value:.1f}; llama.cpp {peer.run_round()}")
    settings, theirs = peer.fastest()
    name = model.peer_name(weights, settings)
    return Comparison(f"{workload} {weights.name}", "tokens/s", name, ours, theirs, ceilings)


def tune_formats(
    model: Model, trial: Callable[[Settings], Sample], micro_batches: list[int], formats: list[Format]
) -> dict[Format, list[Settings]]:
    """For each of dew's formats, the settings of llama.cpp that may be the fastest of no lower quality."""
    note("  trying llama.cpp's settings")
    tuned = {
        kind: llama_peer.tune(model.bench, model.gguf(kind), trial, micro_batches)
        for kind in formats[-1].gguf_types
    }
    promising = {}
    for weights in formats:
        rates = {settings: rate for kind in weights.gguf_types for settings, rate in tuned[kind].items()}
        least = LEAST_IN_TRIAL * max(rates.values())
        promising[weights] = [settings for settings, rate in rates.items() if rate >= least]
    return promising


def prefill(workload: str, bench: Bench) -> list[Comparison]:
    model = Model(bench)

    def llama(settings: Settings, prompts: int = PROMPTS) -> Sample:
        return llama_peer.measure(bench, settings, "-p", CONTEXT, "-n", 0, "-r", prompts)

    comparisons = []
    for weights, promising in tune_formats(
        model, partial(llama, prompts=1), [128, 64], [F32, BF16, Q8]
    ).items():
        dew = partial(model.generate, weights, "prefill", CONTEXT, PROMPTS)
        peak = partial(limits.arithmetic_peak, bench, weights.arithmetic, 2 * BLOCK_PARAMETERS)
        comparisons.append(in_turn(workload, model, weights, dew, Contenders(promising, llama), peak))
    return comparisons


def decode(workload: str, bench: Bench) -> list[Comparison]:
    return decode_in([F32, BF16, Q8], workload, bench)


def decode_q4(workload: str, bench: Bench) -> list[Comparison]:
    return decode_in([Q4], workload, bench)


def decode_in(formats: list[Format], workload: str, bench: Bench) -> list[Comparison]:
    model, tokens = Model(bench), CONTEXT - 1

    def llama(settings: Settings) -> Sample:
        return llama_peer.measure(bench, settings, "-p", 0, "-n", tokens, "-r", 1)

    def trial(settings: Settings) -> Sample:
        """In the middle of the context, where attention has its mean cost."""
        depth = (CONTEXT - TRIAL_TOKENS) // 2
        return llama_peer.measure(bench, settings, "-p", 0, "-n", TRIAL_TOKENS, "-d", depth, "-r", 1)

    comparisons = []
    for weights, promising in tune_formats(model, trial, [], formats).items():
        dew = partial(model.generate, weights, "decode", tokens, 1)
        limit = partial(read_limit, bench, weights)
        comparisons.append(in_turn(workload, model, weights, dew, Contenders(promising, llama), limit))
        if weights != F32:
            comparisons[-1].dew[-1].facts.update(model.perplexity_facts(weights))
    return comparisons


def decode_batch(workload: str, bench: Bench) -> list[Comparison]:
    model, alone = Model(bench), []

    def dew() -> Sample:
        alone.append(model.generate(F32, "decode", TOKENS_TOGETHER, 2))
        return model.generate(F32, "decode", TOKENS_TOGETHER, 2 * TOGETHER, TOGETHER)

    def llama(settings: Settings) -> Sample:
        return llama_peer.measure_together(bench, settings, TOGETHER, TOKENS_TOGETHER)

    peer = Contenders(llama_peer.tune(bench, model.gguf("f32"), llama, []), llama)
    batch = in_turn(workload, model, F32, dew, peer, partial(read_limit, bench, F32, TOGETHER))
    return [Comparison(batch.workload, batch.unit, "dew with one request", batch.dew, alone), batch]
