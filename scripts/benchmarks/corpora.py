"""Benchmark text, from Debian's packages."""

import gzip
import json
import random
from pathlib import Path

from harness import BenchError

DICTIONARY_PACKAGES = ["dict-gcide"]
TUTORIAL_PACKAGES = ["python3.11-doc"]
MIXED_PACKAGES = [*DICTIONARY_PACKAGES, "linux-doc-6.1", *TUTORIAL_PACKAGES]

UNSEEN_PACKAGES = ["dict-wn", "fortunes"]

DICTIONARY = Path("/usr/share/dictd/gcide.dict.dz")
MANUALS = [Path("/usr/share/doc/linux-doc-6.1/html"), Path("/usr/share/doc/python3.11/html")]
DOCUMENT_CHARACTERS = 100_000
PAGE_CHARACTERS = 4000
HELD_OUT_PAGES = 100


def require(path: Path) -> Path:
    if not path.exists():
        raise BenchError(f"{path} is missing; the corpus comes from {', '.join(MIXED_PACKAGES)}")
    return path


def dictionary() -> list[str]:
    """About 40 MB, cut into documents so that every peer can share them among its threads."""
    text = gzip.decompress(require(DICTIONARY).read_bytes()).decode(errors="replace")
    return [text[start : start + DOCUMENT_CHARACTERS] for start in range(0, len(text), DOCUMENT_CHARACTERS)]


def manual(folder: Path) -> list[str]:
    files = sorted(require(folder).rglob("*.rst.txt"))
    return [file.read_text(encoding="utf-8", errors="replace") for file in files]


def mixed() -> list[str]:
    """The dictionary and two manuals: about 75 MB."""
    return dictionary() + [page for folder in MANUALS for page in manual(folder)]


def tutorial() -> str:
    """Python's tutorial: prose with some code."""
    files = sorted(require(MANUALS[1] / "_sources/tutorial").glob("*.rst.txt"))
    return "".join(file.read_text(encoding="utf-8") for file in files)


def wordnet() -> str:
    """About 30 MB."""
    return gzip.decompress(DICTIONARY.with_name("wn.dict.dz").read_bytes()).decode(errors="replace")


def fortunes() -> str:
    """About 2.5 MB of short quotations."""
    files = sorted(Path("/usr/share/games/fortunes").glob("*.u8"))
    return "".join(file.read_text(encoding="utf-8") for file in files)


def split_pages(text: str) -> tuple[list[str], list[str]]:
    """Those to train on and those held out. They are shuffled, so a few are a fair sample of the text."""
    pages = [text[start : start + PAGE_CHARACTERS] for start in range(0, len(text), PAGE_CHARACTERS)]
    random.Random(0).shuffle(pages)
    return pages[HELD_OUT_PAGES:], pages[:HELD_OUT_PAGES]


def write_jsonl(documents: list[str], file: Path) -> Path:
    with file.open("w", encoding="utf-8") as stream:
        stream.writelines(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in documents)
    return file
