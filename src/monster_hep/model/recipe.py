"""The settings of a training run, readable without torch."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from monster_hep.options import checked

Share = Annotated[float, Field(ge=0, lt=1)]


@checked
class Recipe:
    """How a network is fitted. The defaults are the paper's.

    Attributes:
        epochs: Passes over the training events.
        batch_size: Events in a step.
        learning_rate: The peak, reached linearly and left along a cosine.
        warmup: The share of the steps that leads to the peak.
        weight_decay: AdamW's, on weight matrices alone.
        beta1: AdamW's decay rate of the first moment.
        beta2: AdamW's decay rate of the second moment.
        clip: The largest norm of the gradient.
        validation_fraction: The share of events held out to choose the checkpoint.
        keep_best: The validation figure that chooses it, "p68" or "loss".
        vary_met: Also train at other MET resolutions, so that it can be an input.
        harden: Also vary tag rates, jet thresholds and scales, soft jets and the untold MET
            resolution. For a model that is to serve other detectors than the simulated one.
        seed: Of the first weights, the order of events and the variations.
    """

    epochs: PositiveInt = 100
    batch_size: PositiveInt = 128
    learning_rate: PositiveFloat = 1e-3
    warmup: Share = 0.1
    weight_decay: NonNegativeFloat = 0.01
    beta1: Share = 0.9
    beta2: Share = 0.999
    clip: PositiveFloat = 1.0
    validation_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.2
    keep_best: Literal["p68", "loss"] = "p68"
    vary_met: bool = False
    harden: bool = False
    seed: NonNegativeInt = 0

    def learning_rate_at(self, progress: float) -> float:
        """Return the learning rate when a share of all the steps is done."""
        if progress < self.warmup:
            return self.learning_rate * progress / self.warmup
        decay = (progress - self.warmup) / (1 - self.warmup)
        return self.learning_rate * 0.5 * (1 + math.cos(math.pi * decay))


FINE_TUNING: dict[str, Any] = {"epochs": 30, "batch_size": 256, "learning_rate": 5e-4}
"""What changes in any recipe when training starts from a model."""
