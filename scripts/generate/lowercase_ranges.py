#!/usr/bin/env python3
"""Prints libcore/tokenizer/unicode/lowercase_ranges.inc: how Hugging Face's tokenizers lower-cases."""

import sys

import tokenizers

SURROGATES = range(0xD800, 0xE000)
RANGES_PER_LINE = 8


def offsets() -> list[tuple[int, int]]:
    """A capital, and what to add to it and to each capital up to the next entry."""
    lower = tokenizers.normalizers.Lowercase().normalize_str
    found: list[tuple[int, int]] = []
    for code in (code for code in range(sys.maxunicode + 1) if code not in SURROGATES):
        offset = ord(lower(chr(code))[0]) - code
        if offset != 0 and (not found or found[-1][1] != offset):
            found.append((code, offset))
    return found


def main() -> None:
    entries = [f"{{0x{code:x},{offset}}}," for code, offset in offsets()]
    print(f"// Written by scripts/generate/lowercase_ranges.py with tokenizers {tokenizers.__version__}.")
    for first in range(0, len(entries), RANGES_PER_LINE):
        print("".join(entries[first : first + RANGES_PER_LINE]))


if __name__ == "__main__":
    main()
