"""What a user of Torch-Pruning chooses."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    importance: str  # taylor or magnitude
    normalizer: str  # how Torch-Pruning makes layers comparable: none, mean or lamp
    optimiser: str  # adamw or sgd
    rate: float
    rounds: int  # of pruning, with training between them
    batch: int
    flops_ratio: float = 0.5  # the share that is kept
    cpu_seconds: float = 900
    seed: int = 0
