#!/usr/bin/env python3
"""Checks encoders, classifiers and embedders, and their exports, against transformers and ONNX Runtime.

Usage: encoders_check.py BIN_FOLDER

conda-forge's sentence-transformers needs an older transformers, so its modules are repeated here. Where it is
installed, it is run as well.
"""

import contextlib
import csv
import importlib.util
import json
import random
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import huggingface_hub
import numpy
import onnxruntime
import safetensors.numpy
import tokenizers
import torch
import transformers
from model_peers import gap, require
from PIL import Image

RELEASE = Path(__file__).parents[1] / "data/releases/0.1"
TOLERANCE = 1e-4
WORDS = ["my", "card", "was", "lost", "late", "never", "came", "fee", "rate", "top", "up", "good", "bad"]
TEXTS = [
    "My card never came.",
    "Café fee?",
    "good",
    "A gorgeous, witty film — 東京 never looked so good!",
    " ".join(WORDS * 22),  # most of the models cut it
]
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.2}
TEXT_SIZES = {"vocab_size": 64, "max_position_embeddings": 48}
TINY = {
    "bert": transformers.BertConfig(**SIZES, **TEXT_SIZES, intermediate_size=48),
    "distilbert": transformers.DistilBertConfig(**SIZES, **TEXT_SIZES, hidden_dim=48),
    "vit": transformers.ViTConfig(**SIZES, intermediate_size=48, image_size=16, patch_size=4),
    "dinov2": transformers.Dinov2Config(**SIZES, image_size=24, patch_size=4, layerscale_value=0.7),
}
LORA = ["train.lora.rank=2"]
# The base, the label's column or the pictures' dataset, and settings.
TEXT_RUNS = [
    ("bert", "one", []),
    ("bert-head", "number", LORA),
    ("distilbert", "several", []),
    ("distilbert-head", "one", LORA),
]
IMAGE_RUNS = [
    ("vit", "like-vit", ["model.image_size=24"]),
    ("vit-head", "like-vit", LORA),
    ("dinov2", "like-dinov2", []),
    ("dinov2-head", "grey", LORA),
]
largest = defaultdict(float)


def dew(tool, *arguments, status=0):
    """Its output, or its error where it is to fail. Warnings of cut texts are dropped."""
    command = [sys.argv[1] / f"dew-{tool}", *map(str, arguments), "--quiet"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    require(done.returncode == status, f"{command} exits {done.returncode}: {done.stderr}")
    return done.stderr if status else done.stdout


def agree(kind, name, ours, theirs, tolerance=TOLERANCE):
    require(ours.shape == theirs.shape, f"{name}: {kind}: the shapes are {ours.shape} and {theirs.shape}")
    difference = gap(ours, theirs) / max(1, numpy.abs(theirs).max() / 10)  # a number has its own unit
    require(difference < tolerance, f"{name}: {kind}: they differ by {difference:.2e}")
    largest[kind] = max(largest[kind], difference)


def read_json(path):
    return json.loads(Path(path).read_text())


def sample(command, model, inputs, *options):
    printed = dew("sample", command, model, *inputs.arguments, "--device", "cpu", "--json", *options)
    return [json.loads(line) for line in printed.splitlines()]


def dew_vectors(model, inputs):
    return numpy.array([line["embedding"] for line in sample("embed", model, inputs)])


def dew_predictions(model, inputs, classes):
    """The logarithm of each class's probability, or the number."""
    if not classes:
        return numpy.array([[line["label"]] for line in sample("predict", model, inputs)])
    lines = sample("predict", model, inputs, "--probabilities")
    return numpy.log([[line[f"label={name}"] for name in classes] for line in lines])


def load(auto_class, folder):
    model, loading = auto_class.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    # No vector passes through a bare model's pooler.
    loading["missing_keys"] = [key for key in loading["missing_keys"] if not key.startswith("pooler.")]
    require(not any(loading.values()), f"{folder}: transformers did not load it whole: {loading}")
    named = read_json(folder / "config.json")["architectures"]
    require(named == [type(model).__name__], f"{folder}: names the class {named}")
    return model


class Texts:
    classifier = transformers.AutoModelForSequenceClassification

    def __init__(self):
        Path("texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in TEXTS))
        self.arguments = ["texts.jsonl"]

    def prepare(self, folder, prompt="", length=None):
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        texts = [prompt + text for text in TEXTS]
        return tokenizer(texts, padding=True, truncation=True, max_length=length, return_tensors="pt")

    def vectors(self, folder):
        modules = [module["type"].split(".")[-1] for module in read_json(folder / "modules.json")]
        pooling = read_json(folder / "1_Pooling/config.json")
        whole = read_json(folder / "config_sentence_transformers.json")
        prompt = whole.get("prompts", {}).get(whole.get("default_prompt_name"), "")
        batch = self.prepare(
            folder, prompt, read_json(folder / "sentence_bert_config.json")["max_seq_length"]
        )
        skipped = 0
        if prompt and not pooling.get("include_prompt", True):
            skipped = len(transformers.AutoTokenizer.from_pretrained(folder)(prompt)["input_ids"]) - 1
        modes = {
            "cls_token": lambda rows: rows[0],
            "max_tokens": lambda rows: rows[skipped:].amax(0),
            "mean_tokens": lambda rows: rows[skipped:].mean(0),
            "mean_sqrt_len_tokens": lambda rows: rows[skipped:].sum(0) / (len(rows) - skipped) ** 0.5,
            "lasttoken": lambda rows: rows[-1],
        }
        pools = [pool for mode, pool in modes.items() if pooling.get(f"pooling_mode_{mode}")]
        hidden = load(transformers.AutoModel, folder)(**batch).last_hidden_state
        texts = [rows[mask == 1] for rows, mask in zip(hidden, batch["attention_mask"], strict=True)]
        vectors = torch.stack([torch.cat([pool(rows) for pool in pools]) for rows in texts])
        vectors = torch.nn.functional.normalize(vectors) if "Normalize" in modules else vectors
        vectors = vectors[:, : whole.get("truncate_dim")].numpy()
        if importlib.util.find_spec("sentence_transformers"):
            model = importlib.import_module("sentence_transformers").SentenceTransformer(str(folder))
            agree("sentence-transformers", folder, model.encode(TEXTS), vectors)
        return vectors

    def feeds(self, metadata):
        """Padded on the right, and on the left."""
        tokenizer = tokenizers.Tokenizer.from_str(metadata["tokenizer.json"])
        prompt = json.loads(metadata["dew"])["prompt"]
        for _ in range(2):
            batch = tokenizer.encode_batch([prompt + text for text in TEXTS])
            yield {
                "input_ids": numpy.array([text.ids for text in batch]),
                "attention_mask": numpy.array([text.attention_mask for text in batch]),
            }
            tokenizer.enable_padding(direction="left")


class Pictures:
    classifier = transformers.AutoModelForImageClassification

    def __init__(self, name, shapes):
        """Smooth noise, as `name`/N.png."""
        Path(name).mkdir()
        self.arguments = [f"{name}/{index:02}.png" for index in range(len(shapes))]
        for index, (path, (height, width, *colour)) in enumerate(zip(self.arguments, shapes, strict=True)):
            noise = numpy.random.default_rng(index).integers(0, 256, (7, 9, *colour), numpy.uint8)
            Image.fromarray(noise).resize((width, height)).save(path)

    def prepare(self, folder):
        kind = read_json(folder / "preprocessor_config.json")["image_processor_type"].removesuffix("Pil")
        processor = getattr(transformers, f"{kind}Pil").from_pretrained(folder)  # these need no torchvision
        return processor([Image.open(path) for path in self.arguments], return_tensors="pt")

    def vectors(self, folder):
        return load(transformers.AutoModel, folder)(**self.prepare(folder)).last_hidden_state[:, 0].numpy()

    def feeds(self, metadata):
        about = json.loads(metadata["dew"])
        yield {"pixels": numpy.stack([pixels_of(path, about) for path in self.arguments])}


def pixels_of(path, about):
    """As in docs/onnx.md."""
    width, height, channels = (about["image"][key] for key in ("width", "height", "channels"))
    picture = Image.open(path).convert("RGB" if channels == 3 else "L")
    size = width, height
    if about["fit"] == "crop" and about["short_side"]:
        size = [about["short_side"] * side // min(picture.size) for side in picture.size]
    picture = picture.resize(size, Image.Resampling[about["filter"].upper()])
    left, top = (size[0] - width) // 2, (size[1] - height) // 2
    return numpy.array(picture.crop((left, top, left + width, top + height))).reshape(height, width, channels)


class Clips:
    def __init__(self, name, shape):
        self.pixels = numpy.random.default_rng(0).integers(0, 256, shape, numpy.uint8)
        numpy.save(name, self.pixels)
        self.arguments = [name]

    def feeds(self, metadata):
        yield {"pixels": self.pixels}


def check_folder(kind, model, folder, inputs, tolerance=TOLERANCE):
    """What dew gives for `model`, against transformers on `folder`."""
    if "Classification" not in read_json(folder / "config.json")["architectures"][0]:
        return agree(kind, model, dew_vectors(model, inputs), inputs.vectors(folder), tolerance)
    peer = load(inputs.classifier, folder)
    config, outputs = peer.config, peer(**inputs.prepare(folder)).logits
    classes = [config.id2label[index] for index in range(config.num_labels)]
    require(config.label2id == {name: index for index, name in enumerate(classes)}, f"{folder}: label2id")
    if config.problem_type == "regression":
        classes = []
    elif config.problem_type == "multi_label_classification":
        outputs = outputs.sigmoid().log()
    else:
        outputs = outputs.log_softmax(1)
    require(outputs.std(0).max() > 10 * TOLERANCE, f"{folder}: gives every input the same, so proves nothing")
    return agree(kind, model, dew_predictions(model, inputs, classes), outputs.numpy(), tolerance)


def check_onnx(model, inputs):
    dew("ckpt", "export", model, "--format", "onnx", "-o", "model.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession("model.onnx", options)
    metadata = session.get_modelmeta().custom_metadata_map
    about = json.loads(metadata["dew"])
    vectors = dew_vectors(model, inputs)
    is_classifier = about["objective"]["kind"] == "supervised"
    predictions = dew_predictions(model, inputs, about.get("classes")) if is_classifier else None
    for feed in inputs.feeds(metadata):
        outputs = dict(
            zip([port.name for port in session.get_outputs()], session.run(None, feed), strict=True)
        )
        agree("ONNX Runtime", model, vectors, outputs["embedding"])
        if "classes" in about:
            logits = torch.tensor(outputs["logits"])
            logs = logits.sigmoid().log() if about.get("several") else logits.log_softmax(1)
            agree("ONNX Runtime", model, predictions, logs.numpy())
            agree("ONNX Runtime", model, predictions, numpy.log(outputs["probabilities"]))
        elif is_classifier:
            agree("ONNX Runtime", model, predictions, outputs["prediction"][:, None])


def export(model, *options):
    dew("ckpt", "export", model, "--format", "hf", "-o", "export", *options)
    return Path("export")


def check_exports(model, inputs):
    check_folder("exports in transformers", model, export(model), inputs)
    check_onnx(model, inputs)


def check_published(texts):
    files = ["*.json", "vocab.txt", "model.safetensors"]
    photos = Pictures("photos", [(300, 451, 3), (97, 60)])
    for name, inputs in [
        ("sentence-transformers/all-MiniLM-L6-v2", texts),
        ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", texts),
        ("facebook/dinov2-small", photos),
    ]:
        folder = Path(huggingface_hub.snapshot_download(name, allow_patterns=files, ignore_patterns="onnx/*"))
        check_folder(name, folder, folder, inputs)


def save_tiny(name, has_head):
    torch.manual_seed(0)
    folder, config = Path(name + "-head" * has_head), TINY[name]
    config.num_labels = 3
    auto_class = (Pictures if hasattr(config, "patch_size") else Texts).classifier
    model = (auto_class if has_head else transformers.AutoModel).from_config(config)
    for weight in model.parameters():
        weight += 0.1 * torch.randn_like(weight)  # so that no bias is 0, and no gain 1
    model.save_pretrained(folder)
    if name == "vit":
        processor = transformers.ViTImageProcessorPil(size={"height": 16, "width": 16}, do_convert_rgb=True)
    elif name == "dinov2":
        processor = transformers.BitImageProcessorPil(size={"shortest_edge": 20}, crop_size=16)
    else:
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, "cafe", "##s", ".", "?", "find", ":"]
        vocab = {token: index for index, token in enumerate(tokens)}
        processor = transformers.BertTokenizer(vocab=vocab, model_max_length=48)
    processor.save_pretrained(folder)
    return folder


def check_tiny(texts, pictures):
    for name, config in TINY.items():
        inputs = pictures if hasattr(config, "patch_size") else texts
        trunk, classifier = save_tiny(name, False), save_tiny(name, True)
        if inputs is texts:
            add_sentence_files(trunk, ["mean_tokens"] if name == "bert" else ["cls_token", "max_tokens"])
        for folder in trunk, classifier:
            check_folder("tiny imports", folder, folder, inputs)
            dew("ckpt", "import", folder, "-o", "model.safetensors")
            check_exports("model.safetensors", inputs)
            before, after = (
                safetensors.numpy.load_file(each / "model.safetensors") for each in (folder, Path("export"))
            )
            require(
                all(numpy.array_equal(before[key], after[key]) for key in after), f"{folder}: weights changed"
            )


def add_sentence_files(folder, modes):
    steps = [("Transformer", ""), ("Pooling", "1_Pooling")]
    files = {
        "modules.json": [
            {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{step}"}
            for index, (step, path) in enumerate(steps)
        ],
        "1_Pooling/config.json": {"word_embedding_dimension": 32, "include_prompt": len(modes) > 1}
        | {"pooling_mode_mean_tokens": False}
        | {f"pooling_mode_{mode}": True for mode in modes},
        "sentence_bert_config.json": {"max_seq_length": 24},
        "config_sentence_transformers.json": {
            "prompts": {"query": "find: "},
            "default_prompt_name": "query",
            "truncate_dim": 32 * len(modes) - 4,
        },
    }
    (folder / "1_Pooling").mkdir()
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))


def train(name, config, data, base, settings):
    settings = ["train.steps=4", "train.batch=8", "optimizer.lr=0.01", *settings]
    options = [word for setting in settings for word in ("--set", setting)]
    options += ["--base", base] if base else []
    dew("train", config, "--data", data, "-o", name, "--device", "cpu", "--threads", 1, *options)
    return name


def write_rows(pictures):
    rng = random.Random(0)
    with Path("rows.csv").open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(["message", "file", "one", "several", "number"])
        for index, path in enumerate(pictures.arguments):
            text = " ".join(rng.choices(WORDS, k=rng.randint(2, 9)))
            label = ["cards", "fees", "café"][index % 3]
            rows.writerow([text, Path(path).name, label, "|".join(rng.sample("abcd", 2)), rng.gauss(70, 9)])


def check_tuned_texts(texts):
    for base, column, settings in TEXT_RUNS:
        kind = "class" if column == "one" else column
        labels = ["--field", "message", "--label-column", column, "--label-type", kind]
        dew("window", "text", "rows.csv", *labels, "-t", base, "--context", 20, "-o", f"{base}-data")
        check_exports(train(f"{base}-run", "classify", f"{base}-data", base, settings), texts)
    for dtype, tolerance in ("f16", 2e-3), ("bf16", 2e-2):
        check_folder(
            f"exports in {dtype}", "bert-run", export("bert-run", "--dtype", dtype), texts, tolerance
        )

    decoder = shutil.copytree(RELEASE / "runs/finished", "decoder")  # a LoRA run pins its base
    for name, base, settings in (
        ("bert", "bert", []),
        ("distilbert", "distilbert", LORA),
        ("decoder", decoder, LORA),
    ):
        labels = ["--field", "message", "--label-column", "one"]
        dew("window", "pairs", "rows.csv", *labels, "-t", base, "-o", f"{name}-pairs")
        check_exports(train(f"{name}-embedder", "embedder", f"{name}-pairs", base, settings), texts)
    check_onnx(train("decoder-run", "classify", "decoder-pairs", decoder, []), texts)
    check_onnx(RELEASE / "runs/reviews", texts)


def check_tuned_images(pictures):
    labels = ["--labels", "rows.csv", "--file-column", "file", "--label-column"]
    for name, column, options in [
        ("like-vit", "one", ["--like", "vit"]),
        ("like-dinov2", "number", ["--like", "dinov2"]),
        ("grey", "one", ["--size", 10, "--channels", 1]),
        ("oblong", "one", ["--size", "11x7"]),
    ]:
        dew("window", "images", "training", *labels, column, *options, "-o", name)
    # Where dew resizes twice, the image processor agrees for pictures of the dataset's size.
    exact = {"vit": Pictures("square", [(16, 16, 3)] * 3), "dinov2-head": Pictures("small", [(10, 10)] * 3)}
    for base, data, settings in IMAGE_RUNS:
        check_exports(train(f"{base}-run", "classify", data, base, settings), exact.get(base, pictures))

    new = ["model.layers=1", "model.width=32", "model.patch=3"]
    Path("scratch.json").write_text('{"objective": {"kind": "supervised"}}')
    check_onnx(train("new-run", "scratch.json", "oblong", None, new), Pictures("oblongs", [(7, 11, 3)] * 3))
    clips = Clips("clips.npy", (24, 3, 7, 5, 3))
    numpy.save("actions.npy", numpy.arange(24) % 2)
    dew("window", "images", "clips.npy", "--labels", "actions.npy", "-o", "clips")
    check_onnx(train("clip-run", "scratch.json", "clips", None, new), clips)
    check_onnx(RELEASE / "runs/jepa", Pictures("bars", [(8, 8)] * 3))


def check_inexpressible():
    """What transformers would compute otherwise."""
    labels = ["--labels", "rows.csv", "--file-column", "file", "--label-column", "one"]
    dew("window", "images", "training", *labels, "--size", 16, "--fit", "pad", "-o", "padded")
    for model, cause in [
        (train("mean-run", "classify", "bert-data", "bert", ["objective.pooling=mean"]), "objective.pooling"),
        (
            train("causal-run", "embedder", "bert-pairs", "bert", ["objective.causal=true"]),
            "objective.causal",
        ),
        (train("padded-run", "classify", "padded", "vit", []), "--fit pad"),
    ]:
        error = dew("ckpt", "export", model, "--format", "hf", "-o", "refused", status=1)
        require(cause in error and "--format onnx" in error, f"{model}: {error}")


def main():
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        texts, pictures = Texts(), Pictures("pictures", [(31, 45, 3), (40, 22, 3), (9, 12)])
        write_rows(Pictures("training", [(18, 21, 3)] * 36))
        check_tiny(texts, pictures)
        check_tuned_texts(texts)
        check_tuned_images(pictures)
        check_inexpressible()
        check_onnx("causal-run", texts)
        check_published(texts)
    for kind, difference in largest.items():
        print(f"{kind}: within {difference:.1e}")


if __name__ == "__main__":
    sys.argv[1] = Path(sys.argv[1]).resolve()
    main()
