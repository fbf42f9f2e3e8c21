"""The settings of a training run, readable without torch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from monster_hep.errors import InputError


@dataclass(frozen=True)
class Recipe:
    """How a network is fitted. The defaults are the paper's.

    Attributes:
        epochs: Passes over the training events.
        batch_size: Events in a step.
        learning_rate: The peak, reached linearly and left along a cosine.
        warmup: The share of the steps that leads to the peak.
        weight_decay: AdamW's, on weight matrices alone.
        beta1: AdamW's decay rate of the first moment.
        beta2: And of the second.
        clip: The largest norm of the gradient.
        validation_fraction: The share of events held out to choose the checkpoint.
        keep_best: The validation figure that chooses it, "p68" or "loss".
        vary_met: Also train at MET resolutions of 12 to 50 GeV, so that it can be an input.
        harden: Also vary tag rates, jet thresholds and scales, soft jets and the untold MET
            resolution. For a model that is to serve other detectors than the simulated one.
        seed: Of the first weights, the order of events and the variations.
    """

    epochs: int = 100
    batch_size: int = 128
    learning_rate: float = 1e-3
    warmup: float = 0.1
    weight_decay: float = 0.01
    beta1: float = 0.9
    beta2: float = 0.999
    clip: float = 1.0
    validation_fraction: float = 0.2
    keep_best: str = "p68"
    vary_met: bool = False
    harden: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        rules: dict[str, tuple[tuple[str, ...], Callable[[Any], bool]]] = {
            "above 0": (("epochs", "batch_size", "learning_rate", "clip"), lambda x: x > 0),
            "0 or more": (("weight_decay", "seed"), lambda x: x >= 0),
            "from 0 up to 1": (("warmup", "beta1", "beta2"), lambda x: 0 <= x < 1),
            "between 0 and 1": (("validation_fraction",), lambda x: 0 < x < 1),
            "'p68' or 'loss'": (("keep_best",), lambda x: x in ("p68", "loss")),
        }
        for wanted, (names, holds) in rules.items():
            for name in names:
                if not holds(getattr(self, name)):
                    raise InputError(f"{name} must be {wanted}, not {getattr(self, name)!r}")

    def learning_rate_at(self, progress: float) -> float:
        """Return the learning rate when a share of all the steps is done."""
        if progress < self.warmup:
            return self.learning_rate * progress / self.warmup
        decay = (progress - self.warmup) / (1 - self.warmup)
        return self.learning_rate * 0.5 * (1 + math.cos(math.pi * decay))


PAPER = Recipe()
DEFAULT = Recipe(
    epochs=60,
    batch_size=1024,
    learning_rate=6e-3,
    warmup=0.03,
    weight_decay=0.03,
    beta2=0.99,
    validation_fraction=0.1,
    keep_best="loss",
    vary_met=True,
)
FINE_TUNING: dict[str, Any] = {"epochs": 30, "batch_size": 256, "learning_rate": 5e-4}
"""What changes in either recipe when training starts from a model."""
