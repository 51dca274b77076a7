"""Mistral's published tokenizers as tokenizer.json files, from the wheel of mistral-common.

Usage: mistral_tokenizer.py

Prints the path of the SentencePiece one. The wheel and the converted files are kept under DEW_CACHE.
"""

import base64
import json
from pathlib import Path
from typing import Any

from pinned_wheel import Wheel

MISTRAL = Wheel(
    "mistral-common", "1.13.1", "98b4d0755b8d90bf4691fa8f1b70cb3b4a8cd4dc1653c4ed08ef3d1c7d2c29af"
)
TEKKEN_SPECIALS = ["<unk>", "<s>", "</s>", "[INST]", "[/INST]"]


def published(name: str) -> bytes:
    return MISTRAL.read(f"mistral_common/data/{name}")


def pieces() -> Any:
    """The entries of Mistral 7B's SentencePiece model, each with its `piece`, `score` and `type`."""
    from transformers.utils import sentencepiece_model_pb2_new as proto

    return vars(proto)["ModelProto"].FromString(published("tokenizer.model.v1")).pieces


def sentencepiece() -> Path:
    """Mistral 7B's 32,000 tokens, with the merges in the order of their scores."""

    def convert(_: Path) -> bytes:
        from transformers import LlamaTokenizer
        from transformers.tokenization_utils_base import generate_merges

        scores = {entry.piece: entry.score for entry in pieces()}
        ids = {piece: number for number, piece in enumerate(scores)}
        merges = generate_merges(ids, scores)
        return str(LlamaTokenizer(vocab=ids, merges=merges).backend_tokenizer.to_str()).encode()

    return MISTRAL.cached("sentencepiece.json", convert)


def tekken(size: int) -> Path:
    """The first `size` ranks of Mistral NeMo's byte-level tokenizer, with a few of its special tokens."""

    def convert(work: Path) -> bytes:
        from transformers.convert_slow_tokenizer import TikTokenConverter

        content = json.loads(published("tekken_240718.json"))
        ranks = {base64.b64decode(entry["token_bytes"]): entry["rank"] for entry in content["vocab"][:size]}
        lines = (b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in ranks.items())
        (work / "ranks").write_bytes(b"".join(lines))
        converter = TikTokenConverter(
            str(work / "ranks"), content["config"]["pattern"], extra_special_tokens=TEKKEN_SPECIALS
        )
        return str(converter.converted().to_str()).encode()

    return MISTRAL.cached(f"tekken-{size}.json", convert)


if __name__ == "__main__":
    print(sentencepiece())
