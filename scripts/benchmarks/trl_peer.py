"""TRL's side of the dpo workload. Usage: trl_peer.py JOB_JSON MODE

Prints one JSON object. It trains dew's first adapter on one batch of pairs, without gradient checkpointing.
The reference's log-probabilities are computed ahead, which is faster; a step is charged one epoch's share.
"""

import json
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import datasets
import peft
import torch
import transformers
import trl
from torch_modes import Mode


class StepTimer(transformers.TrainerCallback):
    def __init__(self) -> None:
        self.started = 0.0
        self.seconds: list[float] = []

    def on_step_begin(self, *_arguments: Any, **_keywords: Any) -> None:
        self.started = time.perf_counter()

    def on_step_end(self, *_arguments: Any, **_keywords: Any) -> None:
        self.seconds.append(time.perf_counter() - self.started)


def make_trainer(job: dict[str, Any], mode: Mode, folder: str) -> Any:
    dtype = torch.bfloat16 if mode.bf16 else torch.float32
    base = transformers.AutoModelForCausalLM.from_pretrained(job["base"], dtype=dtype)
    optimizer = job["config"]["optimizer"]
    settings = trl.DPOConfig(
        output_dir=folder,
        use_cpu=True,
        bf16=mode.bf16,
        torch_compile=mode.compiled,
        gradient_checkpointing=False,
        precompute_ref_log_probs=True,
        per_device_train_batch_size=len(job["pairs"]),
        max_steps=job["config"]["train"]["steps"],
        optim="adamw_torch_fused",
        learning_rate=optimizer["lr"],
        adam_beta2=optimizer["betas"][1],
        max_grad_norm=optimizer["clip"],
        lr_scheduler_type="constant",
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    return trl.DPOTrainer(
        peft.PeftModel.from_pretrained(base, job["adapter"], is_trainable=True),
        args=settings,
        train_dataset=datasets.Dataset.from_list(job["pairs"]),
        processing_class=transformers.AutoTokenizer.from_pretrained(job["base"]),
    )


def reference_seconds(trainer: Any) -> float:
    batch = next(iter(trainer.get_train_dataloader()))
    started = time.perf_counter()
    trainer.compute_ref_log_probs(trainer.model, batch)
    return time.perf_counter() - started


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    timer = StepTimer()
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        trainer = make_trainer(job, Mode.parse(sys.argv[2]), folder)
        trainer.add_callback(timer)
        trainer.train()
        reference = reference_seconds(trainer) / job["epochs"]
    steps = [line for line in trainer.state.log_history if "loss" in line]
    report = {
        "losses": [line["loss"] for line in steps],
        "norms": [line["grad_norm"] for line in steps],
        "seconds": [seconds + reference for seconds in timer.seconds],
        "parameters": sum(one.numel() for one in trainer.model.parameters() if one.requires_grad),
        "version": f"TRL {trl.__version__}, PyTorch {torch.__version__}",
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
