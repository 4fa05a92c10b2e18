"""What a benchmark records for one model."""

import statistics
from dataclasses import dataclass


@dataclass(frozen=True)
class Measurement:
    samples_ms: tuple[float, ...]  # the network alone, one for each inference
    preprocess_ms: float
    decode_ms: float
    load_ms: float
    cpu_percent: float  # 100 for each busy core
    ram_mb: float  # the peak of a process that runs only this model
    output_error: float | None = None  # a phone's relative L2 distance from this machine's FP32 outputs

    @property
    def latency_ms(self) -> float:
        return statistics.median(self.samples_ms)

    @property
    def end_to_end_ms(self) -> float:
        return self.preprocess_ms + self.latency_ms + self.decode_ms

    @property
    def cpu_ms(self) -> float:
        """CPU time of one inference, over all its threads."""
        return statistics.fmean(self.samples_ms) * self.cpu_percent / 100

    def speedup_over(self, other: "Measurement") -> float:
        """Counts the network and its decoding."""
        return (other.latency_ms + other.decode_ms) / (self.latency_ms + self.decode_ms)
