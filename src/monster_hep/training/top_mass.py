"""Teaching the top mass as an input, without teaching any one mass as a prior."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from monster_hep.arrays import Array

_NARROW, _WIDE = 5.0, 40.0
"""In GeV: one mass's quartiles lie closer than the first, and a spread covers the second."""
_UNTOLD_WITHOUT_SPREAD = 0.5
_ALWAYS_UNTOLD, _FALL = 135.0, 1.5
"""Above this mass the untold share falls as a power of it, which singles out no scale."""


def simulated_masses(true: Array) -> Array:
    """A chunk's true top masses, or their median if only the top's width spreads them."""
    known = true[true > 0]
    if len(known) and np.subtract(*np.quantile(known, (0.75, 0.25))) < _NARROW:
        true = np.where(true > 0, np.median(known), 0)
    return np.nan_to_num(true).clip(0)


def _is_spread(masses: Array) -> bool:
    return len(np.unique(masses[masses > 0] // _NARROW)) * _NARROW >= _WIDE


def tie(masses: Array, has_b: Array) -> float | Literal["unknown"] | None:
    """The mass that these events would teach a network that is told none."""
    if not masses.any() or (has_b & (masses == 0)).mean() > 0.01:
        return "unknown"
    return None if _is_spread(masses) else round(float(np.median(masses[masses > 0])), 1)


def peak(masses: Array) -> float | None:
    """The mass that stands out of a spread, for a network that cannot be told it."""
    counts = np.bincount(masses[masses > 0].round().astype(int))
    return float(counts.argmax()) if counts.max() > 0.2 * counts.sum() else None


@dataclass(frozen=True)
class Telling:
    """Decides in which events a network is told the top mass.

    Attributes:
        untold: By whole GeV of the true mass, the chance that it is withheld. It flattens any
            peak, so that a network that is told no mass sees none stand out.
        told: The masses that events without a top may be told.
    """

    untold: Tensor
    told: Tensor

    @classmethod
    def of(cls, masses: Tensor, trained: tuple[float, float]) -> "Telling":
        """For a sample of true masses, 0 without a top, and the range that can be told."""
        counts = masses.round().long().bincount(minlength=int(trained[1]) + 1).float()
        untold = torch.full_like(counts, _UNTOLD_WITHOUT_SPREAD)
        if _is_spread(masses.cpu().numpy()):
            level = 2 * counts[int(trained[0]) : int(trained[1]) + 1].median()
            mass = torch.arange(1, len(counts), device=counts.device)
            share = (_ALWAYS_UNTOLD / mass).clamp(max=1) ** _FALL
            untold[1:] = share * (level / counts[1:]).nan_to_num(1).clamp(max=1)
        return cls(untold, masses[masses > 0] if masses.any() else masses.new_zeros(1))

    def __call__(self, masses: Tensor, uniform: Tensor, choice: Tensor) -> Tensor:
        """Return what each event is told, given two uniform numbers for it."""
        withheld = uniform < self.untold[masses.round().long().clamp(max=len(self.untold) - 1)]
        any_mass = self.told[(choice * len(self.told)).long().clamp(max=len(self.told) - 1)]
        return torch.where(masses > 0, masses, any_mass) * ~withheld
