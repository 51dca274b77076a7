#!/usr/bin/env python3
"""Checks SentencePiece-style tokenizers, and the other forms of the model families, against Hugging Face and
llama.cpp. Usage: sentencepiece_check.py BIN_FOLDER
"""

import ctypes
import json
import random
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import tokenizers
import torch
import transformers
from chat_check import conversation
from model_peers import CORPUS, LlamaCpp, dew, require
from tokenizer_forms import (
    LEGACY,
    MARK,
    PHI3_NAMES,
    byte_level_forms,
    mistral_tokenizer,
    sentencepiece_forms,
    with_tokens,
)
from tokenizers_check import write_corpus

FRAGMENTS = [*" \n\r\t\xa0\u3000\0.>1\xe9\u65e5\U0001f642", " ", "  ", " " * 17, "\n\n", MARK, MARK * 2]
FRAGMENTS += ["the", "ing", "</", "<0x41>", "<s>", "</s>", "<unk>", "<|end|>", "<eos>", "<tag>", "New York"]
CONVERSATIONS = [
    conversation("What is it?"),
    conversation(" \n Spaces,  naïve 日本語 🙂 ", "\n Yes. ", "And?\n"),
    conversation("Name a colour.", "Blue.", "Another?", system=" Be brief. "),
]


def sample_texts():
    draw = random.Random(0)
    planes = [range(0x250), range(0x3000), range(0x4E00, 0x5200), range(0xE000, 0x110000)]
    texts = [CORPUS.read_text(encoding="utf-8"), " " * 300 + "x", "=" * 300, "a> </b> of the end.\n\n"]
    texts += ["".join(draw.choices(FRAGMENTS, k=draw.randrange(12))) for _ in range(1000)]
    for _ in range(300):
        plane = draw.choice(planes)
        texts.append("".join(chr(draw.choice(plane)) + draw.choice(["", *FRAGMENTS[:2]]) for _ in range(30)))
    return [*texts, "".join(texts) * 2]  # the last is several blocks


class Samples:
    def __init__(self, scratch, texts):
        self.scratch, self.texts = Path(tempfile.mkdtemp(dir=scratch)), texts
        self.corpus = write_corpus(texts, self.scratch)

    def ids(self, tokenizer):
        lines = dew("tokenize", "encode", "-t", tokenizer, self.corpus, "--allow-special").splitlines()
        return [[int(word) for word in line.split()] for line in lines]

    def compare(self, name, tokenizer, encode):
        rows = self.ids(tokenizer)
        for text, ours in zip(self.texts, rows, strict=True):
            theirs = encode(text)
            require(ours == theirs, f"{name}: {text[:200]!r} is {theirs[:50]}, and in dew {ours[:50]}")
        return rows


def compare_text(name, tokenizer, peer, ids):
    for keeps in [False, True]:
        flags = ["--keep-special"] if keeps else []
        packed = struct.pack(f"<{len(ids)}I", *ids)
        ours = dew("tokenize", "decode", "-t", tokenizer, "--format", "u32", *flags, stdin=packed).decode()
        theirs = peer.decode(ids, skip_special_tokens=not keeps)
        require(ours == theirs, f"{name}: the text is {theirs[:80]!r}, and in dew {ours[:80]!r}")


def check_files(forms, samples):
    for name, content in forms.items():
        file = samples.scratch / "form.json"
        file.write_text(json.dumps(content), encoding="utf-8")
        peer = tokenizers.Tokenizer.from_file(str(file))
        rows = samples.compare(
            name, file, lambda text, peer=peer: peer.encode(text, add_special_tokens=False).ids
        )
        for ids in [rows[-1], rows[1], [1, *rows[3]]]:
            compare_text(name, file, peer, ids)
    print(f"{len(forms)} forms have tokenizers' ids for {len(samples.texts)} texts, and its text")


def write_folder(scratch, content, settings, model_type="llama", template=None):
    """A tiny model of that tokenizer. Only a Llama has weights."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    size = max(*content["model"]["vocab"].values(), *(token["id"] for token in content["added_tokens"])) + 1
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1}
    if model_type == "llama":
        torch.manual_seed(0)
        config = transformers.LlamaConfig(vocab_size=size + 2, tie_word_embeddings=True, **sizes)
        transformers.LlamaForCausalLM(config).save_pretrained(folder)
    else:
        (folder / "config.json").write_text(json.dumps({"model_type": model_type, "vocab_size": size}))
    (folder / "tokenizer.json").write_text(json.dumps(content), encoding="utf-8")
    settings = settings | ({"chat_template": template} if template else {})
    (folder / "tokenizer_config.json").write_text(json.dumps(settings), encoding="utf-8")
    return folder


def auto_encoder(folder):
    peer = transformers.AutoTokenizer.from_pretrained(folder)
    return peer, lambda text: peer.encode(text, add_special_tokens=False)


def check_classes(forms, samples):
    llama = {"tokenizer_class": "LlamaTokenizer"}
    folders = {
        "Llama's class": (forms["Llama 2"], llama, "llama"),
        "legacy": (forms["Llama 2"], llama | {"legacy": True}, "llama"),
        "no prefix space": (forms["Llama 2"], llama | {"add_prefix_space": False}, "llama"),
        "Mistral, whose class is ignored": (forms["Llama 2"], llama, "mistral"),
        "Phi-3, whose class is ignored": (forms["Phi-3"], llama, "phi3"),
        "Gemma's class": (forms["Gemma"] | LEGACY, {}, "gemma3_text"),
    }
    for name, (content, settings, model_type) in folders.items():
        folder = write_folder(samples.scratch, content, settings, model_type)
        peer, encode = auto_encoder(folder)
        compare_text(name, folder, peer, samples.compare(name, folder, encode)[1])
        if name == "legacy":
            exported = samples.scratch / "exported"
            dew("ckpt", "export", folder, "--format", "hf", "-o", exported)
            samples.compare("the export", folder, auto_encoder(exported)[1])
    print(f"{len(folders)} folders have AutoTokenizer's ids and text")


def turns(user, assistant, opening="", prompt="", ending=""):
    """A template in Jinja. Each frame has {} for the content."""
    frames = [repr(frame).replace("{}", "' + message.content + '") for frame in [user, assistant]]
    return (
        f"{{{{ {opening!r} }}}}{{% for message in messages %}}"
        f"{{% if message.role == 'user' %}}{{{{ {frames[0]} }}}}"
        f"{{% else %}}{{{{ {frames[1]} }}}}{{% endif %}}{{% endfor %}}"
        f"{{{{ {prompt!r} if add_generation_prompt else {ending!r} }}}}"
    )


def check_chat(forms, scratch):
    zephyr = turns("<|user|>\n{}</s>\n", "<|assistant|>\n{}</s>\n", prompt="<|assistant|>\n")
    mistral = turns(" [INST] {} [/INST]", " {}</s>", opening="<s>")
    phi = turns("<|user|>\n{}<|end|>\n", "<|assistant|>\n{}<|end|>\n", "<s>", "<|assistant|>\n", "</s>")
    gemma = turns(
        "<start_of_turn>user\n{}<end_of_turn>\n",
        "<start_of_turn>model\n{}<end_of_turn>\n",
        "<bos>",
        "<start_of_turn>model\n",
    )
    joins_system = (
        "{{ bos_token }}{% set ns = namespace(lead='') %}{% for message in messages %}"
        "{% if message.role == 'system' %}{% set ns.lead = message.content + '\n\n' %}"
        "{% elif message.role == 'user' %}[INST] {{ ns.lead + message.content }} [/INST]"
        "{% set ns.lead = '' %}{% else %} {{ message.content | trim }}</s>{% endif %}{% endfor %}"
    )
    both_sides = with_tokens(forms["Phi-3"], PHI3_NAMES, special=True, lstrip=True, rstrip=True)
    cases = {
        "TinyLlama": (forms["Mistral"], zephyr),
        "TinyLlama, legacy": (forms["Llama 2"], zephyr),
        "Mistral": (forms["Mistral"], mistral),
        "a joined system message": (forms["Llama 2"], joins_system),
        "Phi-3": (forms["Phi-3"], phi),
        "lstrip and rstrip": (both_sides, phi),
        "Gemma": (forms["Gemma"], gemma),
    }
    for name, (content, template) in cases.items():
        conversations = CONVERSATIONS if template == joins_system else CONVERSATIONS[:2]
        lines = "".join(json.dumps({"messages": one}) + "\n" for one in conversations).encode()
        markers = ["<bos>", "<eos>"] if name == "Gemma" else ["<s>", "</s>"]
        settings = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": markers[0],
            "eos_token": markers[1],
        }
        folder = write_folder(scratch, content, settings, template=template)
        peer = transformers.AutoTokenizer.from_pretrained(folder)
        options = ["--messages", "-", "--show-prompt", "--greedy", "--max-new-tokens", 1, "--device", "cpu"]
        records = dew("sample", "chat", folder, *options, stdin=lines).splitlines()
        for messages, line in zip(conversations, records, strict=True):
            ours = json.loads(line)["prompt_ids"]
            theirs = peer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
            require(ours == theirs, f"{name}: the prompt is {theirs}, and in dew {ours}")
    print(f"{len(cases)} chat templates give apply_chat_template's ids")


def llama_encoder(file):
    llama = LlamaCpp(file)

    def encode(text):
        encoded = text.encode()
        ids = (ctypes.c_int32 * (2 * len(encoded) + 2))()
        return ids[
            : llama.library.llama_tokenize(
                llama.vocabulary, encoded, len(encoded), ids, len(ids), False, True
            )
        ]

    return encode


def check_gguf(forms, samples, plain):
    """llama.cpp gives an export's ids, at least on plain text, and dew reads the file as llama.cpp does."""
    for name, content in forms.items():
        folder = write_folder(samples.scratch, content, {"tokenizer_class": "PreTrainedTokenizerFast"})
        file = folder / "model.gguf"
        dew("ckpt", "export", folder, "--format", "gguf", "-o", file)
        encode, is_sentencepiece = llama_encoder(file), content["model"].get("byte_fallback")
        (samples if name == "Llama 2" else plain).compare(f"{name} in llama.cpp", folder, encode)
        (samples if is_sentencepiece else plain).compare(f"{name} from GGUF", file, encode)
        if name == "Phi-3":
            require(encode("<|user|>\n a") == encode("<|user|>a"), "Phi-3: llama.cpp strips nothing")
    print(f"{len(forms)} forms have llama.cpp's ids as GGUF, in both directions")


def check_foreign_gguf(samples):
    """SentencePiece's own scores and types, as llama.cpp's converter writes them. Runs of spaces tie."""
    pieces = mistral_tokenizer.pieces()
    file = samples.scratch / "vocabulary.gguf"
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_tokenizer_model("llama")
    writer.add_token_list([entry.piece for entry in pieces])
    writer.add_token_scores([entry.score for entry in pieces])
    writer.add_token_types([entry.type for entry in pieces])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    command = [
        Path(sys.prefix) / "bin/llama-tokenize",
        "-m",
        file,
        "--stdin",
        "--ids",
        "--no-bos",
        "--no-escape",
    ]
    printed = subprocess.run(
        command, input=samples.texts[-1].encode(), capture_output=True, check=True
    ).stdout
    require(
        samples.ids(file)[-1] == json.loads(printed), "a foreign GGUF file has other ids in llama-tokenize"
    )
    print("a foreign GGUF vocabulary has llama-tokenize's ids")


def main():
    forms, byte_level = sentencepiece_forms(), byte_level_forms()
    lines = CORPUS.read_text(encoding="utf-8").splitlines()
    plain_texts = [line for line in lines if line[:1].isalnum() and "<" not in line]
    plain_texts += ["It's 1234567, naïve 日本語 🙂 CamelCase\n\n\n" + " " * 40 + "a> </b> of the end.\n\t/x"]
    with tempfile.TemporaryDirectory() as scratch:
        samples, plain = Samples(scratch, sample_texts()), Samples(scratch, plain_texts)
        check_files(forms | byte_level, samples)
        check_classes(forms, Samples(scratch, samples.texts[:300]))
        check_chat(forms, scratch)
        exported = {name: forms[name] for name in ["Mistral", "Llama 2", "Phi-3", "Gemma"]}
        # llama.cpp's rstrip takes only ASCII's white space.
        ascii_spaced = [text.replace("\xa0", " ").replace("\u3000", " ") for text in samples.texts[:1000]]
        check_gguf(exported | byte_level, Samples(scratch, ascii_spaced), plain)
        check_foreign_gguf(samples)


if __name__ == "__main__":
    main()
