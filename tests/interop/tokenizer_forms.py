"""The tokenizer.json forms of the model families. Most are a family's pipeline and added tokens around the
tokens and merges of Mistral's two published tokenizers."""

import json
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers_check import LLAMA3

sys.path.insert(0, str(Path(__file__).parents[2] / "scripts/benchmarks"))
import mistral_tokenizer

MARK = "\u2581"
PREPEND = {"type": "Prepend", "prepend": MARK}
MARK_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": MARK}
LEGACY = {"normalizer": {"type": "Sequence", "normalizers": [PREPEND, MARK_SPACES]}, "pre_tokenizer": None}
UNMARK = [{"type": "Replace", "pattern": {"String": MARK}, "content": " "}, {"type": "ByteFallback"}]
GEMMA = {
    "normalizer": MARK_SPACES,
    "pre_tokenizer": {
        "type": "Split",
        "pattern": {"String": " "},
        "behavior": "MergedWithPrevious",
        "invert": False,
    },
    "decoder": {"type": "Sequence", "decoders": [*UNMARK, {"type": "Fuse"}]},
}
PHI3_NAMES = ["<|assistant|>", "<|system|>", "<|end|>", "<|user|>"]
GEMMA_NAMES = ["<pad>", "<eos>", "<bos>", "<mask>", "<start_of_turn>", "<end_of_turn>"]
O200K = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def metaspace(**settings):
    return {"type": "Metaspace", "replacement": MARK, **settings}


def with_tokens(content, names, **flags):
    """Adds tokens as tokenizers does, or gives them these flags."""
    plain = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    added = {token["content"]: token for token in content["added_tokens"]}
    ids = content["model"]["vocab"]
    for name in names:
        following = max(len(ids), *(token["id"] + 1 for token in added.values()))
        number = added[name]["id"] if name in added else ids.get(name, following)
        added[name] = {"id": number, "content": name, **plain, **flags}
    return content | {"added_tokens": list(added.values())}


def with_model(content, **settings):
    return content | {"model": content["model"] | settings}


def phi3_form(mistral):
    content = with_tokens(mistral | LEGACY, ["</s>"], rstrip=True)
    return with_tokens(
        with_tokens(content, ["<|endoftext|>"], special=True), PHI3_NAMES, special=True, rstrip=True
    )


def gemma_form(mistral):
    """With runs of newlines and of spaces as added tokens, and tokens that span a space or a newline."""
    ids, merges = dict(mistral["model"]["vocab"]), list(mistral["model"]["merges"])
    spanning = [["\n", "\n"], [">", MARK + "</"], [".", "\n"], [MARK + "of", MARK + "the"]]
    for name in ["\n", *map("".join, spanning), *GEMMA_NAMES]:
        ids[name] = len(ids)
    content = with_model(mistral | GEMMA, vocab=ids, merges=merges + spanning, unk_token="<unk>")
    content = with_tokens(content, ["\n\n", MARK * 2, MARK * 3, "<tag>"])
    return with_tokens(content, GEMMA_NAMES, special=True)


def sentencepiece_forms():
    mistral = json.loads(mistral_tokenizer.sentencepiece().read_bytes())
    old = metaspace(add_prefix_space=True)
    some_bytes = {
        f"<gone{number}>" if name in ["<0x0A>", "<0xF0>"] else name: number
        for name, number in mistral["model"]["vocab"].items()
    }
    return {
        "Mistral": mistral,
        "Llama 2": mistral | LEGACY,
        "Llama 2 with normalized tokens": with_tokens(
            mistral | LEGACY, ["<tag>", "New York"], normalized=True
        ),
        "Phi-3": phi3_form(mistral),
        "Gemma": gemma_form(mistral),
        "always, with lstrip": with_tokens(mistral, ["<tag>"], lstrip=True, normalized=True)
        | {"pre_tokenizer": metaspace(prepend_scheme="always", split=False)},
        "the old Metaspace, with unk": with_model(mistral, byte_fallback=False, unk_token="<unk>")
        | {"pre_tokenizer": old, "decoder": old},
        "some bytes, with unk unfused": with_model(
            mistral, vocab=some_bytes, unk_token="<unk>", fuse_unk=False
        ),
    }


def byte_level_forms():
    """Pythia's is as published."""
    tekken = json.loads(mistral_tokenizer.tekken(8000).read_bytes())
    pythia = Path(hf_hub_download("EleutherAI/pythia-160m", "tokenizer.json"))

    def cut_by(step, use_regex=False, ignore_merges=False):
        byte_level = {
            "type": "ByteLevel",
            "add_prefix_space": False,
            "trim_offsets": True,
            "use_regex": use_regex,
        }
        steps = {"type": "Sequence", "pretokenizers": [step, byte_level]}
        return with_model(tekken, ignore_merges=ignore_merges) | {"pre_tokenizer": steps}

    def matches(regex):
        return {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Removed", "invert": True}

    return {
        "Pythia": json.loads(pythia.read_bytes()),
        "tekken": tekken,
        "OLMo 2": cut_by(matches(LLAMA3)),
        "SmolLM3": cut_by(matches(LLAMA3), ignore_merges=True),
        "Granite": cut_by({"type": "Digits", "individual_digits": True}, use_regex=True),
        "Phi-4-mini": with_tokens(cut_by(matches(O200K)), PHI3_NAMES, special=True, rstrip=True),
    }
