"""The peers of the embed workload. Usage: embedding_peer.py MODEL TEXTS OUTPUT PRECISION PROGRAM BATCH

Times tokenizing and embedding, but not loading. ONNX Runtime gets its transformer optimiser's fused graph,
and batches of texts that are sorted by their number of tokens, so that it computes almost no padding.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Embed = Callable[[list[str]], Any]


def with_sentence_transformers(model: Path, precision: str, batch: int) -> tuple[Embed, str]:
    import sentence_transformers
    import torch

    encoder = sentence_transformers.SentenceTransformer(str(model), device="cpu")
    encoder.to(torch.bfloat16 if precision == "bf16" else torch.float32)
    version = f"{sentence_transformers.__version__}, PyTorch {torch.__version__}"
    return lambda texts: encoder.encode(texts, batch_size=batch), version


def onnx_file(folder: Path, precision: str) -> Path:
    from huggingface_hub import hf_hub_download
    from onnx import TensorProto
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    fused, quantised = folder / "fused.onnx", folder / "int8.onnx"
    if not fused.exists():
        published = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
        optimize_model(published, "bert", num_heads=12, hidden_size=384).save_model_to_file(str(fused))
    if precision == "int8" and not quantised.exists():
        options = {"DefaultTensorType": TensorProto.FLOAT}
        quantize_dynamic(fused, quantised, per_channel=True, extra_options=options)
    return quantised if precision == "int8" else fused


def with_onnxruntime(model: Path, precision: str, batch: int) -> tuple[Embed, str]:
    import onnxruntime
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    session = onnxruntime.InferenceSession(onnx_file(model.parent, precision), options)
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)

    def embed(texts: list[str]) -> Any:
        ids = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        order = sorted(range(len(ids)), key=lambda index: -len(ids[index]))
        vectors = np.empty((len(ids), 384), np.float32)
        for first in range(0, len(ids), batch):
            members = order[first : first + batch]
            padded = np.array([ids[one] + [0] * (len(ids[members[0]]) - len(ids[one])) for one in members])
            mask = np.sign(padded)
            inputs = {"input_ids": padded, "attention_mask": mask, "token_type_ids": np.zeros_like(padded)}
            vectors[members] = (mask[:, None].astype(np.float32) @ session.run(None, inputs)[0])[:, 0]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return embed, onnxruntime.__version__


def main() -> None:
    model, file, output, precision, program, batch = sys.argv[1:]
    texts = [json.loads(line)["text"] for line in Path(file).read_text(encoding="utf-8").splitlines()]
    load = with_onnxruntime if program == "onnxruntime" else with_sentence_transformers
    embed, version = load(Path(model), precision, int(batch))
    embed(texts[:200])
    started = time.perf_counter()
    vectors = embed(texts)
    seconds = time.perf_counter() - started
    np.save(output, np.asarray(vectors, np.float32))
    print(json.dumps({"seconds": seconds, "version": version}))


if __name__ == "__main__":
    main()
