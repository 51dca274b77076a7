"""The side of transformers and PEFT in the lora workload. Usage: peft_peer.py JOB_JSON MODE

Prints one JSON object. It trains dew's first adapter on one window, with fused AdamW.
In bf16 the frozen base is held in bf16, so that no step has to round it, and the adapter stays in f32.
"""

import json
import sys
import time
from pathlib import Path

import peft
import torch
import transformers
from torch_modes import Mode


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    mode = Mode.parse(sys.argv[2])
    dtype = torch.bfloat16 if mode.bf16 else torch.float32
    base = transformers.AutoModelForCausalLM.from_pretrained(job["base"], dtype=dtype)
    base.get_input_embeddings().padding_idx = None  # it is the end of a turn, whose row is trained
    model = peft.PeftModel.from_pretrained(base, job["adapter"], is_trainable=True).train()
    for module in model.modules():
        if hasattr(module, "cast_input_dtype_enabled"):
            module.cast_input_dtype_enabled = False  # it widens to f32 what autocast would round again
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    settings = job["config"]["optimizer"]
    optimizer = torch.optim.AdamW(
        trained, settings["lr"], tuple(settings["betas"]), weight_decay=0, fused=True
    )
    forward = torch.compile(model) if mode.compiled else model

    ids = torch.tensor([job["ids"]])
    labels = ids.masked_fill(torch.tensor([job["weights"]]) == 0, -100)
    # Positions that start again are how transformers knows that conversations are packed.
    positions = torch.tensor([job["positions"]])
    losses, norms, seconds = [], [], []
    for _ in range(job["config"]["train"]["steps"]):
        started = time.perf_counter()
        with torch.autocast("cpu", torch.bfloat16, enabled=mode.bf16):
            loss = forward(input_ids=ids, position_ids=positions, labels=labels, use_cache=False).loss
        loss.backward()
        norms.append(torch.nn.utils.clip_grad_norm_(trained, settings["clip"], foreach=True).item())
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - started)
    version = f"PEFT {peft.__version__}, transformers {transformers.__version__}, PyTorch {torch.__version__}"
    parameters = sum(parameter.numel() for parameter in trained)
    steps = {"losses": losses, "norms": norms, "seconds": seconds}
    print(json.dumps(steps | {"parameters": parameters, "version": version}))


if __name__ == "__main__":
    main()
