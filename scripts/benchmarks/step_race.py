"""Times the steps of dew-train and of PyTorch's fastest mode, from the same weights on the same batch."""

from dataclasses import dataclass, replace
from functools import cache
from statistics import harmonic_mean

from agreement import BF16, Tolerances, require_agreement
from contenders import Contenders
from harness import Bench, Comparison, Sample, note
from torch_modes import Mode, modes_to_try
from training import Section, flops_per_token, peak_for_run, precision_of_run, run_dew, step_rates, write_json


@dataclass(frozen=True)
class Race:
    script: str  # the peer's
    job: Section  # its input, which holds dew's config
    parameters: int  # dew's
    tokens: int  # in a step
    warmup: int
    last_compared_step: int = 10  # rounding differences grow from step to step
    in_bf16: Tolerances = BF16

    def outcome(self, parameters: int, losses: list[float], first_norm: float) -> dict[str, float]:
        """What the sides must agree on. A first loss alone would say little of a model that knows nothing."""
        steps = (1, min(len(losses), self.last_compared_step))
        compared = {f"loss_at_step_{step}": losses[step - 1] for step in steps}
        return {"parameters": parameters, "first_gradient_norm": first_norm, **compared}

    def dew(self, bench: Bench) -> tuple[Sample, float]:
        """With the FLOPs of a token."""
        finished, metrics = run_dew(bench, self.job["config"])
        lines = [line for line in metrics if line["split"] == "train"]
        rate = harmonic_mean(step_rates(lines, self.warmup))
        outcome = self.outcome(self.parameters, [line["loss"] for line in lines], lines[0]["grad_norm"])
        sample = Sample(rate, finished.peak_bytes, {"precision": precision_of_run(bench), **outcome})
        return sample, flops_per_token(lines[-1])

    def run(self, workload: str, bench: Bench) -> Comparison:
        job = write_json(self.job, bench.folder / "job.json")
        ours: list[Sample] = []
        names = {}

        @cache
        def dew_in_fp32() -> Sample:
            is_fp32 = ours[0].facts["precision"] == "fp32"
            return ours[0] if is_fp32 else self.dew(replace(bench, precision="fp32"))[0]

        def peer(mode: Mode) -> Sample:
            finished = mode.run(bench, self.script, job)
            report = finished.report()
            names[mode] = f"{report['version']}, {mode}"
            timed = report["seconds"][self.warmup :]
            rate = self.tokens * len(timed) / sum(timed)
            outcome = self.outcome(report["parameters"], report["losses"], report["norms"][0])
            sample = Sample(rate, finished.peak_bytes, {"precision": mode.precision, **outcome})
            require_agreement(ours[-1], sample, outcome, self.in_bf16)
            if not mode.bf16:  # bf16's tolerance could hide a difference between the models
                require_agreement(dew_in_fp32(), sample, outcome)
            return sample

        modes, peaks = Contenders(modes_to_try(bench), peer), []
        for number in range(1, bench.rounds + 1):
            sample, flops = self.dew(bench)
            ours.append(sample)
            peaks.append(peak_for_run(bench, flops))
            note(f"  round {number}: dew {sample.value:.1f}; PyTorch {modes.run_round()}")
        best, theirs = modes.fastest()
        return Comparison(workload, "tokens/s", names[best], ours, theirs, peaks)
