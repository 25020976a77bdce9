"""One stage's measurements, in words."""

from dataclasses import dataclass

from benchmarks.measuring import Measurement


@dataclass(frozen=True)
class Comparison:
    stage: str
    unit: str  # what the seconds are for
    baseline: Measurement
    baseline_items: int
    direct: Measurement  # our code without Ray
    through_command: Measurement | None
    items: int
    agreement: str

    def __str__(self) -> str:
        baseline = self.baseline.work / self.baseline_items
        lines = [f"{self.stage}; seconds for {self.unit}"]
        lines.append(f"  baseline         {baseline:9.4g}           {_memory(self.baseline)}")
        ways = {"ours, no Ray": self.direct, "ours, command": self.through_command}
        for way, ours in ways.items():
            if ours:
                each = ours.work / self.items
                lines.append(f"  {way:16} {each:9.4g}  {baseline / each:6.1f}x  {_memory(ours)}")
        if whole := self.through_command:
            lines.append(
                f"  The command took {whole.wall:.0f} s in all, with the cores {whole.busy:.0%} "
                f"busy. Ray, planning and any report were {1 - self.direct.wall / whole.wall:.0%}."
            )
        return "\n".join([*lines, f"  Agreement: {self.agreement}"])


def _memory(measurement: Measurement) -> str:
    gpu = f", {measurement.gpu_memory / 1e9:.1f} GB on the GPU" if measurement.gpu_memory else ""
    return f"peak {measurement.memory / 1e9:.1f} GB{gpu}"
