#!/usr/bin/env python3
"""Checks published chat templates, through the tools, against transformers and TRL's training variants.

Usage: templates_check.py BIN_FOLDER [FAMILY...]
"""

import datetime
import itertools
import json
import random
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
import tokenizers
import transformers
from model_peers import CORPUS, dew, require
from tokenizers import decoders, models, pre_tokenizers

sys.path.insert(0, str(Path(__file__).parents[2] / "scripts/benchmarks"))
from pinned_wheel import Wheel

TRL = Wheel("trl", "1.21.0", "d95ff2facf327dd99c65236f0584d0ce0cf421c4a95a7378421f5ddcc318b615")
DATE = "2024-02-29"
PATTERN = r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
WORDS = [
    "the",
    "keeper",
    "of",
    "ships",
    "42",
    "naïve",
    "日本語",
    "it's",
    '"so"',
    "{{ x }}",
    "a\nb",
    "a\n\nb.",
    "<b>",
]
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Says <é>.", "parameters": PARAMETERS}}
    for name in ["weather", "time"]
]


@dataclass
class Family:
    """The first special token is EOS. `options` leave out what the template has no place for."""

    specials: list
    bos: str | None = None
    added: list = field(default_factory=list)
    spaces: bool = False  # a tokenizer in SentencePiece's style
    options: list = field(default_factory=list)
    thinks: bool = False  # the template reads enable_thinking


CHATML = ["<|im_end|>", "<|im_start|>"]
TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]
LLAMA = ["<|eot_id|>", "<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eom_id|>"]
MISTRAL = ["</s>", "<s>", "[INST]", "[/INST]", "[TOOL_CALLS]", "[TOOL_RESULTS]", "[/TOOL_RESULTS]"]
NO_REASONING = ["--reasoning", "drop"]
NO_CALLS = [*NO_REASONING, "--ignore-field", "tool_calls"]
NO_TOOLS = [*NO_CALLS, "--ignore-field", "tools"]
NO_RESULTS = [*NO_TOOLS, "--ignore-field", "tool"]
FAMILIES = {
    "qwen2_5": Family(CHATML, added=TAGS, options=NO_REASONING),
    "qwen3": Family(CHATML, added=TAGS, thinks=True),
    "qwen3_5_think": Family(CHATML, added=TAGS, thinks=True),
    "qwen3_5_nothink": Family(CHATML, added=TAGS, thinks=True),
    "llama3_1": Family(LLAMA, LLAMA[1], options=NO_REASONING),
    "llama3_2": Family(LLAMA, LLAMA[1], options=NO_REASONING),
    "gemma3": Family(
        ["<eos>", "<bos>", "<start_of_turn>", "<end_of_turn>"], "<bos>", spaces=True, options=NO_RESULTS
    ),
    "phi3": Family(
        ["<|endoftext|>", "<s>", "<|system|>", "<|user|>", "<|assistant|>", "<|end|>"],
        "<s>",
        spaces=True,
        options=NO_RESULTS,
    ),
    "smollm2": Family(CHATML, CHATML[1], options=NO_TOOLS),
    "smollm3": Family(CHATML, added=TAGS, options=NO_CALLS, thinks=True),
    "mistral_7b_v0_3": Family(MISTRAL, "<s>", spaces=True, options=NO_REASONING),
}


def template(name):
    return TRL.read(f"trl/chat_templates/{name}.jinja").decode()


def make_model(name, family, folder):
    """Returns its tokenizer."""
    core = tokenizers.Tokenizer(models.BPE())
    if family.spaces:
        core.pre_tokenizer, core.decoder = (
            pre_tokenizers.Metaspace(prepend_scheme="first"),
            decoders.Metaspace(),
        )
        alphabet = [*map(chr, range(33, 127)), *"\néï日本語"]
    else:
        steps = [pre_tokenizers.Split(tokenizers.Regex(PATTERN), "isolated")]
        steps.append(pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False))
        core.pre_tokenizer, core.decoder = pre_tokenizers.Sequence(steps), decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=400, initial_alphabet=alphabet, show_progress=False)
    text = CORPUS.read_text(encoding="utf-8")
    lines = text.split() if family.spaces else [text, *["a\n\nb.\n"] * 200]
    core.train_from_iterator(lines, trainer)
    core.add_special_tokens(
        [tokenizers.AddedToken(token, rstrip=name == "phi3" and "|" in token) for token in family.specials]
    )
    core.add_tokens([tokenizers.AddedToken(token, normalized=False) for token in family.added])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        eos_token=family.specials[0],
        bos_token=family.bos,
        chat_template=template(name),
    )
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=8192, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return tokenizer


def make_record(draw, words, turns):
    def text():
        return " ".join(draw.choices(words, k=draw.randint(1, 4)))

    def reply(content, **more):
        thought = {"reasoning_content": text()} if draw.random() < reasons else {}
        return {"role": "assistant", "content": content, **thought, **more}

    messages, has_tools, reasons = [], draw.random() < 0.5, draw.choice([0, 0.5, 1])
    for turn in range(turns):
        if draw.random() < (0.5 if turn == 0 else 0.3 / turns):
            messages.append({"role": "system", "content": text()})
        messages.append(
            {"role": "user", "content": draw.choice(["", " "]) + text() + draw.choice(["", "\n"])}
        )
        while has_tools and draw.random() < 0.45:
            calls = [
                {"id": f"call{draw.randrange(10**5):05}", "type": "function", "function": function}
                for function in [
                    {"name": "weather", "arguments": {"city": text(), "days": [1, 2.5], "all": True}},
                    {"name": "time", "arguments": {}},
                ][: 2 if draw.random() < 0.3 / turns else 1]
            ]
            messages.append(reply(draw.choice(["", text()]), tool_calls=calls))
            messages += [{"role": "tool", "tool_call_id": call["id"], "content": text()} for call in calls]
        messages.append(reply(text()))
    settings = draw.choice([{}, {}, {"enable_thinking": True}, {"enable_thinking": False}])
    return {"messages": messages, "tools": TOOLS if has_tools else None, "chat_template_kwargs": settings}


def today(form):
    return datetime.date.fromisoformat(DATE).strftime(form)


def apply(tokenizer, record, end=None, **options):
    options = {"tools": record["tools"], "strftime_now": today, **record["chat_template_kwargs"], **options}
    return tokenizer.apply_chat_template(record["messages"][:end], **options)


def is_accepted(tokenizer, record):
    try:
        return bool(apply(tokenizer, record, tokenize=False))
    except jinja2.TemplateError:
        return False


def runs(ids, mask):
    """Each stretch of learnt ids, with all the ids before it."""
    found, at = [], 0
    for is_learnt, group in itertools.groupby(mask):
        size = len(list(group))
        if is_learnt:
            found.append((ids[:at], ids[at : at + size]))
        at += size
    return found


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def date_option(folder):
    return (
        ["--date", DATE]
        if "strftime_now" in (folder / "chat_template.jinja").read_text(encoding="utf-8")
        else []
    )


def windowed(folder, family, records, *options):
    fixed = [
        "-o",
        folder / "data",
        "--ratios",
        1,
        "--packing",
        "pad",
        *date_option(folder),
        "--learn-empty",
        "--literal-special",
    ]
    dew("window", "chat", "-t", folder, *fixed, *family.options, *options, stdin=as_lines(records))
    shown = dew("window", "show", folder / "data", "--json", "--count", 10000)
    return [json.loads(line) for line in shown.splitlines()]


def replies_of(record):
    return [at for at, message in enumerate(record["messages"]) if message["role"] == "assistant"]


def check_prompts(name, family, folder, tokenizer, records):
    options = [
        "--show-prompt",
        "--max-new-tokens",
        1,
        "--device",
        "cpu",
        *date_option(folder),
        *family.options,
    ]
    printed = dew("sample", "chat", folder, "--messages", "-", *options, stdin=as_lines(records))
    for record, ours in zip(records, map(json.loads, printed.splitlines()), strict=True):
        theirs = apply(tokenizer, record, -1, add_generation_prompt=True)["input_ids"]
        require(
            ours["prompt_ids"] == theirs,
            f"{name}: the prompt is {ours['prompt']!r}, not {tokenizer.decode(theirs)!r}",
        )


def has_reasoning(family, message):
    return "reasoning_content" in message and "--reasoning" not in family.options


def is_contradictory(family, record):
    is_off = family.thinks and record["chat_template_kwargs"] == {"enable_thinking": False}
    return is_off and any(has_reasoning(family, message) for message in record["messages"])


def by_thinking(family, record):
    """The record with each setting that it is learnt with, and which of its replies are learnt with that."""
    replies = replies_of(record)
    if not family.thinks or record["chat_template_kwargs"]:
        return [(record, replies)]
    last = has_reasoning(family, record["messages"][-1])
    parts = []
    for thinks in [not last, last]:
        if own := [at for at in replies if has_reasoning(family, record["messages"][at]) == thinks]:
            messages, settings = record["messages"][: own[-1] + 1], {"enable_thinking": thinks}
            parts.append(({**record, "messages": messages, "chat_template_kwargs": settings}, own))
    return parts


def take_runs(examples, count):
    """Returns `count` runs, and the ids of the last example that has one."""
    found = []
    while len(found) < count:
        last = next(examples)
        found += runs(last["ids"], last["weights"])
    return found, last["ids"]


def check_replies(name, tokenizer, record, replies, variant, ours, marked):
    """`ours` yields the examples of the model's own template, and `marked` those of TRL's variant."""
    decode = tokenizer.decode
    theirs = apply(tokenizer, record, chat_template=variant, return_assistant_tokens_mask=True)
    marks = dict(zip(replies_of(record), runs(theirs["input_ids"], theirs["assistant_masks"]), strict=True))
    wanted = [marks[at] for at in replies]
    prompts = [apply(tokenizer, record, at, add_generation_prompt=True)["input_ids"] for at in replies]
    # Where a prompt ends in "<think>\n" and the thought is empty, transformers joins that line break to the
    # next. No model can write that token after that prompt, so it must learn a line break of its own.
    joined = [
        decode(prompt).endswith("<think>\n") and "reasoning_content" not in record["messages"][at]
        for at, prompt in zip(replies, prompts, strict=True)
    ]
    spelled = decode if any(joined) else list
    line_break = tokenizer.encode("\n", add_special_tokens=False)
    targets = [line_break * extra + learnt for extra, (_, learnt) in zip(joined, wanted, strict=True)]

    found, ids = take_runs(marked, len(replies))
    require(spelled(ids) == spelled(theirs["input_ids"]), f"{name}: the variant's ids differ for {record}")
    require(
        [learnt for _, learnt in found] == targets
        and [spelled(context + learnt) for context, learnt in found] == [spelled(a + b) for a, b in wanted],
        f"{name}: the variant's mask differs for {record}",
    )

    found, ids = take_runs(ours, len(replies))
    whole = apply(tokenizer, record, return_assistant_tokens_mask=name == "smollm3")
    # SmolLM3's own blocks also mark the assistant's header. They do not apply where its prompt's empty
    # thought is in them too.
    if name == "smollm3" and record["chat_template_kwargs"]["enable_thinking"]:
        require(found == runs(whole["input_ids"], whole["assistant_masks"]), f"{name}: {record}")
        return
    # Mistral's finished text has lost the system message that its prompt had.
    if name != "mistral_7b_v0_3" or record["messages"][0]["role"] != "system":
        require(spelled(ids) == spelled(whole["input_ids"]), f"{name}: the text is {decode(ids)!r}")
    for (context, learnt), target, prompt in zip(found, targets, prompts, strict=True):
        require(learnt == target, f"{name}: learns {decode(learnt)!r}, not {decode(target)!r}")
        require(
            spelled(context) == spelled(prompt) and context[-2:] == prompt[-2:],
            f"{name}: a reply is learnt after {decode(context)!r}",
        )


def check_training(name, family, folder, tokenizer, records):
    """Returns the number of examples."""
    variant = template(f"{name}_training")
    (folder / "variant.jinja").write_text(variant, encoding="utf-8")
    marked = iter(windowed(folder, family, records, "--template", folder / "variant.jinja"))
    examples = windowed(folder, family, records)
    ours = iter(examples)
    for record in records:
        for part, replies in by_thinking(family, record):
            check_replies(name, tokenizer, part, replies, variant, ours, marked)
    require(next(itertools.chain(ours, marked), None) is None, f"{name}: has examples to spare")
    return len(examples)


def check_spelled_specials(name, family, folder, tokenizer):
    """Text that spells special tokens gives as many of them as other text does."""
    ids = set(tokenizer.convert_tokens_to_ids(family.specials))
    counts = []
    for words in [["x"] * len(family.specials), family.specials]:
        draw = random.Random(1)
        records = [make_record(draw, words, 2) for _ in range(8)]
        examples = windowed(folder, family, records, "--skip-bad")
        counts.append([sum(token in ids for token in example["ids"]) for example in examples])
    require(counts[0] == counts[1], f"{name}: content yields special ids")


def check_family(name, family, folder):
    tokenizer = make_model(name, family, folder)
    draw = random.Random(name)
    drawn = [make_record(draw, WORDS, 10 if number < 3 else draw.randint(1, 3)) for number in range(30)]
    records = [record for record in drawn if is_accepted(tokenizer, record)]
    require(len(records) >= 10, f"{name}: transformers accepts only {len(records)} conversations")
    check_prompts(name, family, folder, tokenizer, records)
    records = [record for record in records if not is_contradictory(family, record)]
    examples = check_training(name, family, folder, tokenizer, records)
    windowed(folder, family, drawn, "--skip-bad")
    refused = json.loads(dew("window", "info", folder / "data", "--json"))["lost"]["bad_records"]
    require(refused == len(drawn) - len(records), f"{name}: dew refuses {refused} conversations")
    check_spelled_specials(name, family, folder, tokenizer)
    print(f"{name}: {len(records)} conversations agree, in {examples} examples, and dew refuses {refused}")


def main():
    for name in sys.argv[2:] or FAMILIES:
        with tempfile.TemporaryDirectory() as folder:
            check_family(name, FAMILIES[name], Path(folder))


if __name__ == "__main__":
    main()
