#!/usr/bin/env python3
"""Checks WordPiece against tokenizers and transformers. Usage: wordpiece_check.py BIN_FOLDER [--all]

--all takes the whole encode corpus and every code point, in several minutes. Otherwise it samples each.
"""

import json
import random
import shutil
import subprocess
import sys
import tempfile
import unicodedata
from itertools import pairwise
from pathlib import Path

import tokenizers
import transformers
from huggingface_hub import snapshot_download
from tokenizers import AddedToken, models, normalizers, pre_tokenizers

sys.path.insert(0, str(Path(__file__).parents[2] / "scripts/benchmarks"))
import corpora

ALL = "--all" in sys.argv
PUBLISHED = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
]
MPNET = "sentence-transformers/all-mpnet-base-v2"
FILES = ["tokenizer*.json", "special_tokens_map.json", "vocab.txt", "config.json"]
CHARACTERS = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]
ASSIGNED = [each for each in CHARACTERS if unicodedata.category(each) not in ("Cn", "Co")]
FRAGMENTS = [*"    \n\r\t\0\x0b\x1c\x7f\x85\xa0\xad\u200d\u2028\u3000\ufeff\ufffd.,!?'#$-=\u0338"]
FRAGMENTS += [*"\u0130\u0131\u1e9e", "COVID-19", "new  York"]
FRAGMENTS += ["the", "The", "n't", "do not", "unaffable", "##ing", "Caf\xe9", "\u039f\u0394\u039f\u03a3"]
FRAGMENTS += ["[CLS]", "[SEP]", "[MASK]", "[mask]", "[UNK]", "<mask>", "<UNK>", "</s>"]
FRAGMENTS += ["New York", "\u4e2d\u6587", "\ud55c\uad6d\uc5b4", "\U0001d16d", "\U0001d165", "\ufb01"]


def dew(*arguments, given=None):
    tool = Path(sys.argv[1]) / "dew-tokenize"
    result = subprocess.run([tool, *arguments], input=given, check=False, capture_output=True)
    if result.returncode != 0:
        sys.exit(result.stderr.decode())
    return result.stdout.decode()


def random_texts(count):
    draw = random.Random(0)
    marks = [each for each in ASSIGNED[:30000] if unicodedata.combining(each)]
    pools = [FRAGMENTS] * 6 + [marks, ASSIGNED[:1500], ASSIGNED[:12000], ASSIGNED, CHARACTERS]
    texts = [
        "".join(draw.choice(draw.choice(pools)) for _ in range(draw.randrange(30))) for _ in range(count)
    ]
    long_words = [letter * length for letter in "a\xe9\u044f\ud55c" for length in (33, 34, 100, 101, 5000)]
    return [*texts, *long_words, "".join(texts) * 2]  # the last has several blocks


def dew_ids(tokenizer, texts, root):
    corpus = corpora.write_jsonl(texts, root / "texts.jsonl")
    return dew("encode", "-t", tokenizer, corpus, "--allow-special").splitlines()


def compare(name, tokenizer, peer, texts, root):
    peer.no_truncation()
    peer.no_padding()
    for text, line in zip(texts, dew_ids(tokenizer, texts, root), strict=True):
        if peer.encode_batch_fast([text], add_special_tokens=False)[0].ids != list(map(int, line.split())):
            sys.exit(f"{name}: the ids differ for {text[:200]!a}")
    size = sum(len(text.encode()) for text in texts)
    print(f"{name}: the same ids for {len(texts)} texts, {size / 1e6:.1f} MB", flush=True)


def compare_decoding(name, tokenizer, peer):
    """Every id, after a first one that continues a word or is special."""
    for first, flags in (("##s", []), ("[UNK]", []), ("[UNK]", ["--keep-special"])):
        ids = [peer.token_to_id(first), *range(peer.get_vocab_size())]
        text = dew("decode", "-t", tokenizer, *flags, given=" ".join(map(str, ids)).encode())
        if text != peer.decode(ids, skip_special_tokens=not flags):
            sys.exit(f"{name}: decoding differs after {first} with {flags}")


def check_published(root, texts):
    documents = corpora.mixed()[:: 1 if ALL else 40]
    for model in PUBLISHED:
        file = shutil.copy(
            Path(snapshot_download(model, allow_patterns=FILES)) / "tokenizer.json", root / "t.json"
        )
        peer = tokenizers.Tokenizer.from_file(str(file))
        compare(model, file, peer, texts + documents, root)
        compare_decoding(model, file, peer)


def check_folder(name, folder, texts, root):
    """Also the tokenizer.json that dew writes for it, with the template for pairs."""
    peer = transformers.AutoTokenizer.from_pretrained(folder)
    compare(name, folder, peer.backend_tokenizer, texts, root)
    compare_decoding(name, folder, peer.backend_tokenizer)
    info = json.loads(dew("info", folder, "--json"))
    if [info["bos"]["id"], info["eos"]["id"]] != [peer.cls_token_id, peer.sep_token_id]:
        sys.exit(f"{name}: BOS and EOS are not CLS and SEP")
    written = tokenizers.Tokenizer.from_str(dew("convert", folder, "-o", "-", "--special", "<|new|>"))
    for pair in pairwise(texts[:200]):
        ours, theirs = written.encode(*pair), peer.backend_tokenizer.encode(*pair)
        if (ours.ids, ours.type_ids) != (theirs.ids, theirs.type_ids):
            sys.exit(f"{name}: the file that dew writes differs for {pair!a}")


def check_folders(root, texts):
    def changed(model, settings, without=()):
        folder = Path(tempfile.mkdtemp(dir=root))
        for file in Path(snapshot_download(model, allow_patterns=FILES)).iterdir():
            if any(file.match(pattern) for pattern in FILES) and file.name not in without:
                shutil.copyfile(file, folder / file.name)
        config = folder / "tokenizer_config.json"
        config.write_text(json.dumps(json.loads(config.read_bytes()) | settings))
        return folder

    minilm, cased, _ = PUBLISHED
    bare = ["tokenizer.json"]
    distil = {"tokenizer_class": "DistilBertTokenizerFast", "strip_accents": False}
    cases = {
        "vocab.txt": changed(minilm, {}, bare),
        "vocab.txt, cased": changed(cased, {"strip_accents": True, "tokenize_chinese_chars": False}, bare),
        "vocab.txt and its class alone": changed(
            minilm, distil, [*bare, "config.json", "special_tokens_map.json"]
        ),
        "settings against tokenizer.json": changed(cased, {"do_lower_case": True}),
        "a generic class": changed(
            minilm, {"do_lower_case": False, "tokenizer_class": "PreTrainedTokenizerFast"}
        ),
        "MPNet": changed(MPNET, {}),
    }
    grown = transformers.AutoTokenizer.from_pretrained(cases["vocab.txt"])
    grown.add_tokens(
        ["COVID-19", "New York", "\u4e2d\u6587", AddedToken("Caf\xe9", normalized=False), "\xb5"]
    )
    grown.save_pretrained(root / "grown")
    for name, folder in (cases | {"added tokens": root / "grown"}).items():
        check_folder(name, folder, texts, root)


def check_code_points(root, texts):
    """Each character is a token here, so the ids show what the normalizer made of it. The marks around it
    show its combining class. A word of over five characters is unknown, which shows where words end."""
    swept = CHARACTERS if ALL else CHARACTERS[:0x2400] + ASSIGNED[::13] + CHARACTERS[::499]
    vocab = {each: index for index, each in enumerate(["[UNK]", *(CHARACTERS if ALL else ASSIGNED)])}
    words = [f"\U0001d16d{each}\U0001d165 aaa{each}aaa " for each in swept]
    sweep = ["".join(words[first : first + 16]) for first in range(0, len(words), 16)]
    pipelines = {
        "uncased": [normalizers.BertNormalizer()],
        "NFD, Lowercase": [normalizers.NFD(), normalizers.Lowercase()],
        "NFKC, StripAccents": [normalizers.NFKC(), normalizers.StripAccents()],
    }
    model = models.WordPiece(
        vocab, unk_token="[UNK]", continuing_subword_prefix="", max_input_chars_per_word=5
    )
    peer = tokenizers.Tokenizer(model)
    peer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    for name, steps in pipelines.items():
        peer.normalizer = normalizers.Sequence(steps)
        peer.save(str(root / "t.json"), pretty=False)
        compare(f"{name} on {len(swept)} code points", root / "t.json", peer, sweep + texts, root)


def main():
    transformers.logging.set_verbosity_error()
    with tempfile.TemporaryDirectory() as folder:
        texts = random_texts(2000)
        check_folders(Path(folder), texts[-500:-1])
        check_code_points(Path(folder), texts)
        check_published(Path(folder), texts)


if __name__ == "__main__":
    main()
