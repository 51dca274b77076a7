#!/usr/bin/env python3
"""Checks chat templates against transformers and llama.cpp. Usage: chat_check.py BIN_FOLDER"""

import contextlib
import http.client
import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import huggingface_hub
import transformers
from model_peers import CORPUS, Transformers, dew, require

BUILT_IN = ["plain", "ptf-chat", "chatml", "llama3"]
# llama.cpp knows the usual ends of a turn by name, so only this one shows that the file's id is what counts.
OVER = "<|over|>"
SPECIALS = [OVER, "<|system|>", "<|user|>", "<|assistant|>", "<|end|>", "<|im_start|>", "<|im_end|>"]
SPECIALS += ["<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
OWN = {
    "name": "own #}",
    "roles": {
        role: {"prefix": [{"special": f"<|{role}|>"}, "'\\ "], "suffix": [{"special": OVER}]}
        for role in ["system", "user", "assistant"]
    },
    "stop_tokens": [OVER],
    "default_system": 'It\'s "é" {{ x }} {% y %} #}\r\n\t\\n',
}
LESSONS = {"Who keeps the light?": "The keeper does.", "And the ships?": "Twelve wait beyond the reef."}


def conversation(*contents, system=None):
    opening = [] if system is None else [{"role": "system", "content": system}]
    return opening + [
        {"role": ["user", "assistant"][turn % 2], "content": content} for turn, content in enumerate(contents)
    ]


CONVERSATIONS = [
    conversation("What is the capital of France?"),
    conversation("\n It's 1234567 , naïve 日本語 🙂  ", "  Is it?\r\n\r\n", "{{ 'yes' }} \\ {% no %}\n"),
    conversation("Name a colour.", "Blue.", "Another?", system=" Answer in one word. "),
    [*conversation("Name a colour.", "Blue."), *conversation("Another?", system="Now in French.")],
]


def write_lines(path, conversations):
    path.write_text("".join(json.dumps({"messages": one}) + "\n" for one in conversations), encoding="utf-8")
    return path


def dew_chat(model, conversations, *options):
    lines = "".join(json.dumps({"messages": one}) + "\n" for one in conversations).encode()
    fixed = ["--messages", "-", "--show-prompt", "--greedy", "--device", "cpu"]
    return [
        json.loads(line) for line in dew("sample", "chat", model, *fixed, *options, stdin=lines).splitlines()
    ]


def compare_prompts(name, model, folder, conversations, *options, by_ids=True):
    """Returns dew's records."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    records = dew_chat(model, conversations, "--max-new-tokens", 1, *options)
    for messages, ours in zip(conversations, records, strict=True):
        text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        require(text == ours["prompt"], f"{name}: transformers renders {text!r}, and dew {ours['prompt']!r}")
        ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)[
            "input_ids"
        ]
        require(not by_ids or ids == ours["prompt_ids"], f"{name}: the ids of {text!r} differ")
    return records


def generate(peer, messages, count):
    inputs = peer.tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_dict=True, return_tensors="pt"
    )
    output = peer.model.generate(**inputs, do_sample=False, max_new_tokens=count)
    return output[0, inputs["input_ids"].shape[1] :].tolist()


class LlamaServer:
    """llama.cpp's server on a socket beside the file, since only its programs have its Jinja engine."""

    def __init__(self, file):
        self.address, self.log = str(file.with_suffix(".sock")), file.with_suffix(".log")
        program = Path(sys.prefix) / "bin/llama-server"
        options = ["--host", self.address, "--jinja", "--threads", "1", "--parallel", "1", "--no-warmup"]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen([program, "-m", file, *options], stdout=log, stderr=log)

    def close(self):
        self.process.kill()
        self.process.wait()

    def post(self, path, **body):
        deadline = time.monotonic() + 300
        while self.process.poll() is None and time.monotonic() < deadline:
            with (
                contextlib.suppress(FileNotFoundError, ConnectionError),
                socket.socket(socket.AF_UNIX) as line,
            ):
                line.connect(self.address)
                connection = http.client.HTTPConnection("localhost")
                connection.sock = line
                connection.request("POST", path, json.dumps(body))
                response = connection.getresponse()
                if response.status != http.client.SERVICE_UNAVAILABLE:  # while it loads
                    answer = json.load(response)
                    require(response.status == http.client.OK, f"llama.cpp answers {answer}")
                    return answer
            time.sleep(0.05)
        sys.exit(f"llama.cpp does not answer: {self.log.read_text(errors='replace')[-2000:]}")

    def reply(self, messages, count):
        return self.post("/v1/chat/completions", messages=messages, temperature=0, max_tokens=count)


def check_published():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    files = ["config.json", "generation_config.json", "tokenizer*.json", "model.safetensors"]
    folder = Path(huggingface_hub.snapshot_download(name, allow_patterns=files))
    found = json.loads(dew("ckpt", "info", folder, "--json"))["config"]["chat_template"]
    require("SmolLM" in found["jinja"], f"{name} is taken for {found}")
    compare_prompts(name, folder, folder, CONVERSATIONS)
    peer, ours = Transformers(folder), dew_chat(folder, CONVERSATIONS[:1])[0]
    drawn = generate(peer, CONVERSATIONS[0], 40)
    require(
        drawn == [*ours["ids"], peer.tokenizer.eos_token_id], f"{name}: the replies differ: {ours['text']}"
    )
    print(f"{name}: the same prompt ids, and the same reply: {ours['text']!r}")


def train_assistant(scratch):
    tokenizer, template, config = scratch / "tok.json", scratch / "own.json", scratch / "config.json"
    specials = [word for special in SPECIALS for word in ["--special", special]]
    dew("tokenize", "train", CORPUS, "-o", tokenizer, "--vocab-size", 420, *specials)
    template.write_text(json.dumps(OWN), encoding="utf-8")
    talks = write_lines(scratch / "talks.jsonl", [conversation(*lesson) for lesson in LESSONS.items()] * 4)
    options = ["--template", template, "--context", 256, "--ratios", 1]
    dew("window", "chat", talks, "-t", tokenizer, "-o", scratch / "data", *options)
    settings = {"model": {"layers": 2, "width": 64}, "train": {"steps": 120, "batch": 2}}
    config.write_text(json.dumps(settings), encoding="utf-8")
    dew("train", config, "--data", scratch / "data", "-o", scratch / "run", "--device", "cpu")
    return scratch / "run"


def export(model, form, path, *options):
    dew("ckpt", "export", model, "--format", form, "-o", path, *options)
    return path


def check_end_of_turn(run, scratch):
    questions = [conversation(question) for question in LESSONS]
    peer = Transformers(export(run, "hf", scratch / "taught"))
    with contextlib.closing(LlamaServer(export(run, "gguf", scratch / "taught.gguf"))) as server:
        for messages, lesson, ours in zip(questions, LESSONS.values(), dew_chat(run, questions), strict=True):
            require((ours["text"], ours["finish_reason"]) == (lesson, "stop"), f"dew replies {ours}")
            drawn = generate(peer, messages, 60)
            require(
                drawn == ours["ids"] + peer.ids(OVER),
                f"transformers replies {peer.tokenizer.decode(drawn)!r}",
            )
            reply = server.reply(messages, 60)
            found = (reply["choices"][0]["message"]["content"], reply["usage"]["completion_tokens"])
            require(found == (lesson, len(drawn)), f"llama.cpp replies {reply}")
    print("a chat-tuned model gives its reply in both, and stops at the end of its turn")


def check_exported(run, scratch):
    for name in ["own", *BUILT_IN]:
        options = [] if name == "own" else ["--template", name]
        by_ids = name != "plain"  # its turns are parted by text alone, which may merge across them
        folder = export(run, "hf", scratch / name, *options)
        records = compare_prompts(name, run, folder, CONVERSATIONS, *options, by_ids=by_ids)
        # transformers saves the template as a file of its own.
        before = json.loads(dew("ckpt", "info", folder, "--json"))["config"]["chat_template"]
        transformers.AutoTokenizer.from_pretrained(folder).save_pretrained(folder)
        after = json.loads(dew("ckpt", "info", folder, "--json"))["config"]["chat_template"]
        require(before == after and before["name"].startswith(name), f"{name} comes back as {after}")

        with contextlib.closing(
            LlamaServer(export(run, "gguf", scratch / f"{name}.gguf", *options))
        ) as server:
            for messages, ours in zip(CONVERSATIONS, records, strict=True):
                text = server.post("/apply-template", messages=messages)["prompt"]
                require(text == ours["prompt"].removeprefix("<bos>"), f"{name}: llama.cpp renders {text!r}")
                ids = server.post("/tokenize", content=text, add_special=True)["tokens"]
                count = server.reply(messages, 1)["usage"]["prompt_tokens"]
                require(
                    not by_ids or (ids, count) == (ours["prompt_ids"], len(ids)),
                    f"{name}: llama.cpp has {ids}",
                )
        print(f"{name}: the same text{' and ids' if by_ids else ''} in transformers and llama.cpp")


def check_imported(run, scratch):
    folder = export(run, "hf", scratch / "foreign")
    samples = [
        path for path in sorted((CORPUS.parents[1] / "fuzz/jinja").iterdir()) if "bad-" not in path.name
    ]
    for sample in samples:
        shutil.copy(sample, folder / "chat_template.jinja")
        has_system = sample.name != "own-frames"
        compare_prompts(sample.name, folder, folder, CONVERSATIONS if has_system else CONVERSATIONS[:2])
    print(f"{len(samples)} templates written in Jinja give transformers' ids")


def main():
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        run = train_assistant(scratch)
        check_exported(run, scratch)
        check_end_of_turn(run, scratch)
        check_imported(run, scratch)
    check_published()


if __name__ == "__main__":
    main()
