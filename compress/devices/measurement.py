"""What a benchmark records for one model."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

_STEADY_PERCENT = 15
_FEWEST_SAMPLES = 5


@dataclass(frozen=True)
class Measurement:
    samples_ms: tuple[float, ...]  # the network alone, one for each inference
    preprocess_ms: float
    decode_ms: float
    load_ms: float
    cpu_percent: float  # 100 for each busy core
    ram_mb: float  # the peak of a process that runs only this model
    output_error: float | None = None  # a phone's relative L2 distance from this machine's FP32 outputs
    throttled: bool = False  # a phone said that heat was slowing it
    networks_ms: tuple[float, ...] = ()  # each network's median, where a phone timed several one by one
    not_counted: str | None = None  # the work that these times leave out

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

    @property
    def spread_percent(self) -> float:
        """The range of the middle half of the samples, against their median."""
        if len(self.samples_ms) < 2:
            return 0.0
        low, _, high = statistics.quantiles(self.samples_ms, method="inclusive")
        return 100 * (high - low) / self.latency_ms

    @property
    def steady(self) -> bool:
        """False when the latency is inconclusive: another run might well give another figure."""
        enough = len(self.samples_ms) >= _FEWEST_SAMPLES
        return enough and self.spread_percent <= _STEADY_PERCENT and not self.throttled

    def speedup_over(self, other: "Measurement") -> float:
        """Counts the network and its decoding."""
        return (other.latency_ms + other.decode_ms) / (self.latency_ms + self.decode_ms)


def in_sequence(parts: Sequence[Measurement]) -> Measurement:
    """Networks that were timed apart, as if they ran one after another and were all in memory."""
    if len(parts) == 1:
        return parts[0]
    count = min(len(part.samples_ms) for part in parts)
    return Measurement(
        samples_ms=tuple(
            sum(part.samples_ms[index * len(part.samples_ms) // count] for part in parts) for index in range(count)
        ),
        preprocess_ms=sum(part.preprocess_ms for part in parts),
        decode_ms=sum(part.decode_ms for part in parts),
        load_ms=sum(part.load_ms for part in parts),
        cpu_percent=statistics.fmean([part.cpu_percent for part in parts], [part.latency_ms for part in parts]),
        ram_mb=sum(part.ram_mb for part in parts),
        output_error=max(part.output_error or 0.0 for part in parts),
        throttled=any(part.throttled for part in parts),
        networks_ms=tuple(part.latency_ms for part in parts),
    )
