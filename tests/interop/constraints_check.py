#!/usr/bin/env python3
"""Checks constrained decoding against the jsonschema package and Python's re.

Usage: constraints_check.py BIN_FOLDER [SAMPLES]

An untrained model shows that all that can be written is valid. A model that copies its prompt shows what can
be written: decoded greedily, it gives back a document only if the constraint allows each of its tokens.
"""

import json
import math
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import jsonschema
import numpy
import safetensors.numpy
from schema_samples import FORMATS, PATTERNS, TEXTS, Cases
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

SAMPLES = int(sys.argv[2]) if len(sys.argv) > 2 else 10_000
SCHEMAS = 120  # for each tokenizer
MOST_TOKENS = 300
COPIED_TOKENS = 96
EOS = 0
FORMAT_CHECKER = jsonschema.Draft202012Validator.FORMAT_CHECKER
PRINTINGS = [
    {"separators": (",", ":"), "ensure_ascii": False},
    {},
    {"indent": 2, "ensure_ascii": False},
    {"indent": "\t", "separators": (",", " : ")},
]


def require(holds, complaint):
    if not holds:
        sys.exit(complaint)


def learn_tokenizers():
    """With no pre-tokenizing, so that tokens cross the parts of JSON, and hold parts of characters."""
    cases = Cases(0)
    texts = [json.dumps(cases.document().draw(), **PRINTINGS[number % 4]) for number in range(2000)]

    def learnt(pre_tokenizer, decoder, size, alphabet):
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizer, decoder
        options = {"special_tokens": ["</s>"], "initial_alphabet": alphabet, "max_token_length": 8}
        tokenizer.train_from_iterator(
            texts, trainers.BpeTrainer(vocab_size=size, show_progress=False, **options)
        )
        return tokenizer

    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    spaces = pre_tokenizers.Metaspace(prepend_scheme="never", split=False)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    content = json.loads(learnt(spaces, decoders.Sequence(steps), 400, []).to_str())
    ids = content["model"]["vocab"]
    ids.update({f"<0x{byte:02X}>": len(ids) + byte for byte in range(256)})
    content["model"]["byte_fallback"] = True
    alphabet = sorted({*map(chr, range(33, 127)), *"".join([*TEXTS, *PATTERNS, "\n\t"])} - {" "})
    return {
        "byte-level": learnt(byte_level, decoders.ByteLevel(), 600, pre_tokenizers.ByteLevel.alphabet()),
        "SentencePiece": Tokenizer.from_str(json.dumps(content)),
        "characters": learnt(spaces, decoders.Metaspace(), 1, alphabet),
    }


def save_gpt2(folder, tokenizer, width, context, fill):
    """One layer and one head. `fill` sets weights, which are otherwise 0, and 1 in the norms."""
    size = tokenizer.get_vocab_size()
    shapes = {"wte.weight": (size, width), "wpe.weight": (context, width)}
    linear = {"attn.c_attn": (width, 3 * width), "attn.c_proj": (width, width)}
    for name, shape in (linear | {"mlp.c_fc": (width, 8), "mlp.c_proj": (8, width)}).items():
        shapes |= {f"h.0.{name}.weight": shape, f"h.0.{name}.bias": shape[1]}
    weights = {name: numpy.zeros(shape, "f4") for name, shape in shapes.items()}
    fill(weights)
    for name in ["h.0.ln_1", "h.0.ln_2", "ln_f"]:
        weights |= {f"{name}.weight": numpy.ones(width, "f4"), f"{name}.bias": numpy.zeros(width, "f4")}
    folder.mkdir()
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"model_type": "gpt2", "vocab_size": size, "n_positions": context, "n_embd": width, "n_inner": 8}
    config |= {"n_layer": 1, "n_head": 1, "bos_token_id": EOS, "eos_token_id": EOS}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def fill_at_random(weights):
    draw = numpy.random.default_rng(0)
    for values in weights.values():
        values[...] = draw.normal(0, 0.1, values.shape)


def fill_to_copy(weights):
    """The width has three slots: the token, its place, and the place of the token that is due next."""
    draw = numpy.random.default_rng(0)
    tokens, places = weights["wte.weight"], weights["wpe.weight"]
    slot = tokens.shape[1] // 3

    def codes(count):
        return draw.permuted(numpy.tile([1, -1], (count, slot // 2)), axis=1)

    tokens[:, :slot] = codes(len(tokens))
    places[:, slot : 2 * slot] = codes(len(places))
    places[:, 2 * slot :] = numpy.roll(places[:, slot : 2 * slot], COPIED_TOKENS - 1, axis=0)
    query, key, value = numpy.split(weights["h.0.attn.c_attn.weight"], 3, axis=1)
    query[2 * slot :, :slot] = 50 * numpy.eye(slot)
    key[slot : 2 * slot, :slot] = value[:slot, :slot] = numpy.eye(slot)
    weights["h.0.attn.c_proj.weight"][:slot, :slot] = 100 * numpy.eye(slot)


def generate(model, lines, *options):
    command = [Path(sys.argv[1]) / "dew-sample", "generate", model, "--prompts", "-", "--device", "cpu"]
    requests = "".join(json.dumps(line) + "\n" for line in lines).encode()
    done = subprocess.run(
        [*command, "--threads", "1", *options], input=requests, capture_output=True, check=False
    )
    records = [json.loads(line) for line in done.stdout.splitlines()]
    errors = [record["error"] for record in records if "error" in record]
    require(done.returncode == 0, f"{done.stderr.decode()}{errors[:3]}")
    return records, done.stderr.decode()


def strict_json(text):
    """Refuses a repeated key, half a surrogate pair and a number that a double cannot hold."""

    def members(pairs):
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a key is repeated")
        return dict(pairs)

    value = json.loads(text, object_pairs_hook=members)
    json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    return value


class Judge:
    def __init__(self, keys):
        self.keys = keys
        if "json_schema" in keys:
            self.validator = jsonschema.Draft202012Validator(
                keys["json_schema"], format_checker=FORMAT_CHECKER
            )

    def accepts(self, text):
        if "regex" in self.keys:
            return re.fullmatch(self.keys["regex"], text) is not None
        try:
            return self.validator.is_valid(strict_json(text))
        except ValueError:
            return False


def keys_of(case):
    return {"json_schema": case.schema if isinstance(case.schema, dict) else {}}


def check_samples(name, model, tokenizer, seed, count):
    cases = Cases(seed)
    judges = [Judge(keys_of(cases.document())) for _ in range(SCHEMAS)]
    each = math.ceil(count / SCHEMAS)
    judges += [Judge({"regex": pattern}) for pattern in PATTERNS]
    rules = [
        {},
        {"top_k": 5},
        {"top_p": 0.9, "repetition_penalty": 1.3},
        {"temperature": 100, "stop": [",", '"']},
    ]
    lines = [
        {"prompt": [EOS], "count": each, **judge.keys, **rules[at % 4]} for at, judge in enumerate(judges)
    ]
    options = ["--max-new-tokens", str(MOST_TOKENS), "--temperature", "1"]
    records, log = generate(model, lines, *options)
    require(len(records) == each * len(lines), f"{name}: {len(records)} samples came back")
    tally = Counter()
    for record in records:
        judge, text = judges[record["line"] - 1], record["text"]
        tally[next(iter(judge.keys)), record["finish_reason"]] += 1
        if record["finish_reason"] == "length":
            require(len(record["ids"]) == MOST_TOKENS, f"{name}: {record} ends early")
            continue
        require(judge.accepts(text), f"{name}: {text!r} does not fit {judge.keys}")
        decoded = tokenizer.decode(record["ids"])
        is_stopped = "stop" in lines[record["line"] - 1] and decoded.startswith(text)
        require(decoded == text or is_stopped, f"{name}: {record} has the ids of {decoded!r}")
    cut = tally["json_schema", "length"] + tally["regex", "length"]
    require(cut < len(records) / 4, f"{name}: {cut} of {len(records)} samples were cut")
    require(
        cut == 0 or f"cut {cut} of {len(records)} " in log, f"{name}: {cut} were cut, and dew says {log!r}"
    )

    # Alone, with cold caches and in the opposite order.
    alone, _ = generate(model, [line | {"count": 1} for line in reversed(lines)], *options, "--batch", "1")
    firsts = [record["ids"] for record in records[::each]]
    require([record["ids"] for record in reversed(alone)] == firsts, f"{name}: a batch changes a result")
    print(
        f"{name}: {tally['json_schema', 'stop']} documents and {tally['regex', 'stop']} matches are valid, "
        f"and {cut} samples were cut"
    )


def documents(seed):
    """A judge, a text, and whether it is printed in a usual way, so that dew must allow it if valid."""
    cases, draw = Cases(seed), random.Random(seed)
    for _ in range(SCHEMAS):
        case = cases.document()
        judge = Judge(keys_of(case))
        values = sorted(
            (case.draw() for _ in range(12)), key=lambda value: not judge.validator.is_valid(value)
        )
        yield from ((judge, json.dumps(values[0], **printing), True) for printing in PRINTINGS)
        yield from ((judge, json.dumps(value, **draw.choice(PRINTINGS)), True) for value in values[1::3])
        text = json.dumps(values[0])
        for at in draw.sample(range(len(text)), min(3, len(text))):
            yield judge, text[:at] + draw.choice(["", text[at] * 2, *',"0e\\']) + text[at + 1 :], False
        if isinstance(values[0], dict):
            yield judge, f"{text[:-1]}, {text[1:]}", False
    for pattern, texts in PATTERNS.items():
        yield from ((Judge({"regex": pattern}), text, True) for text in texts)


def check_documents(name, model, tokenizer, seed):
    trials, lines = [], []
    for judge, text, is_usual in documents(seed):
        ids = tokenizer.encode(text).ids
        if len(ids) >= COPIED_TOKENS or tokenizer.decode(ids) != text:
            continue
        trials.append((judge, text, is_usual, ids))
        lines.append(
            {"prompt": ids + [EOS] * (COPIED_TOKENS - len(ids)), "max_tokens": len(ids) + 1, **judge.keys}
        )
    tally = Counter()
    for (judge, text, is_usual, ids), record in zip(
        trials, generate(model, lines, "--greedy")[0], strict=True
    ):
        is_written = record["ids"] == ids and record["finish_reason"] == "stop"
        is_valid = judge.accepts(text)
        tally[is_valid] += is_written == is_valid
        require(is_valid or not is_written, f"{name}: {text!r} can be written, and does not fit {judge.keys}")
        require(
            is_written or not (is_valid and is_usual),
            f"{name}: {text!r} fits {judge.keys}, and became {record['text']!r}",
        )
    require(min(tally[True], tally[False]) > 300, f"{name}: too few documents were tried: {tally}")
    print(f"{name}: {tally[True]} valid texts can be written, and {tally[False]} near misses cannot")


def main():
    require(set(FORMATS) <= set(FORMAT_CHECKER.checkers), "jsonschema lacks the packages that check formats")
    tokenizers = learn_tokenizers()
    with tempfile.TemporaryDirectory() as scratch:
        for seed, (name, tokenizer) in enumerate(tokenizers.items(), 1):
            untrained = save_gpt2(Path(scratch) / f"untrained-{seed}", tokenizer, 16, 512, fill_at_random)
            check_samples(name, untrained, tokenizer, seed, SAMPLES / len(tokenizers))
            copier = save_gpt2(
                Path(scratch) / f"copier-{seed}", tokenizer, 96, 2 * COPIED_TOKENS, fill_to_copy
            )
            check_documents(name, copier, tokenizer, seed)


if __name__ == "__main__":
    main()
