#!/usr/bin/env python3
"""Prints libcore/tokenizer/unicode/trait_runs.inc: what Hugging Face's steps for BERT look for."""

import sys

from runs import print_runs
from tokenizers import normalizers, pre_tokenizers

SURROGATES = range(0xD800, 0xE000)
BERT_OPTIONS = ["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"]


def bert_with_only(option: str) -> normalizers.Normalizer:
    return normalizers.BertNormalizer(**{each: each == option for each in BERT_OPTIONS})


def classify() -> list[str]:
    """One byte per code point, with the bits of CharacterTraits in libcore/tokenizer/unicode/traits.h."""
    clean, chinese, accents, lower = (bert_with_only(option).normalize_str for option in BERT_OPTIONS)
    marks = normalizers.StripAccents().normalize_str
    nfd, nfkd = normalizers.NFD().normalize_str, normalizers.NFKD().normalize_str
    split = pre_tokenizers.BertPreTokenizer().pre_tokenize_str

    def traits(character: str) -> int:
        pieces = len(split(f"a{character}a"))
        found = [
            pieces == 2,
            pieces == 3,
            not clean(character),
            chinese(character) != character,
            not accents(character),
            not marks(character),
            lower(character) != character,
            nfkd(character) != nfd(character),
        ]
        return sum(1 << bit for bit, has in enumerate(found) if has)

    return [f"\\x{0 if code in SURROGATES else traits(chr(code)):x}" for code in range(sys.maxunicode + 1)]


if __name__ == "__main__":
    print_runs(classify(), __file__)
